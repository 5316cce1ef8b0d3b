//! Prints the result of a command. Results go to standard output, and everything else to standard error.

use std::io::{self, ErrorKind, Write, stderr, stdout};
use std::sync::OnceLock;

use bytesize::ByteSize;
use newt_appmaster::figure_text;
use newt_protocol::{Status, Stored, Summary};
use serde_json::Value;

use crate::terminal::{Terminal, counted, printable};
use crate::yarn::ListedJob;

/// The first error in writing to standard output. It is reported at the end, so that the command finishes its
/// work.
static FAILURE: OnceLock<io::Error> = OnceLock::new();

/// Writes to standard output. A closed pipe, as after `| head`, is not an error.
pub(crate) fn print(text: &str) {
    let written = stdout().write_all(text.as_bytes()).and_then(|()| stdout().flush());
    if let Some(error) = written.err().filter(|error| error.kind() != ErrorKind::BrokenPipe) {
        let _ = FAILURE.set(error);
    }
}

/// The error, if some text could not be written to standard output.
pub(crate) fn failure() -> Option<&'static io::Error> {
    FAILURE.get()
}

pub(crate) fn print_error(message: &str) {
    let _ = writeln!(stderr(), "error: {}", printable(message));
}

pub(crate) fn print_object(object: &Value) {
    print(&format!("{object:#}\n"));
}

pub(crate) fn print_json(summary: &Summary) {
    print(&String::from_utf8_lossy(&summary.to_json()));
}

/// Prints the result of `run`, `submit`, `resume` or `wait`.
pub(crate) fn print_outcome(summary: &Summary, json: bool, terminal: &mut Terminal) {
    terminal.clear_progress();
    if json {
        print_json(summary);
    } else if summary.status.is_over() {
        let counters =
            summary.counters.iter().map(|(name, count)| vec![format!("counter {name}"), count.to_string()]);
        print(&table(result_rows(summary).into_iter().chain(counters).collect()));
    } else {
        print(&format!("{}\n", summary.application_id.as_deref().unwrap_or_default()));
    }
    if summary.status == Status::Succeeded {
        let mut parts = vec![match &summary.tasks {
            Some(tasks) => counted(tasks.inherited + tasks.finished, "task"),
            None => counted(summary.supersteps.unwrap_or(0), "superstep"),
        }];
        let nonzero = |count: Option<u64>| count.filter(|&count| count > 0);
        parts.extend(nonzero(summary.checkpoints).map(|count| counted(count, "checkpoint")));
        parts.extend(nonzero(summary.recoveries).map(|it| format!("recovered {}", counted(it, "time"))));
        let seconds = summary.seconds.total.unwrap_or(0.0);
        terminal.say(&format!("succeeded in {seconds:.2} s: {}", parts.join(", ")));
    }
    summary.error.as_deref().inspect(|error| print_error(error));
    print_advice(terminal);
}

pub(crate) fn print_advice(terminal: &mut Terminal) {
    if let Some(advice) = terminal.advice.take() {
        let _ = writeln!(stderr(), "{}", printable(&advice));
    }
}

/// Prints the result of `status` or `kill`.
pub(crate) fn print_status(summary: &Summary, json: bool) {
    if json {
        return print_json(summary);
    }
    let progress = summary.progress.as_ref().map(|progress| {
        let figure = progress.value.map(|value| format!(", {} {}", progress.figure, figure_text(value)));
        format!("{:.0}%{}", 100.0 * progress.done, figure.unwrap_or_default())
    });
    let number = |count: Option<u64>| count.map(|count| count.to_string());
    let fields = [
        ("application", summary.application_id.clone()),
        ("program", summary.program.clone()),
        ("status", Some(summary.status.to_string())),
        ("error", summary.error.clone()),
        ("warning", summary.warning.clone()),
        ("progress", progress),
        ("ranks", number(summary.ranks.map(u64::from))),
        ("containers", number(summary.containers.map(u64::from))),
        ("supersteps", number(summary.supersteps)),
        (
            "tasks",
            summary.tasks.as_ref().map(|it| format!("{}: {} of {}", it.stage, it.stage_done, it.stage_tasks)),
        ),
        ("checkpoints", number(summary.checkpoints)),
        ("recoveries", number(summary.recoveries)),
        ("seconds", summary.seconds.total.map(|seconds| format!("{seconds:.1}"))),
        ("job directory", summary.job_dir.clone()),
    ];
    let rows = fields.into_iter().filter_map(|(name, value)| Some(vec![name.into(), value?]));
    let peaks = summary.peak_memory.iter().map(|(name, &bytes)| format!("{} in {name}", ByteSize(bytes)));
    let rows = rows.chain(peaks.map(|peak| vec!["peak memory".into(), peak]));
    print(&table(rows.chain(result_rows(summary)).collect()));
}

pub(crate) fn print_list(jobs: &[ListedJob], json: bool) {
    if json {
        return print_object(&serde_json::json!({ "jobs": jobs }));
    }
    let header =
        ["APPLICATION", "STATUS", "PROGRESS", "STARTED", "USER", "QUEUE", "NAME"].map(String::from).to_vec();
    let rows = jobs.iter().map(|job| {
        let ListedJob { application_id, status, progress, started, user, queue, name } = job.clone();
        let (progress, name) = (format!("{:.0}%", 100.0 * progress), name.replace('\n', " "));
        vec![application_id, status.to_string(), progress, started, user, queue, name]
    });
    print(&table([header].into_iter().chain(rows).collect()));
}

fn result_rows(summary: &Summary) -> Vec<Vec<String>> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    match &summary.result {
        Some(Value::Object(fields)) => {
            fields.iter().map(|(name, value)| vec![name.clone(), text(value)]).collect()
        }
        other => other.iter().map(|value| vec![text(value)]).collect(),
    }
}

/// Formats rows as a table, padding every column except the last.
pub(crate) fn table(rows: Vec<Vec<String>>) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.split_last()?.1.get(column)).map(|cell| cell.chars().count()).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let padded = widths.iter().chain(std::iter::repeat(&0));
        let cells = row.iter().zip(padded).map(|(cell, &width)| format!("{cell:width$}"));
        printable(cells.collect::<Vec<_>>().join("  ").trim_end()) + "\n"
    };
    rows.iter().map(line).collect()
}
