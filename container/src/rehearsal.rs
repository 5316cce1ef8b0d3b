//! Running a job inside this process, for tests of programs.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, bail};
use newt_jobdir::layout;
use newt_net::Secret;
use newt_protocol::{
    CheckpointId, Epoch, EpochAssignment, Interruption, JobSpec, RankFiles, Report, Restore, SavedFiles,
    WorkerCommand,
};
use newt_storage::{Bare, Location, Storage};

use crate::worker::{Host, Service, Site};
use crate::{Blocks, Engine};

/// How a rehearsal went.
#[derive(Debug, Default)]
pub struct Rehearsal {
    /// The program's error, with rank and stage.
    pub error: Option<String>,
    /// The JSON of its result.
    pub result: Option<String>,
    /// Its supersteps.
    pub supersteps: u64,
    /// Its counters.
    pub counters: BTreeMap<String, u64>,
    /// What it told the user.
    pub notices: Vec<String>,
}

struct Director<'a> {
    spec: &'a JobSpec,
    engine: &'a Engine,
    site: Site,
    output: Location,
    rehearsal: Rehearsal,
}

enum End {
    Ended,
    /// With each rank's files of the last stage's end, if there was one.
    Crashed(BTreeMap<u32, (RankFiles, SavedFiles)>),
}

/// Runs a job with groups of threads for containers, which talk over loopback. Output goes into `output`.
/// Both directories must exist.
///
/// At the superstep `crash_at`, all ranks lose their memory, and new ones go on from a stored checkpoint of the last
/// stage's end.
pub fn rehearse(
    spec: &JobSpec,
    engine: &Engine,
    (job_dir, output): (&Path, &Path),
    crash_at: Option<u64>,
) -> Result<Rehearsal> {
    let (storage, scratch) = (Storage::new(None, ""), job_dir.into());
    let [job_dir, output] =
        [job_dir, output].map(|path| storage.resolve(&path.to_string_lossy(), Bare::Local));
    let (job_dir, output) = (job_dir?, output?);
    storage.create_dir(&job_dir.join(layout::FILES))?;
    let (container, host) = (String::new(), "127.0.0.1".into());
    let site =
        Site { storage, job_dir, secret: Secret::generate()?, container, host, free_cores: 0, scratch };
    let mut director = Director { spec, engine, site, output, rehearsal: Rehearsal::default() };

    let mut epoch = Epoch { generation: 1, number: 1 };
    match (director.run(epoch, None, crash_at)?, crash_at) {
        (End::Crashed(files), _) => {
            let restore = director.clear_up_after(epoch, files)?;
            epoch.number += 1;
            director.run(epoch, restore, None)?;
        }
        (End::Ended, Some(crash_at)) if director.rehearsal.error.is_none() => {
            bail!(
                "the job has only {} supersteps, so it cannot crash at {crash_at}",
                director.rehearsal.supersteps
            )
        }
        (End::Ended, _) => {}
    }
    if director.rehearsal.error.is_none() {
        director.deliver_files(epoch)?;
    }
    Ok(director.rehearsal)
}

impl Director<'_> {
    fn run(&mut self, epoch: Epoch, restore: Option<Restore>, crash_at: Option<u64>) -> Result<End> {
        let Director { spec, engine, site, output, .. } = &*self;
        site.storage.create_dir_all(&site.job_dir.join(layout::epoch_staging(epoch)))?;
        let (sender, reports) = mpsc::channel();
        let members = spec.run.containers.min(spec.ranks) as usize;
        let new_host = |sender: mpsc::Sender<_>| {
            Host::new(
                site,
                site.job(JobSpec::clone(spec), move |it| _ = sender.send(it)),
                Engine::clone(engine),
            )
        };
        let mut hosts = vec![sender; members].into_iter().map(new_host).collect::<Result<Vec<_>, _>>()?;
        let blocks = Blocks::new(spec.ranks as usize, members);
        let placement: Arc<[u32]> = (0..spec.ranks as usize).map(|rank| blocks.owner(rank) as u32).collect();
        let addresses: Arc<[_]> = hosts.iter().map(|host| host.introduction().0).collect();
        for (member, host) in (0..).zip(&mut hosts) {
            let (members, placement, output) =
                (addresses.clone(), placement.clone(), Some(output.to_string()));
            let (restore, checkpoint) = (restore.clone(), None);
            host.is_rehearsal = true;
            let plan =
                EpochAssignment { epoch, members, placement, member, restore, checkpoint, output, crash_at };
            host.obey(WorkerCommand::Begin(Box::new(plan)))?;
        }
        self.follow(&reports, members, crash_at.is_some())
    }

    fn follow(&mut self, reports: &mpsc::Receiver<Report>, members: usize, may_crash: bool) -> Result<End> {
        let (rehearsal, mut results, mut saved, mut finished) =
            (&mut self.rehearsal, BTreeMap::new(), BTreeMap::new(), 0);
        while finished < members {
            match reports.recv()? {
                Report::Finished { supersteps, result, counters, .. } => {
                    finished += 1;
                    rehearsal.supersteps = supersteps;
                    results.extend(result);
                    newt_protocol::add_counters(&mut rehearsal.counters, counters);
                }
                Report::Failed(_, failure) | Report::Interrupted(_, Interruption::Full(failure)) => {
                    (rehearsal.error, rehearsal.result) = (Some(failure.to_string()), failure.result);
                    return Ok(End::Ended);
                }
                Report::Saved(rank) => {
                    let fixed = rank.fixed.context("a checkpoint lacks its fixed data")?;
                    saved.insert(rank.rank, (RankFiles { state: rank.state, fixed }, rank.saved_files));
                    if saved.len() == self.spec.ranks as usize {
                        return Ok(End::Crashed(saved));
                    }
                }
                Report::Interrupted(..) if may_crash => return Ok(End::Crashed(BTreeMap::new())),
                Report::Interrupted(_, interruption) => bail!("the job was interrupted: {interruption:?}"),
                Report::UploadFailed(_, failure) => {
                    bail!("the checkpoint cannot be stored: {}", failure.message)
                }
                Report::Notice(text) if !rehearsal.notices.contains(&text) => rehearsal.notices.push(text),
                _ => {}
            }
        }
        rehearsal.result = results.into_values().next();
        Ok(End::Ended)
    }

    /// Drops the epoch's output, and commits its checkpoint.
    fn clear_up_after(
        &self,
        epoch: Epoch,
        files: BTreeMap<u32, (RankFiles, SavedFiles)>,
    ) -> Result<Option<Restore>> {
        let (Site { storage, job_dir, .. }, id) = (&self.site, CheckpointId { number: 1, epoch });
        storage.remove(&self.output)?;
        storage.create_dir(&self.output)?;
        if files.is_empty() {
            return Ok(None);
        }
        storage.create_dir(&job_dir.join(layout::CHECKPOINTS))?;
        for (staged, committed) in [
            (layout::staged_checkpoint(epoch, id.number), layout::checkpoint(id.number)),
            (layout::staged_fixed(epoch), layout::FIXED.into()),
        ] {
            storage.rename(&job_dir.join(staged), &job_dir.join(committed))?;
        }
        let (files, saved_files) =
            files.into_iter().map(|(rank, (own, saved))| ((rank, own), (rank, saved))).unzip();
        Ok(Some(Restore { id, files, saved_files }))
    }

    fn deliver_files(&self, epoch: Epoch) -> Result<()> {
        let Site { storage, job_dir, .. } = &self.site;
        for (index, file) in self.spec.output_files.iter().enumerate() {
            let staged = job_dir.join(layout::staged_output_file(epoch, index));
            let target: Location = file.location.parse()?;
            if storage.stat(&staged)?.is_some() {
                storage.create_dir_all(&target.join(".."))?;
                storage.copy(&staged, &target)?;
            }
        }
        Ok(())
    }
}
