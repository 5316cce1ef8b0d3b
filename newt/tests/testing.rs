//! `newt::testing` commits checkpoints and output as a real job does, and leaves nothing else behind.

use std::collections::BTreeMap;
use std::path::Path;

use newt::OutputPath;
use newt::mapreduce::{Batch, Jobs};
use newt::prelude::*;
use newt::testing::Job;

#[derive(Args, Serialize, Deserialize)]
struct Writes {
    #[arg(long)]
    plot: OutputPath,
    #[arg(long)]
    fails: bool,
}

impl Writes {
    fn new(directory: &Path, fails: bool) -> Writes {
        Writes { plot: directory.join("plot").to_str().unwrap().into(), fails }
    }
}

impl Program for Writes {
    type Fixed = usize;
    type State = usize;
    type Stage = u32;

    fn start(&self, comm: &mut Comm) -> Result<(usize, usize, u32)> {
        Ok((comm.rank(), 0, 0))
    }

    fn step(&self, stage: u32, own: &usize, total: &mut usize, comm: &mut Comm) -> Result<Next<u32>> {
        *total += comm.all_reduce(*own, newt::sum)?;
        if (comm.rank(), stage) == (1, 0) {
            comm.save_file("saved/file", |file| Ok(write!(file, "{total}")?))?;
        }
        Ok(Next::stage_if(stage < 2, stage + 1))
    }

    fn finish(&self, _: &usize, total: &usize, comm: &mut Comm, out: &mut Output) -> Result<()> {
        if comm.rank() == 0 {
            out.write_to(&self.plot, |file| Ok(write!(file, "plot")?))?;
            ensure!(!self.fails, "it was told to fail");
        }
        Ok(write!(out, "{total}")?)
    }
}

impl Batch for Writes {
    fn run(&self, jobs: &mut Jobs) -> Result<()> {
        jobs.write_to(&self.plot, |file| Ok(write!(file, "plot")?))?;
        jobs.file("saved/file", |file| Ok(write!(file, "3")?))?;
        ensure!(!self.fails, "it was told to fail");
        Ok(())
    }
}

fn names_in(directory: &Path) -> Vec<String> {
    directory.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_crash_at_any_superstep_leaves_the_outcome_as_it_is() {
    let directory = tempfile::tempdir().unwrap();
    for containers in 1..=3 {
        let job = || Job::new(Writes::new(directory.path(), false)).ranks(3).containers(containers);
        let expected = job().run().unwrap();
        assert_eq!(expected.parts, [b"9"; 3]);
        for superstep in 1..=expected.supersteps {
            assert_eq!(job().crash_at(superstep).run().unwrap(), expected, "superstep {superstep}");
        }
        assert!(job().crash_at(expected.supersteps + 1).run().is_err());
    }
}

#[test]
fn files_appear_only_if_the_job_succeeds() {
    for job in [Job::new::<Writes>, Job::batch::<Writes>] {
        let directory = tempfile::tempdir().unwrap();
        let failure = job(Writes::new(directory.path(), true)).ranks(3).run().unwrap_err();
        assert!(failure.to_string().contains("it was told to fail"), "{failure}");
        assert!(names_in(directory.path()).is_empty());
        let outcome = job(Writes::new(directory.path(), false)).ranks(3).run().unwrap();
        assert_eq!(outcome.files, BTreeMap::from([("saved/file".into(), b"3".to_vec())]));
        assert_eq!(names_in(directory.path()), ["plot"]);
    }
}
