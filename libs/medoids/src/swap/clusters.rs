//! The points grouped by their nearest medoid, with the distances and bounds that evaluate a swap.

use std::ops::Range;

use super::ball::{Ball, Triangle};
use super::sorted::Sorted;
use crate::Points;
use crate::simd::larger;

/// A tile is this many neighbouring members of a cluster, which are skipped or scanned together.
pub(super) const TILE_POINTS: usize = 64;

/// All clusters. A point's *position* counts through the members of one cluster after another.
pub(super) struct Clusters<P> {
    pub medoids: P,
    pub list: Vec<Cluster>,
    pub loss: f64,
    pub triangle: Triangle,
    /// By cluster: a candidate farther than this from the medoid is no member's nearest or second nearest.
    reaches: Vec<f64>,
    /// The cluster with the lowest removal loss.
    cheapest: usize,
    /// By position: the point, its index in the input, its distance to its medoid, and its margin.
    pub points: P,
    pub indices: Vec<usize>,
    pub nearest: Vec<f64>,
    pub margins: Vec<f64>,
    /// By tile: the tile's middle point, and the ball around that pivot.
    pub pivots: P,
    pub tiles: Vec<Ball>,
}

pub(super) struct Cluster {
    pub range: Range<usize>,
    pub tiles: Range<usize>,
    /// The ball of all members, whose pivot is the medoid.
    pub ball: Ball,
    pub loss: f64,
}

impl Cluster {
    #[inline]
    pub fn tile_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.range.clone().step_by(TILE_POINTS).map(|start| start..self.range.end.min(start + TILE_POINTS))
    }
}

impl<P: Points> Clusters<P> {
    pub fn new(sorted: &Sorted<P>, medoids: P) -> Self {
        let found = sorted.nearest_two(&medoids);
        let (members, ends) = group(&found.cluster, medoids.len());
        let mut clusters = Clusters {
            list: Vec::with_capacity(medoids.len()),
            loss: 0.0,
            triangle: Triangle::of(&medoids),
            reaches: Vec::with_capacity(medoids.len()),
            cheapest: 0,
            points: sorted.points.select(&members),
            indices: members.iter().map(|&member| sorted.indices[member]).collect(),
            nearest: members.iter().map(|&member| found.nearest[member]).collect(),
            margins: members.iter().map(|&member| found.second[member] - found.nearest[member]).collect(),
            pivots: medoids.select(&[]),
            tiles: Vec::new(),
            medoids,
        };
        let mut pivots = Vec::new();
        for (start, end) in std::iter::once(0).chain(ends.iter().copied()).zip(&ends) {
            clusters.add_cluster(start..*end, &mut pivots);
        }
        clusters.pivots = clusters.points.select(&pivots);
        clusters
    }

    fn add_cluster(&mut self, range: Range<usize>, pivots: &mut Vec<usize>) {
        let tiles = self.tiles.len()..self.tiles.len() + range.len().div_ceil(TILE_POINTS);
        let mut cluster = Cluster { range, tiles, ball: Ball::default(), loss: 0.0 };
        let (mut whole, mut loss) = (Ball::default(), 0.0);
        for range in cluster.tile_ranges() {
            let pivot = range.start + range.len() / 2;
            let to_pivot = &mut [0.0; TILE_POINTS][..range.len()];
            self.points.distances(&self.points, pivot, range.start, to_pivot);
            let (mut tile, mut tile_loss) = (Ball::default(), 0.0);
            let members = self.nearest[range.clone()].iter().zip(&self.margins[range]);
            for (&to_pivot, (&nearest, &margin)) in to_pivot.iter().zip(members) {
                tile.radius = larger(tile.radius, to_pivot);
                tile.farthest = larger(tile.farthest, nearest);
                tile.max_margin = larger(tile.max_margin, margin);
                tile.removal_loss += margin;
                tile_loss += nearest;
            }
            whole.farthest = larger(whole.farthest, tile.farthest);
            whole.max_margin = larger(whole.max_margin, tile.max_margin);
            whole.removal_loss += tile.removal_loss;
            loss += tile_loss;
            self.tiles.push(tile);
            pivots.push(pivot);
        }
        cluster.ball = Ball { radius: whole.farthest, ..whole };
        cluster.loss = loss;
        self.loss += loss;
        self.reaches.push(self.triangle.upper_bound(whole.farthest + whole.max_margin, whole.farthest));
        let cheapest = self.list.get(self.cheapest);
        if cheapest.is_some_and(|cheapest| whole.removal_loss < cheapest.ball.removal_loss) {
            self.cheapest = self.list.len();
        }
        self.list.push(cluster);
    }

    pub fn cluster_of(&self, position: usize) -> usize {
        self.list.partition_point(|cluster| cluster.range.end <= position)
    }

    /// Computes a candidate's distances to the medoids, and lists the clusters within its reach and the
    /// cheapest cluster. In any other cluster, no member gains, and replacing the medoid costs more.
    pub fn find_relevant(&self, position: usize, to_medoids: &mut [f64], relevant: &mut Vec<usize>) {
        self.medoids.distances(&self.points, position, 0, to_medoids);
        relevant.clear();
        for (cluster, (distance, reach)) in to_medoids.iter().zip(&self.reaches).enumerate() {
            if distance <= reach {
                relevant.push(cluster);
            }
        }
        if to_medoids[self.cheapest] > self.reaches[self.cheapest] {
            relevant.push(self.cheapest);
        }
    }

    /// Frees the large tables, to make room for the next ones.
    pub fn release(&mut self) {
        self.points = self.points.select(&[]);
        (self.list, self.indices, self.nearest, self.margins) = Default::default();
    }
}

/// A counting sort of the points by cluster. Returns the sorted points, and where each cluster ends.
fn group(clusters: &[usize], k: usize) -> (Vec<usize>, Vec<usize>) {
    let mut next = vec![0; k];
    clusters.iter().for_each(|&cluster| next[cluster] += 1);
    let mut start = 0;
    for count in &mut next {
        start += std::mem::replace(count, start);
    }
    let mut members = vec![0; clusters.len()];
    for (point, &cluster) in clusters.iter().enumerate() {
        members[next[cluster]] = point;
        next[cluster] += 1;
    }
    (members, next)
}
