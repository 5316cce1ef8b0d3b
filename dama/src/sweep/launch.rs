//! Builds the command that runs a model once, for each engine.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use newt::Result;
use tempfile::TempDir;

use super::external::{Hadoop, Mpi, Spark};
use super::options::Sweep;
use crate::model::Source;
use crate::runs::{Case, EngineName};

/// The executable's name in a container of a Java engine. `Native.SHIPPED` in Java must match.
const SHIPPED: &str = "newt-dama";

/// An engine that is installed, with the paths needed to start it.
pub(super) enum Installation {
    Sequential,
    Newt,
    Mpi(Mpi),
    Spark(Spark),
    Hadoop(Hadoop),
}

/// Builds the commands of a sweep, and owns the temporary files that they need.
pub(super) struct Launcher<'a> {
    sweep: &'a Sweep,
    directory: TempDir,
    /// A link to this executable.
    executable: PathBuf,
    /// A copy of the model, so that editing the original does not change a sweep that is running.
    model: PathBuf,
}

impl<'a> Launcher<'a> {
    pub fn new(sweep: &'a Sweep, source: &Source) -> Result<Self> {
        let directory = tempfile::Builder::new().prefix("newt-dama-").tempdir()?;
        let (executable, model) = (directory.path().join(SHIPPED), directory.path().join("model"));
        symlink(env::current_exe()?, &executable)?;
        fs::write(&model, &source.text)?;
        Ok(Launcher { sweep, directory, executable, model })
    }

    /// Finds an engine on this machine. The error says what is missing, and how to install it.
    pub fn find(&self, engine: EngineName) -> Result<Installation> {
        Ok(match engine {
            EngineName::Sequential => Installation::Sequential,
            EngineName::Bsp | EngineName::Iterative | EngineName::Mapreduce => Installation::Newt,
            EngineName::Mpi => Installation::Mpi(Mpi::find()?),
            EngineName::Spark => Installation::Spark(Spark::find(self.directory.path())?),
            EngineName::Hadoop => Installation::Hadoop(Hadoop::find(self.directory.path())?),
        })
    }

    /// Creates a temporary directory for one run.
    pub fn run_dir(&self) -> Result<TempDir> {
        Ok(tempfile::Builder::new().prefix("newt-dama-run-").tempdir_in(&self.directory)?)
    }

    pub fn command(&self, installation: &Installation, case: &Case, stores: bool, run_dir: &Path) -> Command {
        let mut command = match installation {
            Installation::Sequential => {
                let mut command = Command::new(&self.executable);
                command.args(["dama", "process", "sequential", "--directory"]).arg(run_dir);
                command
            }
            Installation::Newt => self.newt(case, stores, run_dir),
            Installation::Mpi(mpi) => self.mpirun(mpi, case, run_dir),
            Installation::Spark(spark) => {
                self.with_java_arguments(self.spark_submit(spark, case, run_dir), case, run_dir)
            }
            Installation::Hadoop(hadoop) => {
                self.with_java_arguments(self.java(hadoop, case, run_dir), case, run_dir)
            }
        };
        command.arg("--model").arg(&self.model).arg(format!("--scale={}", case.scale));
        command.args(self.sweep.model.set.iter().map(|pair| format!("--set={pair}")));
        command
    }

    /// Kills the YARN application that a stopped NEWT client has left running, if its log names one.
    pub fn kill_application(&self, installation: &Installation, client_log: &str) {
        let mut words = client_log.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        if let (Installation::Newt, Some(id)) =
            (installation, words.find(|word| word.starts_with("application_")))
        {
            // A failure is ignored, since the application may have ended by itself.
            let _ = Command::new(&self.executable).args(["kill", id]).output();
        }
    }

    fn newt(&self, case: &Case, stores: bool, run_dir: &Path) -> Command {
        let (mut command, processes) = (Command::new(&self.executable), case.processes.to_string());
        if self.sweep.yarn {
            command.args(["submit", "dama", "--containers", &processes, "--min-containers", &processes]);
            command.arg(format!("--memory={}M", self.sweep.memory_mb));
            command.args(self.sweep.queue.iter().map(|queue| format!("--queue={queue}")));
            if stores {
                command.args(["--output", ".newt-dama-output", "--overwrite"]);
            }
        } else {
            command.args(["run", "dama", "--cores", &processes, "--job-dir"]).arg(run_dir.join("job"));
            if stores {
                command.arg("--output").arg(run_dir.join("output"));
            }
        }
        command.args(["--json", "--engine", &case.engine.to_string()]);
        command
    }

    fn mpirun(&self, mpi: &Mpi, case: &Case, run_dir: &Path) -> Command {
        let mut command = Command::new(&mpi.mpirun);
        command.args(["--oversubscribe", "-n", &case.processes.to_string()]);
        command.args(rustix::process::geteuid().is_root().then_some("--allow-run-as-root"));
        // All ranks are on this machine, and looking for other transports costs a quarter of a second.
        for (name, value) in
            [("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_oob_tcp_if_include", "lo"), ("OMPI_MCA_btl", "self,vader")]
        {
            command.env(name, env::var_os(name).unwrap_or_else(|| value.into()));
        }
        command.arg(&self.executable).args(["dama", "process", "mpi", "--library"]).arg(&mpi.library);
        command.arg("--directory").arg(run_dir);
        command
    }

    fn spark_submit(&self, spark: &Spark, case: &Case, run_dir: &Path) -> Command {
        let (mut command, processes) = (Command::new(spark.home.join("bin/spark-submit")), case.processes);
        command.env("SPARK_HOME", &spark.home).current_dir(run_dir);
        command.args(["--class", "OnSpark", "--conf", "spark.ui.enabled=false"]);
        command.args(["--conf", "spark.driver.maxResultSize=0"]);
        // The data is random, so compressing it would only cost time.
        command.args(["--conf", "spark.shuffle.compress=false"]);
        let memory_mb = self.sweep.memory_mb;
        if self.sweep.yarn {
            let (executors, memory) = (processes.to_string(), format!("{memory_mb}m"));
            command.args(["--master", "yarn", "--executor-cores", "1", "--num-executors", &executors]);
            command.args(["--executor-memory", &memory, "--driver-memory", &memory]);
            command.args(self.sweep.queue.iter().flat_map(|queue| ["--queue", queue]));
            // Spark follows the link, and would ship the file under its target's name.
            command.arg("--files").arg(format!("{}#{SHIPPED}", self.executable.display()));
        } else {
            command.args(["--master", &format!("local[{processes}]")]);
            command.args(["--conf", "spark.hadoop.fs.defaultFS=file:///"]);
            command.args(["--driver-memory", &format!("{}m", memory_mb * processes as u64)]);
            command.env("SPARK_LOCAL_IP", "127.0.0.1").env("SPARK_LOCAL_DIRS", run_dir);
        }
        command.arg(&spark.jar);
        command
    }

    fn java(&self, hadoop: &Hadoop, case: &Case, run_dir: &Path) -> Command {
        let mut settings = vec![
            // The default polling interval would add seconds to every job.
            "mapreduce.client.completion.pollinterval=50".to_owned(),
            // A long kernel reports no progress, which Hadoop would take for a hang.
            "mapreduce.task.timeout=0".into(),
            format!("mapreduce.local.map.tasks.maximum={}", case.processes),
            format!("mapreduce.local.reduce.tasks.maximum={}", case.processes),
            format!("hadoop.tmp.dir={}", run_dir.join("tmp").display()),
        ];
        if self.sweep.yarn {
            let memory_mb = self.sweep.memory_mb;
            settings.extend(["map", "reduce"].map(|task| format!("mapreduce.{task}.memory.mb={memory_mb}")));
            settings.extend(self.sweep.queue.iter().map(|queue| format!("mapreduce.job.queuename={queue}")));
        } else {
            settings.extend(["mapreduce.framework.name=local".into(), "fs.defaultFS=file:///".into()]);
        }
        settings.push(format!("mapreduce.jobtracker.staging.root.dir={}", run_dir.join("staging").display()));
        let mut classpath = OsString::new();
        classpath.extend(env::var_os("HADOOP_CONF_DIR").into_iter().flat_map(|dir| [dir, ":".into()]));
        classpath.push(&hadoop.classpath);
        let mut command = Command::new(&hadoop.java);
        command.current_dir(run_dir).arg("-classpath").arg(classpath);
        command.args(settings.iter().map(|setting| format!("-Ddama.{setting}"))).arg("OnHadoop");
        command
    }

    /// Adds the arguments that both Java engines take. They resolve their directory's name against the
    /// working directory, or against the home directory on HDFS.
    fn with_java_arguments(&self, mut command: Command, case: &Case, run_dir: &Path) -> Command {
        command.arg(case.processes.to_string()).arg(run_dir.file_name().unwrap_or_default());
        command.arg(&self.executable).args(["dama", "process", "drive"]);
        command
    }
}
