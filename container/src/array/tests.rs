//! The geometry of regions and chunks, against element-by-element definitions.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::chunks::Chunks;
use super::region::Region;

fn offsets(region: &Region, outer: &Region) -> Vec<usize> {
    region.runs_in(outer).flatten().collect()
}

#[test]
fn chunks_grow_with_the_array_up_to_a_limit() {
    for (shape, chunk) in [
        (vec![10, 20], vec![10, 20]),
        (vec![190, 190, 190], vec![14, 190, 190]),
        (vec![1587, 1587, 1587], vec![1, 529, 1587]),
        (vec![1 << 40], vec![8 << 20]),
        (vec![3, 0, 5], vec![1, 1, 5]),
    ] {
        assert_eq!(Chunks::new(&shape, 8).stored_shape(), chunk);
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn chunks_hold_each_element_once_and_have_one_writer(
        shape in vec(0..7usize, 1..5),
        elements in 1..60usize,
        ranks in 1..9usize,
    ) {
        let (chunks, whole) = (Chunks::of_at_most(&shape, elements), Region::whole(&shape));
        prop_assert!((1..=elements).contains(&chunks.stored_shape().iter().product()));
        let mut held = Vec::new();
        for rank in 0..ranks {
            for chunk in chunks.of_rank(rank, ranks) {
                prop_assert_eq!(chunks.writer(chunk, ranks), rank);
                held.extend(offsets(&chunks.region(chunk), &whole));
            }
        }
        prop_assert_eq!(held, Vec::from_iter(0..whole.len()));
    }

    #[test]
    fn a_region_knows_its_runs_and_its_chunks(axes in vec((0..3usize, 1..4usize, 0..2usize), 1..5), elements in 1..60usize) {
        let shape = Vec::from_iter(axes.iter().map(|(before, length, after)| before + length + after));
        let region = Region(axes.iter().map(|&(before, length, _)| before..before + length).collect());
        let (chunks, whole) = (Chunks::of_at_most(&shape, elements), Region::whole(&shape));
        let inside = (0..whole.len()).filter(|&offset| region.contains(&whole.index_of(offset)));
        prop_assert_eq!(offsets(&region, &whole), Vec::from_iter(inside));
        let touched = (0..chunks.count()).filter(|&chunk| chunks.region(chunk).intersection(&region).len() > 0);
        prop_assert_eq!(chunks.touching(&region), Vec::from_iter(touched));
    }

    #[test]
    fn few_regions_cover_consecutive_elements(shape in vec(1..6usize, 1..5), ends: [usize; 2]) {
        let whole = Region::whole(&shape);
        let [one, other] = ends.map(|end| end % (whole.len() + 1));
        let elements = one.min(other)..one.max(other);
        let regions = Region::covering(&shape, elements.clone());
        prop_assert!(regions.len() < 2 * shape.len());
        let covered = regions.iter().flat_map(|region| offsets(region, &whole));
        prop_assert_eq!(Vec::from_iter(covered), Vec::from_iter(elements));
    }
}
