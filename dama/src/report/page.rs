//! Writes the report's files: the table as CSV, and a self-contained HTML page with charts.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;

use anyhow::Context;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use newt::Result;

use super::analysis::Row;
use super::chart::{Point, chart};
use super::{COLUMNS, PAGE, Report, TABLE, cells};
use crate::runs::EngineName;

impl Report {
    /// Each file appears atomically, and the page last, since its presence marks the sweep as finished.
    pub fn write_files(&self) -> Result<()> {
        let mut table = csv::Writer::from_writer(Vec::new());
        self.results.iter().try_for_each(|row| table.serialize(row))?;
        for (name, bytes) in [(TABLE, table.into_inner()?), (PAGE, self.page().into_string().into_bytes())] {
            let path = self.output.join(name);
            let mut staged = tempfile::Builder::new().make_in(&self.output, |path| File::create_new(path))?;
            let written = staged.write_all(&bytes).and_then(|()| Ok(staged.persist(&path)?));
            written.with_context(|| path.display().to_string())?;
        }
        Ok(())
    }

    fn page(&self) -> Markup {
        let engines: BTreeSet<_> = self.results.iter().map(|row| row.engine).collect();
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "DAMA: " (self.model) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    h1 { "DAMA: " (self.model) }
                    @if let Some(error) = &self.error { p.error { (error) } }
                    @if let Some(it) = &self.recommendation { p { strong { "Use " (it.engine) ". " } (it.reason) } }
                    p { (self.class) }
                    p { @for engine in &engines { span class=(engine) { "● " (engine) } " " } }
                    section { (self.charts()) }
                    table {
                        tr { @for title in COLUMNS { th { (title) } } }
                        @for row in &self.results { tr { @for cell in cells(row) { td { (cell) } } } }
                    }
                    p { small { "Seconds are the median time of the whole command, with start-up. Both axes of a plot are logarithmic." } }
                    h2 { "After a failure" }
                    ul { @for engine in &engines { li { (engine) " " (engine.recovery().unwrap_or("loses the whole run")) "." } } }
                    @if !self.notes.is_empty() {
                        h2 { "Notes" }
                        ul { @for note in &self.notes { li { (note) } } }
                    }
                    h2 { "Model" }
                    @for pair in &self.set { p { code { "--set " (pair) } } }
                    pre { (self.source.text) }
                }
            }
        }
    }

    fn charts(&self) -> Markup {
        let mut scales: Vec<_> = self.results.iter().map(|row| row.scale).collect();
        scales.dedup();
        let most = self.results.iter().map(|row| row.processes).max().unwrap_or(1);
        let points = |point: &dyn Fn(&Row) -> Option<(f64, f64)>| -> Vec<_> {
            self.results
                .iter()
                .filter_map(|row| point(row).map(|(x, y)| Point { engine: row.engine, x, y }))
                .collect()
        };
        let by_processes = |scale, value: fn(&Row) -> Option<f64>| {
            points(&|row| Some((row.processes as f64, value(row).filter(|_| row.scale == scale)?)))
        };
        let by_scale = points(&|row| {
            (row.processes == most || row.engine == EngineName::Sequential)
                .then_some((row.scale, row.seconds))
        });
        html! {
            @for &scale in &scales {
                (chart(&format!("Seconds at scale {scale}"), "processes", &by_processes(scale, |row| Some(row.seconds))))
                (chart(&format!("Speed-up over sequential at scale {scale}"), "processes", &by_processes(scale, |row| row.speedup)))
            }
            @if scales.len() > 1 { (chart(&format!("Seconds by scale, on {most}"), "scale", &by_scale)) }
        }
    }
}
