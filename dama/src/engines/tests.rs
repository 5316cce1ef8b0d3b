//! Checks that all of NEWT's engines compute the same outcome, and that the checksum covers every step.

use std::collections::BTreeSet;

use newt::testing::Job;

use super::*;
use crate::model::Source;

const EVERY_PATTERN: &str = include_str!("../../models/every-pattern.toml");

fn options(text: &str, set: &str) -> ModelOptions {
    ModelOptions {
        model: Source::new("m", text),
        set: set.split_whitespace().map(Into::into).collect(),
        scale: 1.0,
    }
}

fn sequentially(options: &ModelOptions) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    ranks::run_model(&options.model().unwrap(), &mut sequential::SingleRank, directory.path())
        .unwrap()
        .unwrap()
}

#[test]
fn every_engine_on_any_number_of_ranks_ends_with_the_sequential_outcome() {
    let strings =
        EVERY_PATTERN.replace("DoubleDistance", "StringDistance").replace("DoubleDot", "StringRandom");
    let single = EVERY_PATTERN.replace(", from = 5, to = 1", "").replace("neighbors = 3", "neighbors = 2");
    let sending = "DATA_OBJECTS=64\nNUMBER_OF_ITERATIONS=250\nCOMPUTATION_KERNEL=DoubleRandom\nSCATTER=1";
    for options in [
        options(EVERY_PATTERN, ""),
        options(
            EVERY_PATTERN,
            "DATA_OBJECTS=4 DATA_TYPE=Long DATA_GENERATED_LOCALLY=true GATHER_FINAL_RESULTS=no",
        ),
        options(&strings, "DATA_TYPE=String DATA_OBJECT_SIZE=11 DATA_OBJECTS=100"),
        options(&single, "DATA_SLICES=1"),
        options(sending, ""),
        options(EVERY_PATTERN, "NUMBER_OF_ITERATIONS=0"),
    ] {
        let expected = serde_json::to_value(sequentially(&options)).unwrap();
        let mut stored = BTreeSet::new();
        for engine in [OwnEngine::Bsp, OwnEngine::Iterative, OwnEngine::Mapreduce] {
            for ranks in [1, 4, 7] {
                let program = ModelProgram { options: options.clone(), engine };
                let outcome = Job::choice(program).ranks(ranks).containers(2).run().unwrap();
                assert_eq!(outcome.result, expected, "{:?} on {ranks} ranks", options.set);
                stored.insert(outcome.parts.concat());
            }
        }
        let model = options.model().unwrap();
        let bytes = if model.final_results.store { model.data.bytes() as usize } else { 0 };
        assert_eq!(Vec::from_iter(stored.iter().map(Vec::len)), [bytes]);
    }
}

#[test]
fn leaving_out_any_step_changes_the_checksum() {
    let steps =
        EVERY_PATTERN.lines().filter(|line| line.contains('{') || line.starts_with("store_intermediate"));
    let texts: Vec<_> =
        steps.map(|line| EVERY_PATTERN.replace(line, "")).chain([EVERY_PATTERN.into()]).collect();
    let checksums: BTreeSet<_> = texts.iter().map(|text| sequentially(&options(text, "")).checksum).collect();
    assert_eq!((checksums.len(), texts.len()), (15, 15));
}
