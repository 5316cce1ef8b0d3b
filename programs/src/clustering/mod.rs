//! The programs `pam` and `clara`, which read a user's file, run a k-medoids solver and write the clusters.

mod any_points;
mod args;
mod clara;
mod dataset;
mod distances;
mod matrix;
mod medoids_file;
mod pam;
mod parts;
mod plot;
mod report;
mod splits;
mod with_key;

pub use clara::Clara;
pub use pam::Pam;

/// The only stage of both programs on the BSP engine. Checkpoints and the event log hold its name.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum Stage {
    Search,
}
