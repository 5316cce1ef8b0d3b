//! `wordcount`: the classic MapReduce job, with a combiner.

use std::io::Write;

use newt::mapreduce::{Batch, Jobs, Pairs, Task, Text, Values};
use newt::{InputPath, Result};
use newt_formats::output::{Column, OutputFormat, ParquetWriter, Value};
use serde::{Deserialize, Serialize};

/// Count the words of a text
///
/// Words are split at spaces, tabs, form feeds and line ends. The output is `word<TAB>count`.
#[derive(clap::Args, Clone, Debug, Serialize, Deserialize)]
pub struct WordCount {
    /// A text file, a directory or a glob
    #[arg(long, value_name = "FILE")]
    input: InputPath,

    /// The format of the output
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text")]
    #[serde(default)]
    output_format: OutputFormat,
}

impl Batch for WordCount {
    fn needs_output(&self) -> Option<&str> {
        Some("wordcount")
    }

    fn run(&self, jobs: &mut Jobs) -> Result<()> {
        let splits = jobs.lines(&self.input)?;
        jobs.set_part_suffix(self.output_format.suffix())?;
        let job = jobs
            .map("wordcount", splits, |_, mut lines, out: &mut Pairs<[u8], u64>| {
                while let Some(line) = lines.next_line()? {
                    let words = line.bytes.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
                    { words }.try_for_each(|word| out.emit(word, 1))?;
                }
                Ok(())
            })
            .combine(|total, count| *total += count);
        match self.output_format {
            OutputFormat::Text => job.reduce(|task, word, counts, out: &mut Text| {
                out.write_all(word)?;
                Ok(writeln!(out, "\t{}", total(task, counts))?)
            }),
            OutputFormat::Parquet => job.reduce_groups(|task, groups, out: &mut Text| {
                let mut writer = ParquetWriter::new(out, &[Column::string("word"), Column::int64("count")])?;
                while let Some((word, counts)) = groups.next_group()? {
                    writer.write_row(&[Value::String(&word), Value::Int64(total(task, counts) as i64)])?;
                }
                writer.finish()
            }),
        }
    }
}

/// Adds up one word's counts, and adds the word to the job's counters.
fn total(task: &mut Task, counts: Values<u64>) -> u64 {
    let count = counts.sum();
    task.count("words", count);
    task.count("distinct_words", 1);
    count
}
