//! `pam` and `clara`: the k-medoids solvers as programs, from a user's file to its clusters.

mod any_points;
mod clara;
mod dataset;
mod distances;
mod labels;
mod matrix;
mod medoids_file;
mod pam;
mod picture;
mod report;
mod splits;
mod task;
mod with_key;

pub use clara::Clara;
pub use pam::Pam;
