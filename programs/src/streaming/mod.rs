//! `streaming`: Hadoop Streaming jobs, whose mapper and reducer are outside programs.

mod arguments;
mod attempt_dir;
mod command;
mod inputs;
mod key_fields;
mod names;
mod options;
mod part;
mod settings;
mod shipped;
mod stderr;
mod subprocess;
mod tasks;

use newt::mapreduce::{Batch, Jobs, Text};
use newt::{Codec, Result};

pub(crate) use self::arguments::rewrite_args;
use self::attempt_dir::TaskEnv;
use self::inputs::Inputs;
pub use self::options::Streaming;
use self::settings::JobConfig;
use self::tasks::Tasks;

impl Batch for Streaming {
    fn validate(&self) -> Result<()> {
        JobConfig::new(self).map(drop)
    }

    fn needs_output(&self) -> Option<&str> {
        Some("streaming")
    }

    fn run(&self, jobs: &mut Jobs) -> Result<()> {
        let config = JobConfig::new(self)?;
        if !config.unused_settings.is_empty() {
            jobs.notice(format!(
                "these settings have no effect on NEWT: {}",
                config.unused_settings.join(", ")
            ));
        }
        let (inputs, env) = (Inputs::new(jobs, &self.input, &config)?, TaskEnv::new(jobs, self, &config)?);
        jobs.set_part_suffix(config.output_codec.map_or("", Codec::suffix))?;
        let tasks = Tasks { config: &config, env: &env, memory: jobs.sort_memory() };
        if config.reducers == 0 {
            return jobs.map_only("streaming", inputs, |task, split, out: &mut Text| {
                tasks.map_only(task, split, out)
            });
        }
        jobs.map("streaming", inputs, |task, split, out| tasks.map(task, split, out))
            .reducers(config.reducers)
            .reduce_groups(|task, groups, out| tasks.reduce(task, groups, out))
    }
}
