//! Job directories that earlier builds wrote. A fixture is never edited: a new format gets a new one.

use std::path::Path;

use newt_jobdir::layout;
use newt_protocol::{Claim, Event, JobSpec, Status, Stored, Summary};
use newt_storage::Entry;
use serde::Deserialize;

use super::outcome::{Outcome, copy_tree, tree};
use super::trial::History;
use crate::harness::{Load, Sandbox};

#[test]
fn a_job_directory_of_format_1_resumes_to_the_known_output() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    let sandbox = Sandbox::local(Load::Light);
    let job_dir = sandbox.file("job");
    copy_tree(&fixture.join("job"), &sandbox.path().join("job"));
    let read = |name| sandbox.read(&job_dir.join(name)).into_bytes();
    assert_eq!(Claim::from_json(&read("coordinators/000001")).unwrap().generation, 1);
    assert_eq!(Summary::from_json(&read(layout::SUMMARY)).unwrap().status, Status::Killed);
    let earlier_events = sandbox.events(&job_dir);
    assert!(!earlier_events.contains(&Event::Unknown));

    let ended = sandbox.resume(&job_dir, "--output out").exits(0);
    assert!(Outcome::of(&sandbox, &ended, "out").files == tree(&fixture.join("output")));
    assert!(sandbox.events(&job_dir).starts_with(&earlier_events));
    let history = History::of(&sandbox, ended);
    assert_eq!((history.epochs, history.notices), (vec![0, 11], vec![]));
    assert_eq!(history.summary.counters["stirred"], 11_518);
}

#[test]
fn a_finished_output_of_format_1_is_committed() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let sandbox = Sandbox::local(Load::Light);
    let (job_dir, part) = (sandbox.file("job"), sandbox.file("job/kept/finished/part-00000"));
    copy_tree(&fixtures.join("format-1/job"), &sandbox.path().join("job"));
    sandbox.write(&part, "kept\n");
    let Entry { length, stamp, modified_ms, .. } = sandbox.storage().stat(&part).unwrap().unwrap();
    let spec = JobSpec::from_json(sandbox.read(&job_dir.join(layout::SPEC)).as_bytes()).unwrap();
    let record = std::fs::read_to_string(fixtures.join("finished-format-1/finished.json")).unwrap();
    let record =
        record.replace("@FINGERPRINT@", &format!("{length}:{}:{}:{modified_ms}", stamp.id, stamp.changed_ns));
    sandbox.write(&job_dir.join("finished.json"), record.replace("@JOB_ID@", &spec.job_id));
    let summary = sandbox.resume(&job_dir, "--output out").exits(0).summary();
    assert_eq!(
        (summary.result, sandbox.parts(&sandbox.file("out"))),
        (Some("from the record".into()), vec!["kept\n".into()])
    );
}

/// What `expected.json` says of a stopped job of a built-in program.
#[derive(Deserialize)]
struct Expected {
    result: serde_json::Map<String, serde_json::Value>,
    /// Where the checkpoint is, if the job takes any.
    superstep: Option<u64>,
    /// How many tasks the journal of a batch job has.
    inherited_tasks: Option<u64>,
}

fn assert_resumes(name: &str) {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/programs-format-1").join(name);
    let sandbox = Sandbox::local(Load::Light);
    copy_tree(&fixture, sandbox.path());
    let job_dir = sandbox.file("job");
    let spec = job_dir.join(layout::SPEC);
    sandbox.write(&spec, sandbox.read(&spec).replace("/example", sandbox.path().to_str().unwrap()));
    let expected: Expected = serde_json::from_str(&sandbox.read(&sandbox.file("expected.json"))).unwrap();
    let earlier_events = sandbox.events(&job_dir).len();

    let summary = sandbox.resume(&job_dir, "--output out").exits(0).summary();
    let (mut files, expected_files) = (tree(&sandbox.path().join("out")), tree(&fixture.join("output")));
    files.remove(Path::new(layout::OUTPUT_SUMMARY));
    assert_eq!(Vec::from_iter(files.keys()), Vec::from_iter(expected_files.keys()));
    for (path, bytes) in &files {
        assert!(*bytes == expected_files[path], "{} differs", path.display());
    }
    for (field, value) in &expected.result {
        assert_eq!(&summary.result.as_ref().unwrap()[field], value, "{field}");
    }

    // A job that began again, or could not decode what it had stored, would also come to that output.
    assert_eq!(summary.failures, Some(0));
    if let Some(tasks) = summary.tasks {
        assert_eq!((Some(tasks.inherited), tasks.lost), (expected.inherited_tasks, 0));
        assert!(tasks.inherited > 0 && tasks.finished > 0);
    } else {
        let start = |event| match event {
            Event::EpochStarted { superstep, .. } => Some(superstep),
            _ => None,
        };
        let starts: Vec<_> =
            sandbox.events(&job_dir).into_iter().skip(earlier_events).filter_map(start).collect();
        assert_eq!(starts, [expected.superstep.filter(|&superstep| superstep > 0).unwrap()]);
    }
}

/// One test for each folder of `programs-format-1`.
macro_rules! stopped_jobs {
    ($($name:ident)*) => {
        mod a_stopped_job_resumes_to_the_known_output {
            $(#[test]
            fn $name() {
                super::assert_resumes(&stringify!($name).replace('_', "-"));
            })*
        }
    };
}

stopped_jobs! {
    cg_bsp cg_iterative cg_mapreduce cg_laplace heat
    pam_swap pam_swap_levenshtein pam_alternating_bsp pam_alternating_iterative pam_alternating_mapreduce
    pam_customers_mapreduce pam_hamming_mapreduce clara_bsp clara_iterative clara_mapreduce clara_npy_mapreduce
    wordcount wordcount_parts sort factor invert streaming pagerank generate sync
    dama_bsp dama_iterative dama_mapreduce
}
