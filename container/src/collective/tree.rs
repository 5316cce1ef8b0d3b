//! The binary tree over rank numbers that every reduction follows. The
//! order of operations is fixed, so floating-point results do not depend on where ranks run.

use std::convert::Infallible;
use std::iter::zip;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::Number;

const TILE_BYTES: usize = 4 << 10;
/// So few elements are reduced sooner than room for tiles is allocated.
const MAX_UNTILED_ELEMENTS: usize = 2;

/// Reduces the values of `ranks`, which must be a subtree: (0,1), (2,3), then pairs of pairs. It asks for
/// each value once, in ascending order.
pub(crate) fn fold<T, E>(
    ranks: Range<usize>,
    value: &mut impl FnMut(usize) -> Result<T, E>,
    op: &impl Fn(T, T) -> T,
) -> Result<T, E> {
    if ranks.len() == 1 {
        return value(ranks.start);
    }
    let middle = ranks.start + left_size(ranks.len());
    Ok(op(fold(ranks.start..middle, value, op)?, fold(middle..ranks.end, value, op)?))
}

/// How many ranks are in the left child of a subtree with this many.
#[inline]
fn left_size(ranks: usize) -> usize {
    ranks.next_power_of_two() / 2
}

/// Reduces `count` arrays of `N` into `target`, element by element along the tree. The operand `None` stands
/// for `target` itself.
#[inline]
pub(crate) fn fold_slices<'a, N: Number>(
    target: &mut [u8],
    count: usize,
    operand: &impl Fn(usize) -> Option<&'a [u8]>,
    op: &impl Fn(N, N) -> N,
) {
    let target: &mut [N] = cast_slice_mut(target);
    match (count, operand(0), operand(count - 1)) {
        (1, None, _) => {}
        (2, None, Some(right)) => {
            zip(target, cast_slice(right)).for_each(|(own, &right)| *own = op(*own, right))
        }
        (2, Some(left), None) => zip(target, cast_slice(left)).for_each(|(own, &left)| *own = op(left, *own)),
        _ if target.len() <= MAX_UNTILED_ELEMENTS => {
            for (at, own) in target.iter_mut().enumerate() {
                let element =
                    &mut |rank| Ok::<_, Infallible>(operand(rank).map_or(*own, |it| cast_slice(it)[at]));
                let Ok(reduced) = fold(0..count, element, op);
                *own = reduced;
            }
        }
        _ => {
            // The tiles of the tree's inner nodes stay in the first-level cache.
            let tile = TILE_BYTES / size_of::<N>();
            let mut scratch = vec![N::zeroed(); tile.min(target.len()) * (2 + count.ilog2() as usize)];
            for (number, target) in target.chunks_mut(tile).enumerate() {
                let (own, scratch) = scratch.split_at_mut(target.len());
                own.copy_from_slice(target);
                let tile_of =
                    |rank| operand(rank).map_or(&*own, |it| &cast_slice(it)[number * tile..][..own.len()]);
                fold_tiles(target, 0..count, &tile_of, scratch, op);
            }
        }
    }
}

fn fold_tiles<'a, N: Number>(
    target: &mut [N],
    operands: Range<usize>,
    tile_of: &impl Fn(usize) -> &'a [N],
    scratch: &mut [N],
    op: &impl Fn(N, N) -> N,
) {
    let tile = |offset| tile_of(operands.start + offset).iter().copied();
    match operands.len() {
        1 => target.copy_from_slice(tile_of(operands.start)),
        2 => zip(target, zip(tile(0), tile(1))).for_each(|(out, (a, b))| *out = op(a, b)),
        4 => zip(target, zip(zip(tile(0), tile(1)), zip(tile(2), tile(3))))
            .for_each(|(out, ((a, b), (c, d)))| *out = op(op(a, b), op(c, d))),
        count => {
            let middle = operands.start + left_size(count);
            fold_tiles(target, operands.start..middle, tile_of, scratch, op);
            let (right, scratch) = scratch.split_at_mut(target.len());
            fold_tiles(right, middle..operands.end, tile_of, scratch, op);
            zip(target, right).for_each(|(left, right)| *left = op(*left, *right));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expected(ranks: usize) -> String {
        fold(0..ranks, &mut |rank| Ok::<_, ()>(rank.to_string()), &|l, r| format!("({l} {r})")).unwrap()
    }

    #[test]
    fn the_tree_pairs_neighbours_first() {
        assert_eq!(expected(7), "(((0 1) (2 3)) ((4 5) 6))");
    }

    #[test]
    fn slices_follow_the_same_tree() {
        let op = |left: u32, right: u32| left.wrapping_mul(31).wrapping_add(right.rotate_left(7));
        for (ranks, own) in (1..=21).flat_map(|ranks| [0, ranks / 2, ranks - 1].map(|own| (ranks, own))) {
            let arrays = Vec::from_iter(
                (0..ranks as u32).map(|rank| Vec::from_iter((0..1100).map(|at| at * 99 + rank))),
            );
            let operands =
                Vec::from_iter((0..ranks).map(|rank| (rank != own).then(|| cast_slice(&arrays[rank]))));
            let mut target = arrays[own].clone();
            fold_slices(cast_slice_mut(&mut target), ranks, &|rank| operands[rank], &op);
            let element = |at: usize| fold(0..ranks, &mut |rank| Ok::<_, ()>(arrays[rank][at]), &op).unwrap();
            assert_eq!(target, Vec::from_iter((0..1100).map(element)));
        }
    }
}
