//! Tests that compare the shuffle with a stable sort.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::combiner::Combine;
use super::{Groups, Pairs, Routing};
use crate::block::{BlockSource, Resident, Segment};
use crate::task::AttemptControl;

type Grouped = Vec<(Vec<u8>, Vec<u32>)>;

/// Emits a serial number with each key. Returns each reducer's groups, and the number of segments.
fn shuffle(splits: &[Vec<Vec<u8>>], reducers: usize, memory: usize, combines: bool) -> (Vec<Grouped>, usize) {
    let append: Box<Combine<Vec<u32>>> = Box::new(|total, more| total.extend(more));
    let routing = Routing::<[u8], _> { reducers, partition: None, combine: combines.then_some(append) };
    let (control, mut serials) = (AttemptControl::new(|| true), 0..);
    let mut segments = vec![Vec::new(); reducers];
    for keys in splits {
        let mut stored = Vec::new();
        let mut pairs = Pairs::new(&routing, memory, &mut stored, control.clone());
        keys.iter().zip(&mut serials).for_each(|(key, serial)| pairs.emit(key, vec![serial]).unwrap());
        let (index, source): (_, Arc<dyn BlockSource>) =
            (pairs.finish().unwrap(), Arc::new(Resident(stored)));
        for (reducer, own) in segments.iter_mut().enumerate() {
            own.extend(
                index.segments(reducer, reducers).map(|range| Segment { source: source.clone(), range }),
            );
        }
    }
    let count = segments.iter().map(Vec::len).sum();
    let reduce = |segments| {
        let mut groups =
            Groups::<[u8], Vec<u32>>::new(segments, memory, &std::env::temp_dir(), &control).unwrap();
        let next =
            || groups.next_group().unwrap().map(|(key, values)| (key.to_vec(), values.flatten().collect()));
        std::iter::from_fn(next).collect()
    };
    (segments.into_iter().map(reduce).collect(), count)
}

/// Keys that tie on their prefixes, differ only in trailing zeros, or agree very far.
fn key() -> impl Strategy<Value = Vec<u8>> {
    let stem = prop::sample::select(vec![0, 1, 7, 9, 10, 19, 100]);
    (stem, 0..2u8, vec(0..2u8, 0..3)).prop_map(|(stem, fill, end)| [vec![fill; stem], end].concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 200, ..ProptestConfig::default() })]

    #[test]
    fn each_key_reaches_one_reducer_with_its_values_in_order(
        splits in vec(vec(key(), 0..200), 0..4),
        reducers in 1..4usize,
        memory in prop::sample::select(vec![1500, 1 << 20]),
        combines: bool,
    ) {
        let mut expected = BTreeMap::<_, Vec<_>>::new();
        splits.iter().flatten().zip(0..).for_each(|(key, serial)| expected.entry(key.clone()).or_default().push(serial));
        let (parts, _) = shuffle(&splits, reducers, memory, combines);
        prop_assert!(parts.iter().all(|groups| groups.is_sorted()));
        let mut found = parts.concat();
        found.sort();
        prop_assert_eq!(found, Vec::from_iter(expected));
    }
}

#[test]
fn a_full_buffer_is_spilled() {
    let splits = [(0..1000u32).map(|number| number.to_be_bytes().to_vec()).collect()];
    for combines in [false, true] {
        assert_eq!(shuffle(&splits, 1, 1 << 20, combines).1, 1);
        assert!(shuffle(&splits, 1, 2000, combines).1 > 10);
    }
}
