//! A program's handle on its engine.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use newt_container::runtime::{self, Job};
use newt_container::{InputFile, InputPath, OutputPath};
use newt_protocol::{MAX_TASKS, Report, StagedTarget};
use newt_storage::Input;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::batch::Chain;
use crate::dataset::Parts;
use crate::in_memory::Rank;
use crate::{Dataset, Key, MapReduce, Pairs, Sink, Source, Splits, Task};

const SMALLEST_DEFAULT_SPLIT: u64 = 4 << 20;
const LARGEST_DEFAULT_SPLIT: u64 = 128 << 20;
/// With several splits for each core, a slow or lost one holds up little.
const SPLITS_PER_RANK: u64 = 4;

pub(crate) enum Backend<'a> {
    Batch(&'a mut Chain),
    InMemory(Rank<'a>),
}

/// Tasks that can run side by side: the maps or the reduces of one job.
pub struct Stage {
    pub(crate) number: u64,
    pub(crate) name: String,
    pub(crate) tasks: usize,
    /// Where each task had best run, if that is known.
    pub(crate) hosts: Vec<Vec<String>>,
}

/// Runs MapReduce jobs, one at a time. Each call returns when its job is done.
///
/// A task's functions may borrow anything, which is how side data reaches them.
pub struct Jobs<'a> {
    pub(crate) job: Arc<Job>,
    pub(crate) backend: Backend<'a>,
    /// How many stages there have been.
    pub(crate) stages: u64,
    pub(crate) has_parts: bool,
    pub(crate) part_suffix: String,
    files: BTreeSet<StagedTarget>,
}

impl<'a> Jobs<'a> {
    pub(crate) fn new(job: Arc<Job>, backend: Backend<'a>, stages: u64) -> Self {
        Jobs { job, backend, stages, has_parts: false, part_suffix: String::new(), files: BTreeSet::new() }
    }

    /// Describes a job by its map function, which is called once for each split. [`MapReduce::reduce`] runs it.
    pub fn map<'j, S: Source + 'j, K: Key + ?Sized, V: Serialize + DeserializeOwned>(
        &'j mut self,
        name: &'j str,
        source: S,
        map: impl Fn(&mut Task, S::Split, &mut Pairs<K, V>) -> Result<()> + Sync + 'j,
    ) -> MapReduce<'j, 'a, K, V> {
        let stage = self.stage_over(format!("{name} (map)"), &source);
        let map =
            move |task: &mut Task, pairs: &mut Pairs<K, V>| map(task, source.open(task.index())?, pairs);
        MapReduce::new(self, name, stage, Box::new(map))
    }

    /// Runs a job that has no reducers.
    ///
    /// Cost: on the iterative engine, no superstep.
    pub fn map_only<S: Source, O: Sink>(
        &mut self,
        name: &str,
        source: S,
        map: impl Fn(&mut Task, S::Split, &mut O) -> Result<()> + Sync,
    ) -> Result<O::Kept> {
        let stage = self.stage_over(name.into(), &source)?;
        O::run(self, stage, &|task, out| map(task, source.open(task.index())?, out))
    }

    /// All records of a dataset, in the order of its parts.
    ///
    /// Cost: every container reads them all; on the iterative engine, one all-gather.
    pub fn collect<T: Serialize + DeserializeOwned + Send + Sync>(
        &mut self,
        dataset: &Dataset<T>,
    ) -> Result<Vec<T>> {
        let parts = match (&mut self.backend, &dataset.0) {
            (Backend::InMemory(rank), Parts::Resident { own, .. }) => {
                rank.comm.all_gather(own)?.into_iter().flatten().collect()
            }
            (backend, parts) => {
                if let (Backend::Batch(chain), Parts::Stored(stage)) = (backend, parts) {
                    chain.keep_for_replays(stage);
                }
                (0..dataset.parts()).map(|part| dataset.open(part)?.load()).collect::<Result<Vec<_>>>()?
            }
        };
        // Each part was just decoded, so nothing shares it.
        Ok(parts.into_iter().filter_map(Arc::into_inner).flatten().collect())
    }

    /// The files behind one of the program's path options.
    pub fn input(&self, path: &InputPath) -> Result<Input> {
        self.job.input(path)
    }

    /// The bytes of an input's file as they are stored, without decompression, and in any format.
    pub fn open_stored(&self, file: &InputFile) -> Result<impl Read + use<>> {
        for input in &self.job.spec.inputs {
            let input = self.job.input_of(input)?;
            if let Some(index) = input.files().iter().position(|known| known == file) {
                return Ok(input.open_stored(index, 0..u64::MAX)?);
            }
        }
        Ok(Input::new(self.job.storage.clone(), vec![file.clone()]).open_stored(0, 0..u64::MAX)?)
    }

    /// The lines behind one of the program's path options, in splits of `--split-size`.
    pub fn lines(&self, path: &InputPath) -> Result<Splits> {
        let input = self.input(path)?;
        let bytes = self.job.spec.map_reduce.split_size.unwrap_or_else(|| {
            let total: u64 = input.files().iter().map(|file| file.length).sum();
            let even = total / (SPLITS_PER_RANK * self.ranks() as u64);
            // A power of two divides an HDFS block.
            even.next_power_of_two().clamp(SMALLEST_DEFAULT_SPLIT, LARGEST_DEFAULT_SPLIT)
        });
        Ok(Splits::of_size(input, bytes))
    }

    /// `--ranks`: how many tasks the job is meant to run at once. It never changes, so results may depend on it.
    pub fn ranks(&self) -> usize {
        self.job.spec.ranks as usize
    }

    /// `--reducers`, or else the number of ranks.
    pub fn reducers(&self) -> usize {
        self.job.spec.map_reduce.reducers.map_or(self.ranks(), |reducers| reducers as usize)
    }

    /// `--sort-memory`, in bytes: what one task may use for sorting.
    pub fn sort_memory(&self) -> usize {
        self.job.spec.map_reduce.sort_memory as usize
    }

    /// A task's even share of its container's memory in bytes, where the container has a limit. Use it to refuse
    /// work early, not to steer a result: it can change when the job is resumed.
    pub fn memory_limit(&self) -> Option<u64> {
        let run = &self.job.spec.run;
        match &self.backend {
            Backend::Batch(_) => Some((run.memory_mb? << 20) / u64::from(run.cores.max(1))),
            Backend::InMemory(rank) => rank.comm.memory_limit(),
        }
    }

    /// `--seed`.
    pub fn seed(&self) -> u64 {
        self.job.spec.seed
    }

    /// The job's id, which `resume` keeps.
    pub fn id(&self) -> &str {
        &self.job.spec.job_id
    }

    /// A directory on this machine for temporary files. Other containers may share it.
    pub fn scratch(&self) -> &Path {
        &self.job.scratch
    }

    /// Whether there is an output directory. If not, what is written there is dropped.
    pub fn has_output(&self) -> bool {
        match &self.backend {
            Backend::Batch(chain) => chain.has_output(),
            Backend::InMemory(rank) => rank.comm.has_output(),
        }
    }

    /// Ends the names of the part files with `suffix`, such as `.parquet`, for tools that tell a format by the
    /// name. A suffix is empty or starts with a dot. Call this just before the job that writes [`Text`](crate::Text).
    ///
    /// With a suffix, each task has a part file of its own on both engines, since not every format can be joined
    /// end to end.
    pub fn set_part_suffix(&mut self, suffix: &str) -> Result<()> {
        runtime::check_part_suffix(suffix)?;
        ensure!(!self.has_parts, "the suffix of the part files must be set before they are written");
        self.part_suffix = suffix.into();
        Ok(())
    }

    /// Shows the user a line, once.
    pub fn notice(&self, text: impl Into<String>) {
        (self.job.report)(Report::Notice(text.into()));
    }

    /// Tells the user how much is `done`, from 0 to 1, and a figure to watch.
    pub fn progress(&self, done: f64, figure: &str, value: f64) {
        match &self.backend {
            Backend::Batch(chain) => runtime::note_progress(&chain.progress, done, figure, value),
            Backend::InMemory(rank) => rank.comm.progress(done, figure, value),
        }
    }

    /// Gives the summary's `result`, of at most 16 MiB as JSON. It is reported even if the program then fails.
    pub fn result(&mut self, result: &impl Serialize) -> Result<()> {
        match &mut self.backend {
            Backend::Batch(chain) => chain.result = Some(runtime::result_json(result)?),
            Backend::InMemory(rank) => rank.output()?.result(result)?,
        }
        Ok(())
    }

    /// Has one task write a further file of the output. Start its name with `_` if tools that read the parts
    /// should pass over it.
    pub fn file(&mut self, name: &str, write: impl Fn(&mut dyn Write) -> Result<()> + Sync) -> Result<()> {
        runtime::check_file_name(name)?;
        match &mut self.backend {
            Backend::InMemory(rank) => rank.at_first(|output| output.file(name, write)),
            Backend::Batch(_) => self.write_draft(name, StagedTarget::Output(name.into()), write),
        }
    }

    /// Has one task write the file that one of the program's options names.
    pub fn write_to(
        &mut self,
        path: &OutputPath,
        write: impl Fn(&mut dyn Write) -> Result<()> + Sync,
    ) -> Result<()> {
        if let Backend::InMemory(rank) = &mut self.backend {
            return rank.at_first(|output| output.write_to(path, write));
        }
        let job = self.job.clone();
        let (index, file) = job.output_file(path)?;
        match file.name_within(job.spec.output.as_ref()) {
            Some(name) => self.file(name, write),
            None => self.write_draft(path.as_str(), StagedTarget::OutputFile(index), write),
        }
    }

    fn write_draft(
        &mut self,
        name: &str,
        target: StagedTarget,
        write: impl Fn(&mut dyn Write) -> Result<()> + Sync,
    ) -> Result<()> {
        ensure!(self.files.insert(target.clone()), "the file name {name:?} is used twice");
        // It is not counted, since the iterative engine has no such stage, and random streams must agree.
        let stage = Stage { number: self.stages, name: name.into(), tasks: 1, hosts: Vec::new() };
        if let Backend::Batch(chain) = &mut self.backend {
            chain.run(stage, &|_, attempt| {
                attempt.staged_file(target.clone(), |writer| {
                    writer.map(|mut writer| write(&mut writer).map(|()| writer)).transpose()
                })
            })?;
        }
        Ok(())
    }

    fn stage_over(&mut self, name: String, source: &impl Source) -> Result<Stage> {
        let tasks = source.splits().with_context(|| name.clone())?;
        let mut stage = self.stage(name, tasks)?;
        if matches!(self.backend, Backend::Batch(_)) {
            stage.hosts = (0..tasks).map(|split| source.hosts(split)).collect();
        }
        Ok(stage)
    }

    pub(crate) fn stage(&mut self, name: String, tasks: usize) -> Result<Stage> {
        ensure!(
            tasks <= MAX_TASKS as usize,
            "{name} has {tasks} tasks, and the most is {MAX_TASKS}; if they are splits of a file, raise --split-size"
        );
        self.stages += 1;
        Ok(Stage { number: self.stages, name, tasks, hosts: Vec::new() })
    }
}
