//! A rank's process, as its worker sees it.

use std::io::{self, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use newt_net::wire;
use newt_protocol::{Report, WorkerCommand};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::forward::Forwarder;
use super::relay::Relay;
use super::start::{Setup, VERSION};
use crate::threads::spawn_helper;

/// What a worker learns of a rank's process.
pub(super) enum ChildEvent {
    Report(Box<Report>),
    /// The process is about to report the end of its rank, and its output is being relayed, which can take any time.
    Ending,
    /// The process has exited with this status, although its worker had not ended it.
    Exited(i32),
    /// This signal has ended the process, and it did not come from its worker.
    Signalled(i32),
}

/// A process in a group of its own. Dropping this ends the group, and relays the last output.
pub(super) struct Child {
    process: std::process::Child,
    commands: Sender<Vec<u8>>,
    is_killed: Arc<AtomicBool>,
    output: Output,
    waiter: Option<JoinHandle<()>>,
}

#[derive(Clone)]
struct Output {
    relays: [Arc<Relay>; 2],
    forwarder: Option<Arc<Forwarder>>,
}

impl Output {
    fn drain(&self) {
        self.relays.iter().for_each(|relay| relay.drain());
        self.forwarder.iter().for_each(|forwarder| forwarder.finish());
    }
}

impl Child {
    /// Starts `command`, whose standard input is its connection to the worker. `on_event` is called on other threads.
    pub fn start(
        mut command: Command,
        setup: &Setup,
        forwarder: Option<Arc<Forwarder>>,
        on_event: impl Fn(ChildEvent) + Clone + Send + 'static,
    ) -> io::Result<Child> {
        let (mut control, theirs) = UnixStream::pair()?;
        let (stdout_relay, stdout) = Relay::start(false, forwarder.clone())?;
        let (stderr_relay, stderr) = Relay::start(true, forwarder.clone())?;
        let (commands, unsent) = mpsc::channel();
        let _ = commands.send(format!("{VERSION}\n{}\n", serde_json::to_string(setup)?).into_bytes());
        let process =
            command.stdin(OwnedFd::from(theirs)).stdout(stdout).stderr(stderr).process_group(0).spawn()?;
        let output = Output { relays: [stdout_relay, stderr_relay], forwarder };
        let mut child = Child { process, commands, is_killed: Arc::default(), output, waiter: None };

        let (mut reports, output, on_report) =
            (BufReader::new(control.try_clone()?), child.output.clone(), on_event.clone());
        spawn_helper("reports", move || {
            while let Ok(report) = wire::read(&mut reports) {
                if matches!(report, Report::Finished { .. } | Report::Failed(..)) {
                    on_report(ChildEvent::Ending);
                    output.drain();
                }
                on_report(ChildEvent::Report(Box::new(report)));
            }
        })?;
        // A process that is starting or frozen does not read, and the worker must not wait for it.
        spawn_helper("commands", move || _ = unsent.iter().try_for_each(|bytes| control.write_all(&bytes)))?;
        let (pid, is_killed, output) =
            (Pid::from_child(&child.process), child.is_killed.clone(), child.output.clone());
        child.waiter = Some(spawn_helper("child", move || {
            // The process stays unreaped, so that no other gets its group's number before `kill` has used it.
            let status =
                retry_on_intr(|| waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
            let Ok(Some(status)) = status else { return };
            let signal = status.terminating_signal();
            if signal != Some(Signal::KILL.as_raw()) || !is_killed.load(Ordering::SeqCst) {
                let _ = kill_process_group(pid, Signal::KILL);
                output.drain();
                on_event(
                    signal
                        .map_or(ChildEvent::Exited(status.exit_status().unwrap_or(0)), ChildEvent::Signalled),
                );
            }
        })?);
        Ok(child)
    }

    /// Sends a command without waiting. If that fails, the process has ended, and an event says so.
    pub fn send(&self, command: &WorkerCommand) {
        let _ = self.commands.send(wire::encode(command));
    }

    pub fn kill(&self) {
        self.is_killed.store(true, Ordering::SeqCst);
        let _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
        self.waiter.take().map(JoinHandle::join);
        let _ = self.process.wait();
        self.output.drain();
    }
}
