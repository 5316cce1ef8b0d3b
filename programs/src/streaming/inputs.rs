//! The splits of several `-input` paths as one source.

use std::ops::Range;

use newt::mapreduce::{Jobs, Records, Source, Splits, Task};
use newt::{Input, InputPath, Lines, Result, ensure};

use super::settings::{InputFormat, JobConfig};

/// HDFS's default block size. `mapreduce.job.maps` never makes a split larger than this.
const BLOCK_BYTES: u64 = 128 << 20;

pub struct Inputs {
    inputs: Vec<Splits>,
    /// For each map task, the index of its input and of its split within that input.
    splits: Vec<(usize, usize)>,
    maps_empty_files: bool,
}

pub struct Split {
    pub input: Input,
    pub lines: Lines,
    /// The index of each file that the split overlaps, with the range of that file's bytes.
    pub pieces: Vec<(usize, Range<u64>)>,
}

impl Inputs {
    pub fn new(jobs: &mut Jobs, paths: &[InputPath], config: &JobConfig) -> Result<Inputs> {
        let by_size = paths.iter().map(|path| jobs.lines(path)).collect::<Result<Vec<_>>>()?;
        let (inputs, maps_empty_files) = match config.input_format {
            InputFormat::Lines { per_map } => (split_by_lines(jobs, &by_size, per_map)?, false),
            _ => (split_by_size(by_size, config), true),
        };
        let numbered = inputs.iter().enumerate();
        let splits = numbered.flat_map(|(input, of)| (0..of.ranges().len()).map(move |split| (input, split)));
        Ok(Inputs { splits: splits.collect(), inputs, maps_empty_files })
    }
}

/// Hadoop's rule: the size that gives the wanted number of maps, but at most a block and at least the minimum.
fn split_by_size(inputs: Vec<Splits>, config: &JobConfig) -> Vec<Splits> {
    let total: u64 = inputs.iter().flat_map(|splits| splits.input().files()).map(|file| file.length).sum();
    let wanted = config.maps.map(|maps| (total / maps.max(1)).min(BLOCK_BYTES));
    let piece_size = |usual| wanted.unwrap_or(usual).max(config.min_split_bytes);
    inputs.into_iter().map(|splits| splits.recut(piece_size)).collect()
}

/// Runs a job that finds where to cut, so that each input is read once and not by every container.
fn split_by_lines(jobs: &mut Jobs, inputs: &[Splits], per_map: u64) -> Result<Vec<Splits>> {
    let found = jobs.map_only("count lines", 0..inputs.len(), |task, index, out: &mut Records<_>| {
        out.push(ranges_of_lines(task, inputs[index].input(), per_map)?)
    })?;
    let ranges = inputs.iter().zip(jobs.collect(&found)?);
    Ok(ranges.map(|(splits, ranges)| Splits::of_ranges(splits.input().clone(), ranges)).collect())
}

/// Ranges of the files' bytes, end to end, that hold `per_map` lines each or the last lines of a file.
fn ranges_of_lines(task: &Task, input: &Input, per_map: u64) -> Result<Vec<Range<u64>>> {
    let (mut ranges, mut base) = (Vec::<Range<u64>>::new(), 0);
    for (index, file) in input.files().iter().enumerate() {
        ensure!(
            !input.is_compressed(index)?,
            "NLineInputFormat cannot cut {}, which is compressed; decompress it",
            file.name
        );
        let end = base + file.length;
        let (mut lines, mut count) = (input.lines_within(base..end, false), 0);
        while let Some(line) = lines.next_line()? {
            task.check()?;
            if count % per_map == 0 {
                ensure!(
                    ranges.len() < Splits::MAX_COUNT,
                    "NLineInputFormat would make more than {} map tasks; raise -D mapreduce.input.lineinputformat.linespermap",
                    Splits::MAX_COUNT
                );
                // A file's first range includes any byte-order mark.
                let start = if count == 0 { base } else { base + line.at.offset };
                if let Some(previous) = ranges.last_mut() {
                    previous.end = previous.end.min(start);
                }
                ranges.push(start..end);
            }
            count += 1;
        }
        base = end;
    }
    Ok(ranges)
}

impl Source for Inputs {
    type Split = Split;

    fn splits(&self) -> Result<usize> {
        Ok(self.splits.len())
    }

    fn open(&self, split: usize) -> Result<Split> {
        let (input, split) = self.splits[split];
        let splits = &self.inputs[input];
        let Range { start, end } = splits.ranges()[split];
        let (mut pieces, mut base, is_last) = (Vec::new(), 0, split + 1 == splits.ranges().len());
        for (index, file) in splits.input().files().iter().enumerate() {
            let piece = start.saturating_sub(base)..end.saturating_sub(base).min(file.length);
            let is_empty_here = file.length == 0 && start <= base && (base < end || is_last);
            if !piece.is_empty() || is_empty_here && self.maps_empty_files {
                pieces.push((index, piece));
            }
            base += file.length;
        }
        Ok(Split { input: splits.input().clone(), lines: splits.open(split)?, pieces })
    }

    fn hosts(&self, split: usize) -> Vec<String> {
        let (input, split) = self.splits[split];
        self.inputs[input].hosts(split)
    }
}
