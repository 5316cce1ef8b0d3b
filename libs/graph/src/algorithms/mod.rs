//! Five algorithms as the LDBC Graphalytics benchmark defines them. Their answers do not depend on the ranks.

mod bfs;
mod cdlp;
mod groups;
mod lcc;
mod sssp;
mod wcc;

pub use bfs::Bfs;
pub use cdlp::Cdlp;
pub use lcc::Lcc;
pub use sssp::Sssp;
pub use wcc::Wcc;
