//! k-medoids without a distance matrix.

mod alternating;
mod assign;
mod clara;
mod distance;
mod greedy;
mod init;
mod lanes;
mod points;
mod share;
mod spread;
mod status;
mod swap;
mod texts;
mod total;
mod vectors;

pub use alternating::AlternatingJobs;
pub use alternating::{Alternating, most_central};
pub use assign::{Assignment, assign};
pub use clara::Sampling;
pub use clara::{SamplingJobs, draw_sample};
pub use distance::Distance;
pub use init::{Init, initial_medoids};
pub use points::Points;
pub use share::Share;
pub use spread::{Chosen, Shares};
pub use status::Status;
pub use swap::{Swap, solve_alone};
pub use texts::{TextMetric, Texts};
pub use vectors::{VectorMetric, Vectors};
