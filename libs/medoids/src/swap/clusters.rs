//! The points grouped by their nearest medoid, with all that prices a swap.

use std::ops::Range;
use std::sync::OnceLock;

use super::ball::{Ball, Triangle, larger};
use super::centroids::Groups;
use super::single_precision::Coarse;
use super::sorted::Sorted;
use crate::Points;

/// The neighbouring members that are skipped or scanned together.
pub(super) const TILE: usize = 64;

/// A *place* counts the members of one cluster after the other.
pub(super) struct Clusters<P> {
    pub medoids: P,
    pub list: Vec<Cluster>,
    pub loss: f64,
    pub triangle: Triangle,
    /// By cluster: a candidate that is farther from the medoid is no member's first or second choice.
    reaches: Vec<f64>,
    /// The cluster that loses least if its medoid just goes.
    cheapest: usize,
    /// By place: the point, its index in the input, its distance to its medoid, and its margin.
    pub points: P,
    pub indices: Vec<usize>,
    pub nearest: Vec<f64>,
    pub margins: Vec<f64>,
    /// By tile: its middle point, and the ball around that.
    pub pivots: P,
    pub tiles: Vec<Ball>,
}

pub(super) struct Cluster {
    pub places: Range<usize>,
    pub tiles: Range<usize>,
    /// Around the medoid.
    pub ball: Ball,
    pub loss: f64,
    /// What the screens need, once they do.
    pub coarse: OnceLock<Coarse>,
    pub groups: OnceLock<Vec<Groups>>,
}

impl Cluster {
    /// The places of each tile.
    pub fn tile_places(&self) -> impl Iterator<Item = Range<usize>> {
        self.places.clone().step_by(TILE).map(|start| start..self.places.end.min(start + TILE))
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

    fn add_cluster(&mut self, places: Range<usize>, pivots: &mut Vec<usize>) {
        let tiles = self.tiles.len()..self.tiles.len() + places.len().div_ceil(TILE);
        let mut cluster = Cluster {
            places,
            tiles,
            ball: Ball::default(),
            loss: 0.0,
            coarse: OnceLock::new(),
            groups: OnceLock::new(),
        };
        let (mut whole, mut loss) = (Ball::default(), 0.0);
        for places in cluster.tile_places() {
            let pivot = places.start + places.len() / 2;
            let to_pivot = &mut [0.0; TILE][..places.len()];
            self.points.distances(&self.points, pivot, places.start, to_pivot);
            let (mut tile, mut tile_loss) = (Ball::default(), 0.0);
            let members = self.nearest[places.clone()].iter().zip(&self.margins[places]);
            for (&to_pivot, (&nearest, &margin)) in to_pivot.iter().zip(members) {
                tile.radius = larger(tile.radius, to_pivot);
                tile.farthest = larger(tile.farthest, nearest);
                tile.widest_margin = larger(tile.widest_margin, margin);
                tile.removal += margin;
                tile_loss += nearest;
            }
            whole.farthest = larger(whole.farthest, tile.farthest);
            whole.widest_margin = larger(whole.widest_margin, tile.widest_margin);
            whole.removal += tile.removal;
            loss += tile_loss;
            self.tiles.push(tile);
            pivots.push(pivot);
        }
        cluster.ball = Ball { radius: whole.farthest, ..whole };
        cluster.loss = loss;
        self.loss += loss;
        self.reaches.push(self.triangle.most(whole.farthest + whole.widest_margin, whole.farthest));
        if self.list.get(self.cheapest).is_some_and(|cheapest| whole.removal < cheapest.ball.removal) {
            self.cheapest = self.list.len();
        }
        self.list.push(cluster);
    }

    /// The cluster of the member at this place.
    pub fn home(&self, place: usize) -> usize {
        self.list.partition_point(|cluster| cluster.places.end <= place)
    }

    /// Finds a candidate's distances to the medoids, and lists the clusters that matter to it: those within
    /// reach and the cheapest. No other has a member to gain, or a medoid that is better to replace.
    pub fn rivals(&self, place: usize, to_medoids: &mut [f64], rivals: &mut Vec<usize>) {
        self.medoids.distances(&self.points, place, 0, to_medoids);
        rivals.clear();
        for (cluster, (distance, reach)) in to_medoids.iter().zip(&self.reaches).enumerate() {
            if distance <= reach {
                rivals.push(cluster);
            }
        }
        if to_medoids[self.cheapest] > self.reaches[self.cheapest] {
            rivals.push(self.cheapest);
        }
    }

    /// Frees the large tables, to make room for the next ones.
    pub fn release(&mut self) {
        self.points = self.points.select(&[]);
        (self.list, self.indices, self.nearest, self.margins) = Default::default();
    }
}

/// The points by cluster and otherwise in their order, and where each cluster ends.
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
