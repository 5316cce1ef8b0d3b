//! Parses what a command writes to standard error: counters, a status, and lines for the log.

use std::collections::{BTreeMap, VecDeque};
use std::io::Write;

use newt::mapreduce::Task;
use newt::{Result, ensure};

const MAX_LINE_BYTES: usize = 1000;
const MAX_KEPT_LINES: usize = 20;
/// The limit keeps a command from filling the disk that holds the container's log.
const MAX_LOGGED_BYTES: usize = 64 << 10;
const MAX_COUNTERS: usize = 1000;

#[derive(Default)]
pub struct Stderr<'a> {
    /// The task's name, which starts each line in the log.
    task: &'a str,
    prefix: &'a str,
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    last_lines: VecDeque<String>,
    status: Option<String>,
    counters: BTreeMap<String, i64>,
    logged: usize,
}

impl<'a> Stderr<'a> {
    pub fn new(task: &'a str, prefix: &'a str) -> Self {
        Stderr { task, prefix, ..Self::default() }
    }

    pub fn take(&mut self, bytes: &[u8]) -> Result<()> {
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            self.line.extend(piece.iter().take(MAX_LINE_BYTES - self.line.len()));
            if matches!(piece.last(), Some(b'\n' | b'\r')) {
                self.end_line()?;
            }
        }
        Ok(())
    }

    pub fn end_line(&mut self) -> Result<()> {
        let line = String::from_utf8_lossy(&self.line).trim_end().to_owned();
        self.line.clear();
        let report = line.strip_prefix(self.prefix).unwrap_or_default();
        if let Some((name, amount)) = report.strip_prefix("counter:").and_then(counter) {
            let total = self.counters.entry(name).or_default();
            *total = total.saturating_add(amount);
            ensure!(self.counters.len() <= MAX_COUNTERS, "it reports more than {MAX_COUNTERS} counters");
        } else if let Some(status) = report.strip_prefix("status:") {
            self.log(&format!("status: {}", status.trim()));
            self.status = Some(status.trim().into());
        } else if !line.is_empty() {
            self.log(&line);
            if self.last_lines.len() == MAX_KEPT_LINES {
                self.last_lines.pop_front();
            }
            self.last_lines.push_back(line);
        }
        Ok(())
    }

    fn log(&mut self, line: &str) {
        if self.logged < MAX_LOGGED_BYTES {
            self.logged += self.task.len() + line.len();
            let more = if self.logged < MAX_LOGGED_BYTES { "" } else { " (further lines are left out)" };
            let _ =
                std::io::stderr().write_all(format!("{}: {}{more}\n", self.task, printable(line)).as_bytes());
        }
    }

    pub fn add_counters_to(&self, task: &mut Task) {
        for (name, &total) in &self.counters {
            if total < 0 {
                task.notice(format!("a command left the counter {name} below zero, which counts as zero"));
            }
            task.count(name, total.max(0) as u64);
        }
    }

    /// The last status and the last lines, to append to the message of a failure.
    pub fn failure_details(&self) -> String {
        let status = self.status.iter().map(|status| format!("\nIts last status: {}", printable(status)));
        let heading = self.last_lines.front().map(|_| "\nThe end of its standard error:".into());
        let lines = self.last_lines.iter().map(|line| format!("\n  {}", printable(line)));
        status.chain(heading).chain(lines).collect()
    }
}

/// Parses `GROUP,NAME,AMOUNT`.
fn counter(text: &str) -> Option<(String, i64)> {
    let (group, rest) = text.trim().split_once(',')?;
    let (name, amount) = rest.split_once(',')?;
    Some((printable(&format!("{group}.{name}")), amount.trim().parse().ok()?))
}

/// Replaces control characters, so that a command's output cannot control the user's terminal.
fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\t', "\u{fffd}")
}
