//! The file `runs.jsonl`, which records a sweep's runs so that an interrupted sweep can continue.
//!
//! The first line has the format's version and the settings that all runs share. Each further line is a run.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use newt::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::runs::Run;

const FORMAT: u32 = 1;
const FILE: &str = "runs.jsonl";

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    setup: Value,
}

pub(super) struct Journal {
    /// The file stays locked, so that two sweeps cannot share a directory.
    file: File,
    pub runs: Vec<Run>,
}

impl Journal {
    /// Opens or creates the journal in `directory`. With `overwrite`, its earlier runs are discarded.
    pub fn open(directory: &Path, setup: Value, overwrite: bool) -> Result<Journal> {
        let path = directory.join(FILE);
        let opened = fs::create_dir_all(directory)
            .and_then(|()| File::options().read(true).append(true).create(true).open(&path));
        let mut journal =
            Journal { file: opened.with_context(|| path.display().to_string())?, runs: Vec::new() };
        journal.file.try_lock().map_err(|_| anyhow!("another sweep is using {}", directory.display()))?;
        journal.load(setup, overwrite).with_context(|| path.display().to_string())?;
        Ok(journal)
    }

    fn load(&mut self, setup: Value, overwrite: bool) -> Result<()> {
        let mut text = String::new();
        if !overwrite {
            self.file.read_to_string(&mut text)?;
        }
        // A last line without a newline was cut off while it was being written, and is dropped.
        let whole = &text[..text.rfind('\n').map_or(0, |end| end + 1)];
        let mut lines = whole.lines();
        if let Some(line) = lines.next() {
            let header: Header = serde_json::from_str(line).context("line 1: expected a sweep's header")?;
            ensure!(header.format <= FORMAT, "it has format {}, which needs a newer NEWT", header.format);
            ensure!(
                header.setup == setup,
                "it is of another model or place; choose another --output, or give --overwrite"
            );
        }
        for (number, line) in (2..).zip(lines) {
            self.keep(serde_json::from_str(line).with_context(|| format!("line {number}: expected a run"))?);
        }
        self.file.set_len(whole.len() as u64)?;
        if whole.is_empty() { self.append(&Header { format: FORMAT, setup }) } else { Ok(()) }
    }

    pub fn record(&mut self, run: Run) -> Result<()> {
        self.append(&run).context(FILE)?;
        self.keep(run);
        Ok(())
    }

    /// Adds a run, which replaces any earlier result for the same case and repeat.
    fn keep(&mut self, run: Run) {
        self.runs.retain(|earlier| (earlier.case, earlier.repeat) != (run.case, run.repeat));
        self.runs.push(run);
    }

    fn append(&mut self, line: &impl Serialize) -> Result<()> {
        self.file.write_all(&[serde_json::to_vec(line)?, b"\n".into()].concat())?;
        Ok(self.file.sync_data()?)
    }
}
