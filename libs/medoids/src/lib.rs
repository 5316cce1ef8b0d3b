//! k-medoids clustering without a distance matrix, on ranks and in MapReduce jobs.
//!
//! The methods choose k points, the *medoids*, that make the *loss* small: the sum of every point's distance
//! from its nearest medoid. [`Swap`] is a variant of FasterPAM, [`Alternating`] is Voronoi iteration, and
//! [`Sampling`] is CLARA. A point's *index* counts in the whole input, and its *position* in a shorter list.

mod alternating;
mod assign;
mod clara;
mod distributed;
mod greedy;
mod init;
mod points;
mod random;
mod share;
mod simd;
mod status;
mod summation;
mod swap;
mod texts;
mod vectors;

pub use alternating::{Alternating, AlternatingJobs, most_central};
pub use assign::{Assignment, assign};
pub use clara::{Sampling, SamplingJobs};
pub use distributed::PointSource;
pub use init::{Init, initial_medoids};
pub use points::{Distance, Points};
pub use random::draw_sample;
pub use share::{Share, Subset};
pub use status::Status;
pub use swap::{Swap, solve_locally};
pub use texts::{TextMetric, Texts};
pub use vectors::{VectorMetric, Vectors};
