//! The 7-point Laplacian on a cube that is cut into three-dimensional blocks, and geometric multigrid for it.

mod blocks;
mod cycle;
mod grid;
mod laplacian;

pub use cycle::Multigrid;
pub use laplacian::Laplacian;
