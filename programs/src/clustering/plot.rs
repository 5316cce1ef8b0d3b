//! `--plot`: draws a random sample of the clustered points, with their medoids.

use std::io::Write;

use newt::Result;
use serde::{Deserialize, Serialize};

use super::any_points::AnyPoints;
use super::args::CommonArgs;
use super::dataset::Dataset;
use newt_medoids::{Points, draw_sample};
use newt_plot::{Clusters, MAX_POINTS};

/// Wide tables get a smaller sample, so that drawing needs little memory.
const MAX_VALUES: usize = 1 << 22;

/// The sampled points and the medoids from one part of the input.
#[derive(Serialize, Deserialize)]
pub(super) struct Sample {
    points: AnyPoints,
    clusters: Vec<u32>,
    medoids: AnyPoints,
}

impl Sample {
    /// `clusters` has the cluster of each of the data's points, and `indices` are those of the medoids.
    pub fn of(data: &Dataset, clusters: &[u32], indices: &[usize], seed: u64) -> Sample {
        let (share, width) = (&data.share, data.columns.value.as_ref().map_or(1, Vec::len));
        // Axes use the file's units. A projection uses the scaled points, to keep the clustered distances.
        let shown = if width <= 2 { data.as_read() } else { share.points() };
        let size = MAX_POINTS.min(MAX_VALUES.div_ceil(width));
        let positions = share.own(&draw_sample(share.total(), size, seed, 0));
        let clusters = positions.iter().map(|&position| clusters[position]).collect();
        Sample { points: shown.select(&positions), clusters, medoids: shown.select(&share.own(indices)) }
    }

    pub fn merge(mut self, later: Sample) -> Sample {
        self.points.append(&later.points);
        self.clusters.extend(later.clusters);
        self.medoids.append(&later.medoids);
        self
    }

    pub fn draw(&self, svg: &mut dyn Write, args: &CommonArgs, names: &[String], total: usize) -> Result<()> {
        let (Some(points), Some(medoids)) = (self.points.as_vectors(), self.medoids.as_vectors()) else {
            return Ok(());
        };
        let file = args.input.as_str().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let figure = Clusters {
            title: &format!("Clusters of {file}, k = {}", medoids.len()),
            names,
            columns: points.columns(),
            clusters: &self.clusters,
            medoids: medoids.columns(),
            total_points: total as u64,
        };
        Ok(newt_plot::clusters(svg, &figure)?)
    }
}
