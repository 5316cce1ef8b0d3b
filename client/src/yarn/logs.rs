//! The `logs` command. It reads containers' logs from the NodeManagers, or from YARN's aggregated log
//! archives.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{IsTerminal, Write, stdout};
use std::time::{Duration, Instant};

use newt_jobdir::JobDir;
use newt_protocol::Event;
use newt_storage::{Bare, Location};
use newt_yarn::{ApplicationId, ApplicationReport, ContainerId, LogTail, read_log_archive};
use serde_json::json;

use super::Cluster;
use crate::error::{ClientError, Result};
use crate::print::print_object;
use crate::terminal::{Terminal, printable};

const FILES: [&str; 2] = ["stdout", "stderr"];
/// The largest tail of a log file that one request fetches.
const MAX_TAIL_BYTES: u64 = 128 << 20;
const FOLLOW_BYTES: u64 = 64 << 10;
const EXCERPT_BYTES: u64 = 2000;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long NodeManagers get to finish their archives.
const AGGREGATION_TIMEOUT: Duration = Duration::from_secs(30);

/// Each container's NodeManager, and whether the container is known to have run.
type Nodes = BTreeMap<ContainerId, (String, bool)>;
type File = (ContainerId, &'static str);

/// Prints each byte of each file once.
struct Printer<'a> {
    terminal: &'a Terminal,
    /// With `--json`, the text is collected here instead of being printed.
    collected: Option<BTreeMap<File, Vec<u8>>>,
    printed: BTreeMap<File, u64>,
    current: Option<File>,
}

impl Printer<'_> {
    fn take(&mut self, file: File, tail: &LogTail) -> Result<()> {
        let new = tail.length.saturating_sub(self.printed.insert(file, tail.length).unwrap_or(0)) as usize;
        if let Some(gap @ 1..) = new.checked_sub(tail.bytes.len()) {
            self.terminal.say(&format!("note: {gap} bytes of the {} of {} are left out", file.1, file.0));
        }
        let bytes = &tail.bytes[tail.bytes.len().saturating_sub(new)..];
        if let Some(collected) = &mut self.collected {
            collected.entry(file).or_default().extend(bytes);
        } else if !bytes.is_empty() {
            let mut out = stdout().lock();
            if let previous = self.current.replace(file)
                && previous != Some(file)
            {
                writeln!(out, "{}==> {} {} <==", if previous.is_some() { "\n" } else { "" }, file.0, file.1)?;
            }
            match out.is_terminal() {
                true => out.write_all(printable(&String::from_utf8_lossy(bytes)).as_bytes())?,
                false => out.write_all(bytes)?,
            }
            out.flush()?;
        }
        Ok(())
    }
}

impl Cluster {
    /// Prints an application's logs, or with `only` those of one container.
    pub fn logs(
        &self,
        id: ApplicationId,
        only: Option<&str>,
        follows: bool,
        json: bool,
        terminal: &Terminal,
    ) -> Result<()> {
        let mut printer = Printer {
            terminal,
            collected: json.then(BTreeMap::new),
            printed: BTreeMap::new(),
            current: None,
        };
        let missing = match self.print_logs(id, only, follows, &mut printer) {
            Err(ClientError::System(error)) if error.kind() == std::io::ErrorKind::BrokenPipe => {
                return Ok(());
            }
            missing => missing?,
        };
        let missing: Vec<_> = missing.iter().map(|(container, why)| format!("{container}: {why}")).collect();
        if printer.printed.is_empty() {
            let which = only.map(|name| format!(" with the number or id {name}")).unwrap_or_default();
            let why = missing.first().cloned().unwrap_or(format!("it has had no container{which}"));
            return Err(ClientError::Refused(format!("there are no logs of {id}: {why}")));
        }
        missing.iter().for_each(|why| terminal.say(&format!("note: these logs are partial, without {why}")));
        if let Some(collected) = printer.collected {
            let logs = collected.iter().map(|((container, file), bytes)| {
                json!({ "container": container.to_string(), "file": file, "text": String::from_utf8_lossy(bytes) })
            });
            print_object(&json!({ "logs": Vec::from_iter(logs), "missing": missing }));
        }
        Ok(())
    }

    /// Prints the logs, and returns the containers whose logs could not be read, each with the reason.
    fn print_logs(
        &self,
        id: ApplicationId,
        only: Option<&str>,
        follows: bool,
        printer: &mut Printer,
    ) -> Result<BTreeMap<ContainerId, String>> {
        let (mut report, directory) = self.find(id)?;
        let is_wanted = |it: &ContainerId| {
            only.is_none_or(|only| only == it.to_string() || only.parse() == Ok(it.number()))
        };
        let mut over_since = None;
        loop {
            let (nodes, mut missing) = (self.nodes(id, &directory), BTreeMap::new());
            // Unreachable nodes are remembered, so that each costs one timeout rather than one per file.
            let mut unreachable = BTreeMap::<&String, String>::new();
            for (container, (node, _)) in nodes.iter().filter(|(container, _)| is_wanted(container)) {
                for file in FILES.map(|name| (*container, name)) {
                    if let Some(why) = unreachable.get(node) {
                        missing.insert(file, why.clone());
                        continue;
                    }
                    match self.fetch(node, file, printer.printed.get(&file).copied()) {
                        Ok(Some(tail)) => printer.take(file, &tail)?,
                        Ok(None) => _ = missing.insert(file, "its node has deleted them".into()),
                        Err(error) => {
                            unreachable.extend(error.is_transient().then(|| (node, error.to_string())));
                            missing.insert(file, error.to_string());
                        }
                    }
                }
            }
            let is_over = report.as_ref().is_none_or(|report| report.state.is_over());
            if is_over && (!missing.is_empty() || report.is_none()) {
                let archived = self.archived(id, report.as_ref()).unwrap_or_else(|error| {
                    let reason = format!("YARN's archive is unreadable: {error}");
                    missing.values_mut().for_each(|why| why.clone_from(&reason));
                    BTreeMap::new()
                });
                for (file, tail) in archived.into_iter().filter(|(file, _)| is_wanted(&file.0)) {
                    missing.remove(&file);
                    printer.take(file, &tail)?;
                }
            }
            let is_archiving = is_over
                && !missing.is_empty()
                && report.as_ref().is_some_and(|report| {
                    ["NOT_START", "RUNNING"].contains(&&*report.log_aggregation_status)
                })
                && over_since.get_or_insert_with(Instant::now).elapsed() < AGGREGATION_TIMEOUT;
            if !is_archiving && (is_over || !follows) {
                missing.retain(|(container, _), _| nodes[container].1);
                return Ok(missing.into_iter().map(|((container, _), why)| (container, why)).collect());
            }
            std::thread::sleep(POLL_INTERVAL);
            match self.report(id) {
                Err(error) if error.is_transient() => {}
                newer => report = newer?,
            }
        }
    }

    /// Fetches a tail of the file that covers what was added since the file had `known` bytes.
    fn fetch(
        &self,
        node: &str,
        (container, name): File,
        known: Option<u64>,
    ) -> newt_yarn::Result<Option<LogTail>> {
        let tail = |bytes| self.runtime.block_on(self.rest.log_tail(node, container, name, bytes));
        let Some(known) = known else { return tail(MAX_TAIL_BYTES) };
        match tail(FOLLOW_BYTES)? {
            Some(short) if short.length > known + FOLLOW_BYTES => {
                tail(MAX_TAIL_BYTES.min(2 * (short.length - known)))
            }
            enough => Ok(enough),
        }
    }

    fn nodes(&self, id: ApplicationId, directory: &JobDir) -> Nodes {
        // The event log is unreadable if the job is another user's. YARN still lists the coordinators then.
        let events = directory.events().unwrap_or_default();
        let started = events.iter().filter_map(|logged| match &logged.event {
            Event::ContainerStarted { container, .. } => Some(container),
            _ => None,
        });
        let started: BTreeSet<_> = started.collect();
        let logged = events.iter().filter_map(|logged| match &logged.event {
            Event::ContainerGranted { container, node, .. } => {
                Some((container.parse().ok()?, (node.clone(), started.contains(container))))
            }
            _ => None,
        });
        let attempts = self.runtime.block_on(self.rest.attempts(id)).unwrap_or_default().into_iter();
        let masters = attempts.map(|it| {
            (it.container, (format!("{}://{}", self.settings.web_scheme(), it.node_http_address), true))
        });
        logged.chain(masters).filter(|(container, _)| container.application() == id).collect()
    }

    /// The directory in which YARN aggregates the logs of ended applications, if log aggregation is on.
    pub(super) fn log_archives(&self) -> Option<Location> {
        let root = self.settings.get_trimmed("yarn.nodemanager.remote-app-log-dir");
        let root = root.filter(|_| self.settings.has_value("yarn.log-aggregation-enable", "true"))?;
        self.environment.storage.resolve(root, Bare::DefaultFs).ok()
    }

    fn archived(
        &self,
        id: ApplicationId,
        report: Option<&ApplicationReport>,
    ) -> Result<BTreeMap<File, LogTail>> {
        let (storage, mut files) = (&self.environment.storage, BTreeMap::new());
        let Some(root) = self.log_archives() else { return Ok(files) };
        let owner = report.map_or(&self.environment.user, |report| &report.user);
        let suffix =
            self.settings.get_trimmed("yarn.nodemanager.remote-app-log-dir-suffix").unwrap_or_default();
        for folder in [format!("bucket-{suffix}-tfile/{:04}", id.number() % 10_000), suffix.into()] {
            let archives = match storage.list(&root.join(format!("{owner}/{folder}/{id}"))) {
                Err(error) if error.is_not_found() => continue,
                archives => archives?,
            };
            for archive in archives.iter().filter(|entry| !entry.location.name().ends_with(".tmp")) {
                for log in read_log_archive(&storage.read(&archive.location)?)? {
                    let Some(name) = FILES.into_iter().find(|name| *name == log.name) else { continue };
                    let tail = LogTail { length: log.bytes.len() as u64, bytes: log.bytes };
                    files.insert((log.container, name), tail);
                }
            }
        }
        Ok(files)
    }

    /// The end of the standard error of the first container that `error` names, unless YARN has already
    /// quoted it.
    pub(super) fn stderr_excerpt(
        &self,
        error: &str,
        id: ApplicationId,
        directory: &JobDir,
    ) -> Option<String> {
        let words = error.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let container = words.filter_map(|word| word.parse::<ContainerId>().ok()).next();
        let container = container.filter(|_| !error.contains("bytes of stderr"))?;
        let (node, _) = self.nodes(id, directory).remove(&container)?;
        let request = self.rest.log_tail(&node, container, "stderr", EXCERPT_BYTES);
        let tail = self.runtime.block_on(request).ok()??;
        let text = String::from_utf8_lossy(tail.bytes.trim_ascii());
        (!text.is_empty()).then(|| format!("\nthe end of the stderr of {container}:\n{text}"))
    }
}
