//! Runs a command with a time limit, and kills all of its processes at the limit or on an interrupt.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Context;
use newt::Result;
use rustix::process::{Pid, Signal, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long an engine gets after SIGTERM to kill its jobs on the cluster, before it gets SIGKILL.
const KILL_GRACE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Exit {
    Succeeded(Duration),
    Failed,
    TimeLimit,
    Interrupted,
}

pub(super) struct CommandOutput {
    pub exit: Exit,
    pub stdout: String,
    pub stderr: String,
}

pub(super) struct Supervisor {
    limit: Duration,
    interrupted: Arc<AtomicBool>,
}

impl Supervisor {
    /// Installs signal handlers, so that Ctrl-C ends the running command rather than this process.
    pub fn new(limit: Duration) -> Result<Supervisor> {
        let interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, interrupted.clone())?;
        }
        Ok(Supervisor { limit, interrupted })
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    pub fn run(&self, mut command: Command, directory: &Path) -> Result<CommandOutput> {
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| directory.join(name));
        command.stdin(Stdio::null()).process_group(0);
        command.stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        let started = Instant::now();
        let mut child = command.spawn().with_context(|| command.get_program().display().to_string())?;
        let (group, (sender, exits)) = (Pid::from_child(&child), mpsc::channel());
        std::thread::spawn(move || sender.send((child.wait(), started.elapsed())));
        let exit = loop {
            match exits.recv_timeout(POLL_INTERVAL) {
                Ok((Ok(status), time)) if status.success() => break Exit::Succeeded(time),
                Ok(_) => break Exit::Failed,
                Err(_) if self.is_interrupted() => break Exit::Interrupted,
                Err(_) if started.elapsed() > self.limit => break Exit::TimeLimit,
                Err(_) => {}
            }
        };
        if matches!(exit, Exit::Interrupted | Exit::TimeLimit) {
            // Sending a signal fails only if the process group has already ended.
            let _ = kill_process_group(group, Signal::TERM);
            let _ = exits.recv_timeout(KILL_GRACE);
            let _ = kill_process_group(group, Signal::KILL);
        }
        let text = |file| fs::read(file).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(CommandOutput { exit, stdout: text(stdout)?, stderr: text(stderr)? })
    }
}
