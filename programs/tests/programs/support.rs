use std::fs;
use std::path::Path;

use clap::Command;
use newt::Program;
use newt::testing::{Failure, Job, Outcome};
use newt_formats::output::{Column, ParquetWriter, Value};
use newt_programs::Cg;
pub use newt_test_support::shared_data;
use proptest::test_runner::{Config as ProptestConfig, RngSeed};
use tempfile::TempDir;

/// Parses options separated by spaces.
pub fn arguments<P: clap::Args>(options: &str) -> anyhow::Result<P> {
    let command = P::augment_args(Command::new("test").no_binary_name(true));
    Ok(P::from_arg_matches(&command.try_get_matches_from(options.split_whitespace())?)?)
}

/// Parses and validates options separated by spaces.
pub fn parse<P: Program>(options: &str) -> anyhow::Result<P> {
    let program: P = arguments(options)?;
    program.validate()?;
    Ok(program)
}

pub fn run<P: Program>(options: &str, ranks: usize) -> Result<Outcome, Failure> {
    Job::new(parse::<P>(options).unwrap()).ranks(ranks).run()
}

#[track_caller]
pub fn succeed<P: Program>(options: &str, ranks: usize) -> Outcome {
    run::<P>(options, ranks)
        .unwrap_or_else(|failure| panic!("{options} on {ranks} ranks: {}", failure.message))
}

/// Runs `cg` as MapReduce jobs, with several splits even in a small file.
pub fn cg_by_jobs(engine: &str, options: &str, ranks: usize) -> Result<Outcome, Failure> {
    let files = options.split_whitespace().filter_map(|word| fs::metadata(word).ok());
    let split_size = files.map(|file| file.len() / 4).fold(8, u64::max);
    let program: Cg = arguments(&format!("{options} --engine {engine}")).unwrap();
    Job::choice(program).ranks(ranks).split_size(split_size).run()
}

/// Checks that `cg` fails with a message that holds `expected`, whatever reads the input.
#[track_caller]
pub fn assert_refused(options: &str, expected: &str) {
    let on_ranks = [1, 2, 3, 7].map(|ranks| ("bsp", ranks, run::<Cg>(options, ranks)));
    let by_jobs = [1, 3].map(|ranks| ("iterative", ranks, cg_by_jobs("iterative", options, ranks)));
    for (engine, ranks, outcome) in on_ranks.into_iter().chain(by_jobs) {
        let Err(Failure { message, .. }) = outcome else {
            panic!("{options} passed on {ranks} {engine} ranks")
        };
        assert!(message.contains(expected), "{ranks} {engine} ranks: {message:?} lacks {expected:?}");
    }
}

pub fn values(text: &[u8]) -> Vec<f64> {
    str::from_utf8(text).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

pub fn solution(outcome: &Outcome) -> Vec<f64> {
    values(&outcome.parts.concat())
}

#[track_caller]
pub fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (row, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "row {row}: {found} is not {expected}");
    }
}

/// A directory for one test's files.
pub struct Files(TempDir);

impl Files {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }
}

/// Parses and validates the options of a program for the batch engine.
pub fn batch<P: newt::mapreduce::Batch>(options: &str) -> anyhow::Result<Job> {
    let program: P = arguments(options)?;
    program.validate()?;
    Ok(Job::batch(program))
}

pub fn npy(element: &str, order: &str, shape: &str, data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let header = format!("{{'descr': {element}, 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    let mut bytes =
        [&b"\x93NUMPY\x01\x00"[..], &(header.len() as u16).to_le_bytes(), header.as_bytes()].concat();
    bytes.extend(data);
    bytes
}

pub fn doubles(shape: &str, values: &[f64]) -> Vec<u8> {
    npy("'<f8'", "False", shape, values.iter().flat_map(|value| value.to_le_bytes()))
}

pub fn parquet<'a>(columns: &[Column], rows: impl IntoIterator<Item = Vec<Value<'a>>>) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = ParquetWriter::new(&mut file, columns).unwrap();
    rows.into_iter().for_each(|row| writer.write_row(&row).unwrap());
    writer.finish().unwrap();
    file
}

/// So many seeded cases of a property test.
pub fn cases(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}
