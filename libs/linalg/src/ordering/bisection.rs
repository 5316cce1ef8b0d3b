//! Orderings of a graph that one rank holds, by breadth-first search.

use crate::distributed::{Csr, Graph};

/// A set of this many vertices is not cut further.
const MAX_UNCUT_VERTICES: usize = 4;

/// The vertices in an order whose `parts` shares of equal weight are compact, and so are the halves of each share.
pub fn order(graph: &Graph, weights: &[u32], parts: usize) -> Vec<u32> {
    let (mut vertices, mut is_open) = (Vec::from_iter(0..graph.rows() as u32), vec![false; graph.rows()]);
    let mut sets = vec![(&mut vertices[..], parts)];
    while let Some((set, parts)) = sets.pop() {
        if set.len() <= MAX_UNCUT_VERTICES {
            continue;
        }
        sort_from_periphery(graph, set, &mut is_open);
        let weight = |vertex: &u32| u64::from(weights[*vertex as usize]);
        let cut = if parts > 1 {
            let mut room = set.iter().map(weight).sum::<u64>() * (parts / 2) as u64 / parts as u64;
            set.iter()
                .map_while(|vertex| room.checked_sub(weight(vertex)).inspect(|&rest| room = rest))
                .count()
        } else {
            set.len() / 2
        };
        let (first, second) = set.split_at_mut(cut);
        sets.extend([(first, parts / 2), (second, parts - parts / 2)]);
    }
    vertices
}

/// The reverse Cuthill-McKee order, which gives a matrix a narrow band.
pub fn banded<V: Copy>(graph: &Csr<V>) -> Vec<u32> {
    let mut vertices = Vec::from_iter(0..graph.rows() as u32);
    sort_from_periphery(graph, &mut vertices, &mut vec![false; graph.rows()]);
    vertices.reverse();
    vertices
}

/// Sorts each connected part of a set by the distance from one of its outermost vertices.
fn sort_from_periphery<V: Copy>(graph: &Csr<V>, set: &mut [u32], is_open: &mut [bool]) {
    sort_by_distance(graph, set, is_open);
    set.reverse();
    sort_by_distance(graph, set, is_open);
}

/// Sorts each connected part of a set by the distance from its first vertex. `is_open` is false before and after.
fn sort_by_distance<V: Copy>(graph: &Csr<V>, set: &mut [u32], is_open: &mut [bool]) {
    set.iter().for_each(|&vertex| is_open[vertex as usize] = true);
    let (mut queue, mut done) = (Vec::with_capacity(set.len()), 0);
    for root in &*set {
        let mut neighbours = std::slice::from_ref(root);
        loop {
            queue.extend(neighbours.iter().filter(|&&vertex| std::mem::take(&mut is_open[vertex as usize])));
            let Some(&next) = queue.get(done) else { break };
            (neighbours, done) = (graph.columns_of(next as usize), done + 1);
        }
    }
    set.copy_from_slice(&queue);
}
