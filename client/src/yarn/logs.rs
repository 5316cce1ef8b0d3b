//! Containers' logs: from their NodeManagers while those have them, and then from YARN's archives.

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
/// What one request for a file may bring.
const MOST_BYTES: u64 = 128 << 20;
const FOLLOW_BYTES: u64 = 64 << 10;
const EXCERPT_BYTES: u64 = 2000;
const PAUSE: Duration = Duration::from_secs(1);
/// How long NodeManagers get to finish their archives.
const ARCHIVE_PATIENCE: Duration = Duration::from_secs(30);

/// Each container's NodeManager, and whether the container is known to have run.
type Nodes = BTreeMap<ContainerId, (String, bool)>;
type File = (ContainerId, &'static str);

/// Prints each byte of each file once.
struct Printer<'a> {
    terminal: &'a Terminal,
    /// With `--json`, the text so far.
    kept: Option<BTreeMap<File, Vec<u8>>>,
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
        if let Some(kept) = &mut self.kept {
            kept.entry(file).or_default().extend(bytes);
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
    /// `logs`.
    pub fn logs(
        &self,
        id: ApplicationId,
        only: Option<&str>,
        follows: bool,
        json: bool,
        terminal: &Terminal,
    ) -> Result<()> {
        let mut printer =
            Printer { terminal, kept: json.then(BTreeMap::new), printed: BTreeMap::new(), current: None };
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
        if let Some(kept) = printer.kept {
            let logs = kept.iter().map(|((container, file), bytes)| {
                json!({ "container": container.to_string(), "file": file, "text": String::from_utf8_lossy(bytes) })
            });
            print_object(&json!({ "logs": Vec::from_iter(logs), "missing": missing }));
        }
        Ok(())
    }

    /// Gives the containers whose logs could not be had, and why.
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
            // A dead node costs its timeout once, and not for each file.
            let mut silent = BTreeMap::<&String, String>::new();
            for (container, (node, _)) in nodes.iter().filter(|(container, _)| is_wanted(container)) {
                for file in FILES.map(|name| (*container, name)) {
                    if let Some(why) = silent.get(node) {
                        missing.insert(file, why.clone());
                        continue;
                    }
                    match self.fetch(node, file, printer.printed.get(&file).copied()) {
                        Ok(Some(tail)) => printer.take(file, &tail)?,
                        Ok(None) => _ = missing.insert(file, "its node has deleted them".into()),
                        Err(error) => {
                            silent.extend(error.is_transient().then(|| (node, error.to_string())));
                            missing.insert(file, error.to_string());
                        }
                    }
                }
            }
            let is_over = report.as_ref().is_none_or(|report| report.state.is_over());
            if is_over && (!missing.is_empty() || report.is_none()) {
                let archived = self.archived(id, report.as_ref()).unwrap_or_else(|error| {
                    missing
                        .values_mut()
                        .for_each(|why| *why = format!("YARN's archive is unreadable: {error}"));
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
                && over_since.get_or_insert_with(Instant::now).elapsed() < ARCHIVE_PATIENCE;
            if !is_archiving && (is_over || !follows) {
                missing.retain(|(container, _), _| nodes[container].1);
                return Ok(missing.into_iter().map(|((container, _), why)| (container, why)).collect());
            }
            std::thread::sleep(PAUSE);
            match self.report(id) {
                Err(error) if error.is_transient() => {}
                newer => report = newer?,
            }
        }
    }

    /// At least what has been added since the file had `known` bytes.
    fn fetch(
        &self,
        node: &str,
        (container, name): File,
        known: Option<u64>,
    ) -> newt_yarn::Result<Option<LogTail>> {
        let tail = |bytes| self.runtime.block_on(self.rest.log_tail(node, container, name, bytes));
        let Some(known) = known else { return tail(MOST_BYTES) };
        match tail(FOLLOW_BYTES)? {
            Some(short) if short.length > known + FOLLOW_BYTES => {
                tail(MOST_BYTES.min(2 * (short.length - known)))
            }
            enough => Ok(enough),
        }
    }

    fn nodes(&self, id: ApplicationId, directory: &JobDir) -> Nodes {
        // Another user's event log is closed.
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

    /// Where YARN gathers the logs of ended applications, if it does.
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
                    let file =
                        FILES.into_iter().find(|name| *name == log.name).map(|name| (log.container, name));
                    files.extend(
                        file.map(|file| (file, LogTail { length: log.bytes.len() as u64, bytes: log.bytes })),
                    );
                }
            }
        }
        Ok(files)
    }

    /// The end of the standard error of the first container that an error names, unless YARN has quoted that.
    pub(super) fn stderr_behind(&self, error: &str, id: ApplicationId, directory: &JobDir) -> Option<String> {
        let words = error.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let container: ContainerId = words
            .filter_map(|word| word.parse().ok())
            .next()
            .filter(|_| !error.contains("bytes of stderr"))?;
        let (node, _) = self.nodes(id, directory).remove(&container)?;
        let tail = self
            .runtime
            .block_on(self.rest.log_tail(&node, container, "stderr", EXCERPT_BYTES))
            .ok()
            .flatten()?;
        let text = String::from_utf8_lossy(tail.bytes.trim_ascii());
        (!text.is_empty()).then(|| format!("\nthe end of the stderr of {container}:\n{text}"))
    }
}
