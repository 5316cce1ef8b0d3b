//! `sort`: a sample sort. A sample gives each reducer a range of lines, and the shuffle sorts each range.

mod splitters;

use std::io::Write;

use newt::mapreduce::{Batch, Jobs, Pairs, Text};
use newt::{InputPath, Result};
use serde::{Deserialize, Serialize};

use self::splitters::Splitters;

/// Sort lines by their bytes
///
/// The parts of the output, joined in order, hold every line in ascending order.
#[derive(clap::Args, Clone, Debug, Serialize, Deserialize)]
pub struct Sort {
    /// A text file, a directory or a glob
    #[arg(long, value_name = "FILE")]
    input: InputPath,
}

impl Batch for Sort {
    fn needs_output(&self) -> Option<&str> {
        Some("sort") // The error for a missing `--output` begins with this name.
    }

    fn run(&self, jobs: &mut Jobs) -> Result<()> {
        let splits = jobs.lines(&self.input)?;
        let boundaries = Splitters::sample(jobs, splits.input())?;
        jobs.map("sort", splits, |_, mut lines, out: &mut Pairs<[u8], ()>| {
            while let Some(line) = lines.next_line()? {
                out.emit_to(boundaries.reducer(line), line.bytes, ())?;
            }
            Ok(())
        })
        .reduce_groups(|task, groups, out: &mut Text| {
            let mut lines = 0;
            while let Some((line, copies)) = groups.next_group()? {
                for _ in copies {
                    out.write_all(&line)?;
                    out.write_all(b"\n")?;
                    lines += 1;
                }
            }
            task.count("lines", lines);
            Ok(())
        })
    }
}
