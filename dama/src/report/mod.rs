//! The report of a sweep, which is printed as text or JSON, and written to CSV and HTML files.

mod analysis;
mod chart;
mod page;
mod recommendation;

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use self::analysis::Row;
pub(crate) use self::analysis::figure;
use self::recommendation::Recommendation;
use crate::class::Class;
use crate::model::Source;
use crate::runs::{Case, EngineName, Run, Skipped};

pub(crate) const PAGE: &str = "report.html";
const TABLE: &str = "results.csv";
const COLUMNS: [&str; 9] = [
    "Scale",
    "Engine",
    "Processes",
    "Seconds",
    "Range",
    "Speed-up",
    "Efficiency",
    "Time / MPI's",
    "Survives failures",
];

#[derive(Serialize)]
pub(crate) struct Report {
    #[serde(skip)]
    source: Source,
    model: String,
    set: Vec<String>,
    /// Why the comparison failed: the checksums differ, a run failed, or no run finished.
    pub error: Option<String>,
    #[serde(flatten)]
    class: Class,
    recommendation: Option<Recommendation>,
    results: Vec<Row>,
    runs: Vec<Run>,
    skipped: Vec<Skipped>,
    notes: BTreeSet<String>,
    output: PathBuf,
}

impl Report {
    pub fn new(
        source: Source,
        set: Vec<String>,
        yarn: bool,
        class: Class,
        runs: Vec<Run>,
        skipped: Vec<Skipped>,
        output: PathBuf,
    ) -> Report {
        let (results, disagreement) = (analysis::rows(&runs), analysis::disagreement(&runs));
        let recommendation = recommendation::recommend(&results).filter(|_| disagreement.is_none());
        let failures = runs.iter().filter(|run| run.error.is_some() && run.stopped_after.is_none()).count();
        let error = disagreement
            .or_else(|| (failures > 0).then(|| format!("{failures} of {} runs failed", runs.len())))
            .or_else(|| results.is_empty().then(|| "no run finished".into()));
        let skips = skipped.iter().map(|it| format!("{} was skipped: {}", it.engine, it.reason));
        let notes = runs.iter().flat_map(|run| notes_on(run, yarn)).chain(skips).collect();
        let model = source.name.clone();
        Report { source, model, set, error, class, recommendation, results, runs, skipped, notes, output }
    }

    /// The objects that the model prints, at its largest scale.
    fn printed(&self) -> &[String] {
        let finished = self.runs.iter().filter(|run| run.checksum.is_some());
        finished.max_by(|a, b| a.case.scale.total_cmp(&b.case.scale)).map_or(&[], |run| &run.printed)
    }
}

fn notes_on(run: &Run, yarn: bool) -> Vec<String> {
    let (Case { engine, processes, scale }, mut notes) = (run.case, run.notes.clone());
    notes.extend(run.error.iter().map(|error| format!("{engine} on {processes} at scale {scale}: {error}")));
    if matches!(engine, EngineName::Spark | EngineName::Hadoop) {
        notes.push(format!("{engine} runs the native kernels in a child process of each task, and its time includes piping the slices there"));
    }
    if yarn && !engine.runs_on_yarn() {
        notes.push(format!("{engine} ran on this machine, not on the cluster"));
    }
    notes
}

fn cells(row: &Row) -> [String; 9] {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    [
        row.scale.to_string(),
        row.engine.to_string(),
        row.processes.to_string(),
        figure(row.seconds),
        or_dash((row.runs > 1).then(|| format!("{}-{}", figure(row.min_seconds), figure(row.max_seconds)))),
        or_dash(row.speedup.map(figure)),
        or_dash(row.efficiency.map(|share| format!("{:.0}%", 100.0 * share))),
        or_dash(row.ratio_to_mpi.map(figure)),
        if row.survives_failures { "yes" } else { "no" }.into(),
    ]
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let table: Vec<_> =
            [COLUMNS.map(String::from)].into_iter().chain(self.results.iter().map(cells)).collect();
        let width = |column: usize| table.iter().map(|row| row[column].len()).max().unwrap_or(0);
        for row in &table {
            let padded = row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column)));
            writeln!(f, "{}", Vec::from_iter(padded).join("  ").trim_end())?;
        }
        writeln!(f)?;
        self.printed().iter().try_for_each(|object| writeln!(f, "Result: {object}"))?;
        self.notes.iter().try_for_each(|note| writeln!(f, "Note: {note}"))?;
        writeln!(f, "{}", self.class)?;
        if let Some(Recommendation { engine, reason, .. }) = &self.recommendation {
            writeln!(f, "Use {engine}. {reason}")?;
        }
        write!(f, "Report: {}\nCSV: {}", self.output.join(PAGE).display(), self.output.join(TABLE).display())
    }
}

#[cfg(test)]
mod tests;
