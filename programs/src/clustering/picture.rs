//! `--plot`: a sample of the clustered points, and its picture.

use std::io::Write;

use newt::Result;
use serde::{Deserialize, Serialize};

use super::any_points::AnyPoints;
use super::dataset::Dataset;
use super::task::Task;
use newt_medoids::{Points, draw_sample};
use newt_plot::{Clusters, MAX_POINTS};

/// Wide tables get a smaller sample, so that drawing needs little memory.
const MAX_VALUES: usize = 1 << 22;

/// What some of the input adds to the picture.
#[derive(Serialize, Deserialize)]
pub(super) struct Sample {
    points: AnyPoints,
    clusters: Vec<u32>,
    centres: AnyPoints,
}

impl Sample {
    /// `clusters` are those of the data's points, and `medoids` are indices.
    pub fn of(data: &Dataset, clusters: &[u32], medoids: &[usize], seed: u64) -> Sample {
        let (share, width) = (&data.share, data.columns.value.as_ref().map_or(1, Vec::len));
        // Axes show the file's units. A projection has none, and should keep the distances that were clustered.
        let shown = if width <= 2 { data.as_read() } else { share.points() };
        let size = MAX_POINTS.min(MAX_VALUES.div_ceil(width));
        let places = share.own(&draw_sample(share.total(), size, seed, 0));
        let clusters = places.iter().map(|&place| clusters[place]).collect();
        Sample { points: shown.select(&places), clusters, centres: shown.select(&share.own(medoids)) }
    }

    pub fn followed_by(mut self, later: Sample) -> Sample {
        self.points.append(&later.points);
        self.clusters.extend(later.clusters);
        self.centres.append(&later.centres);
        self
    }

    pub fn draw(
        &self,
        svg: &mut dyn Write,
        task: &Task,
        names: &[String],
        total_points: usize,
    ) -> Result<()> {
        let (Some(points), Some(centres)) = (self.points.as_vectors(), self.centres.as_vectors()) else {
            return Ok(());
        };
        let file = task.input.as_str().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let figure = Clusters {
            title: &format!("Clusters of {file}, k = {}", centres.len()),
            names,
            columns: points.columns(),
            clusters: &self.clusters,
            medoids: centres.columns(),
            total_points: total_points as u64,
        };
        Ok(newt_plot::clusters(svg, &figure)?)
    }
}
