//! [`Jobs`], a MapReduce program's handle on its engine, its input, its options and its output.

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

use crate::batch::Pass;
use crate::dataset::Parts;
use crate::in_memory::RankTasks;
use crate::task::TaskSet;
use crate::{Dataset, Source, Splits};

const MIN_DEFAULT_SPLIT_BYTES: u64 = 4 << 20;
const MAX_DEFAULT_SPLIT_BYTES: u64 = 128 << 20;
/// With several splits per core, a slow or lost task delays the job only a little.
const SPLITS_PER_RANK: u64 = 4;

pub(crate) enum Backend<'a> {
    Batch(&'a mut Pass),
    InMemory(RankTasks<'a>),
}

/// A program's handle for running MapReduce jobs, one at a time. Each call returns when its job is done.
/// Start a job with [`map`](Self::map) or [`map_only`](Self::map_only).
///
/// Map and reduce functions are closures, and may borrow any side data that the program has loaded.
pub struct Jobs<'a> {
    pub(crate) job: Arc<Job>,
    pub(crate) backend: Backend<'a>,
    /// The number of task sets so far.
    pub(crate) task_sets: u64,
    pub(crate) has_parts: bool,
    pub(crate) part_suffix: String,
    files: BTreeSet<StagedTarget>,
}

impl<'a> Jobs<'a> {
    pub(crate) fn new(job: Arc<Job>, backend: Backend<'a>, task_sets: u64) -> Self {
        Jobs { job, backend, task_sets, has_parts: false, part_suffix: String::new(), files: BTreeSet::new() }
    }

    /// Returns all records of a dataset, in the order of its parts.
    ///
    /// Cost: on the batch engine every container reads all records; on the iterative engine, one all-gather.
    pub fn collect<T: Serialize + DeserializeOwned + Send + Sync>(
        &mut self,
        dataset: &Dataset<T>,
    ) -> Result<Vec<T>> {
        let parts = match (&mut self.backend, &dataset.0) {
            (Backend::InMemory(rank), Parts::Resident { own, .. }) => {
                rank.comm.all_gather(own)?.into_iter().flatten().collect()
            }
            (backend, parts) => {
                if let (Backend::Batch(pass), Parts::Stored(task_set)) = (backend, parts) {
                    pass.keep_for_replays(task_set);
                }
                (0..dataset.parts()).map(|part| dataset.open(part)?.load()).collect::<Result<Vec<_>>>()?
            }
        };
        // Each part was just decoded, so nothing shares it.
        Ok(parts.into_iter().filter_map(Arc::into_inner).flatten().collect())
    }

    /// Opens the files that one of the program's options names.
    pub fn input(&self, path: &InputPath) -> Result<Input> {
        self.job.input(path)
    }

    /// Reads one of an input's files as it is stored, in any format and without decompression.
    pub fn open_stored(&self, file: &InputFile) -> Result<impl Read + use<>> {
        for input in &self.job.spec.inputs {
            let input = self.job.input_of(input)?;
            if let Some(index) = input.files().iter().position(|known| known == file) {
                return Ok(input.open_stored(index, 0..u64::MAX)?);
            }
        }
        Ok(Input::new(self.job.storage.clone(), vec![file.clone()]).open_stored(0, 0..u64::MAX)?)
    }

    /// The lines of the files that one of the program's options names, cut into splits of `--split-size`.
    pub fn lines(&self, path: &InputPath) -> Result<Splits> {
        let input = self.input(path)?;
        let bytes = self.job.spec.map_reduce.split_size.unwrap_or_else(|| {
            let total: u64 = input.files().iter().map(|file| file.length).sum();
            let even = total / (SPLITS_PER_RANK * self.ranks() as u64);
            // A split size that is a power of two divides HDFS's blocks evenly.
            even.next_power_of_two().clamp(MIN_DEFAULT_SPLIT_BYTES, MAX_DEFAULT_SPLIT_BYTES)
        });
        Ok(Splits::of_size(input, bytes))
    }

    /// `--ranks`: how many tasks should run at once. It never changes, so results may depend on it.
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

    /// A task's even share of its container's memory in bytes, or `None` if containers have no limit. The
    /// share can change when the job is resumed, so use it to refuse work early, and let no result depend on
    /// it.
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
            Backend::Batch(pass) => pass.has_output(),
            Backend::InMemory(rank) => rank.comm.has_output(),
        }
    }

    /// Appends `suffix`, such as `.parquet`, to the part files' names, for tools that recognise a format by
    /// the name. The suffix must be empty or start with a dot. Call this just before the job that writes
    /// [`Text`](crate::Text).
    ///
    /// With a suffix, each task has its own part file on both engines, since not all formats concatenate.
    pub fn set_part_suffix(&mut self, suffix: &str) -> Result<()> {
        runtime::check_part_suffix(suffix)?;
        ensure!(!self.has_parts, "the suffix of the part files must be set before they are written");
        self.part_suffix = suffix.into();
        Ok(())
    }

    /// Shows the user a line of text. Repeats of the same text are dropped.
    pub fn notice(&self, text: impl Into<String>) {
        (self.job.report)(Report::Notice(text.into()));
    }

    /// Reports how much is `done`, from 0 to 1, and the name and value of a figure to watch.
    pub fn progress(&self, done: f64, figure: &str, value: f64) {
        match &self.backend {
            Backend::Batch(pass) => runtime::note_progress(&pass.progress, done, figure, value),
            Backend::InMemory(rank) => rank.comm.progress(done, figure, value),
        }
    }

    /// Sets the summary's `result`, of at most 16 MiB as JSON. It is reported even if the program then fails.
    pub fn result(&mut self, result: &impl Serialize) -> Result<()> {
        match &mut self.backend {
            Backend::Batch(pass) => pass.result = Some(runtime::result_json(result)?),
            Backend::InMemory(rank) => rank.output()?.result(result)?,
        }
        Ok(())
    }

    /// Writes another file into the output directory, by calling `write` in one task. Start the name with `_`
    /// if tools that read the part files should skip the file.
    pub fn file(&mut self, name: &str, write: impl Fn(&mut dyn Write) -> Result<()> + Sync) -> Result<()> {
        runtime::check_file_name(name)?;
        match &mut self.backend {
            Backend::InMemory(rank) => rank.on_first_rank(|output| output.file(name, write)),
            Backend::Batch(_) => self.write_in_task(name, StagedTarget::Output(name.into()), write),
        }
    }

    /// Writes the file that one of the program's options names, by calling `write` in one task.
    pub fn write_to(
        &mut self,
        path: &OutputPath,
        write: impl Fn(&mut dyn Write) -> Result<()> + Sync,
    ) -> Result<()> {
        if let Backend::InMemory(rank) = &mut self.backend {
            return rank.on_first_rank(|output| output.write_to(path, write));
        }
        let job = self.job.clone();
        let (index, file) = job.output_file(path)?;
        match file.name_within(job.spec.output.as_ref()) {
            Some(name) => self.file(name, write),
            None => self.write_in_task(path.as_str(), StagedTarget::OutputFile(index), write),
        }
    }

    fn write_in_task(
        &mut self,
        name: &str,
        target: StagedTarget,
        write: impl Fn(&mut dyn Write) -> Result<()> + Sync,
    ) -> Result<()> {
        ensure!(self.files.insert(target.clone()), "the file name {name:?} is used twice");
        // This task set is not counted, because the iterative engine has none, and random seeds must agree.
        let task_set = TaskSet { number: self.task_sets, name: name.into(), tasks: 1, hosts: Vec::new() };
        if let Backend::Batch(pass) = &mut self.backend {
            pass.run(task_set, &|_, attempt| {
                attempt.stage_file(target.clone(), |writer| {
                    writer.map(|mut writer| write(&mut writer).map(|()| writer)).transpose()
                })
            })?;
        }
        Ok(())
    }

    pub(crate) fn task_set_over(&mut self, name: String, source: &impl Source) -> Result<TaskSet> {
        let tasks = source.splits().with_context(|| name.clone())?;
        let mut task_set = self.task_set(name, tasks)?;
        if matches!(self.backend, Backend::Batch(_)) {
            task_set.hosts = (0..tasks).map(|split| source.hosts(split)).collect();
        }
        Ok(task_set)
    }

    pub(crate) fn task_set(&mut self, name: String, tasks: usize) -> Result<TaskSet> {
        ensure!(
            tasks <= MAX_TASKS as usize,
            "{name} has {tasks} tasks, and the most is {MAX_TASKS}; if they are splits of a file, raise --split-size"
        );
        self.task_sets += 1;
        Ok(TaskSet { number: self.task_sets, name, tasks, hosts: Vec::new() })
    }
}
