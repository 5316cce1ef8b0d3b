//! Finds, from a sample, the lines at which one reducer's range ends and the next one's begins.

use std::collections::BTreeSet;

use newt::mapreduce::{Jobs, Pairs, Records};
use newt::rand::RngExt;
use newt::{Blocks, Input, Line, Position, Result};

/// The sample is the lines that start in some windows of the input, of this many bytes at first.
const FIRST_WINDOW: u64 = 16 << 10;
/// On sorted input, a part's size is off by up to about one in this many.
const WINDOWS_PER_REDUCER: usize = 32;
const LINES_PER_REDUCER: usize = 4096;
const MOST_LINES: usize = 1 << 20;

/// The sample's total weight sorts before its lines, so that one pass over them finds the quantiles.
const TOTAL: u8 = 0;
const LINE: u8 = 1;

/// `TOTAL` or `LINE`, the line, and its file and offset.
type SampleKey = (u8, Vec<u8>, (usize, u64));
type Splitter = (Vec<u8>, Position);

/// The last line of each reducer's range but the last. Positions break ties, so equal lines can fill many parts.
pub struct Splitters(Vec<Splitter>);

impl Splitters {
    pub fn sample(jobs: &mut Jobs, input: &Input) -> Result<Self> {
        let reducers = jobs.reducers();
        if reducers == 1 {
            return Ok(Self(Vec::new()));
        }
        let mut window = FIRST_WINDOW;
        loop {
            let plan = Plan::new(input, window, reducers);
            let (lines, splitters) = plan.run(jobs)?;
            // Where lines are long, few start in a window.
            if plan.strata == plan.windows || lines >= (reducers * WINDOWS_PER_REDUCER).min(MOST_LINES / 2) {
                return Ok(splitters);
            }
            window *= 16;
        }
    }

    #[inline]
    pub fn reducer(&self, line: Line) -> usize {
        self.0.partition_point(|(bytes, at)| (&bytes[..], *at) < (line.bytes, line.at))
    }
}

/// The input is cut into windows, and those are grouped into strata. One window of each stratum is read.
struct Plan<'a> {
    input: &'a Input,
    windows: usize,
    strata: usize,
    /// Windows that are read in any case, since a whole compressed file may belong to them.
    certain: BTreeSet<usize>,
    /// How many bytes of input one line of the sample stands for, at least.
    grain: f64,
}

impl<'a> Plan<'a> {
    fn new(input: &'a Input, window: u64, reducers: usize) -> Self {
        let total = input.files().iter().map(|file| file.length).sum::<u64>().max(1);
        let windows = total.div_ceil(window) as usize;
        let strata = windows.min(reducers * WINDOWS_PER_REDUCER);
        let (mut certain, mut start) = (BTreeSet::new(), 0);
        for file in input.files().iter().filter(|file| file.length > 0) {
            // A file of any name may turn out to be compressed, which matters if it is large.
            if file.length >= total / strata as u64 || file.has_codec_suffix() {
                let middle = u128::from(start + file.length / 2);
                certain.insert((((middle + 1) * windows as u128 - 1) / u128::from(total)) as usize);
            }
            start += file.length;
        }
        let grain = total as f64 / (reducers * LINES_PER_REDUCER).min(MOST_LINES) as f64;
        Self { input, windows, strata, certain, grain }
    }

    /// Gives the number of lines in the sample too.
    fn run(&self, jobs: &mut Jobs) -> Result<(usize, Splitters)> {
        let (reducers, tasks) = (jobs.reducers(), jobs.ranks().min(self.strata));
        let (strata, shares) = (Blocks::new(self.windows, self.strata), Blocks::new(self.strata, tasks));
        let found = jobs
            .map("sample", 0..tasks, |task, share, out: &mut Pairs<SampleKey, f64>| {
                let mut total = 0.0;
                for stratum in shares.range(share).map(|stratum| strata.range(stratum)) {
                    let drawn = task.random().random_range(stratum.clone());
                    let drawn = (!self.certain.contains(&drawn)).then_some((drawn, stratum.len()));
                    let certain = self.certain.range(stratum).map(|&window| (window, 1));
                    for (window, stands_for) in certain.chain(drawn) {
                        task.check()?;
                        let mut lines = self.input.share(window, self.windows);
                        while let Some(Line { bytes, at }) = lines.next_line()? {
                            let weight = (bytes.len() + 1) as f64 * stands_for as f64;
                            if task.random().random::<f64>() * self.grain < weight {
                                let weight = weight.max(self.grain);
                                out.emit(&(LINE, bytes.to_vec(), (at.file, at.offset)), weight)?;
                                total += weight;
                            }
                        }
                    }
                }
                out.emit(&(TOTAL, Vec::new(), (0, 0)), total)
            })
            .reducers(1)
            .reduce_groups(|_, groups, out: &mut Records<(usize, Vec<Splitter>)>| {
                let total: f64 = groups.next_group()?.map_or(0.0, |(_, totals)| totals.sum());
                let (mut lines, mut passed, mut splitters) = (0, 0.0, Vec::new());
                while let Some((key, weights)) = groups.next_group()? {
                    let (_, bytes, (file, offset)) = &*key;
                    lines += 1;
                    passed += weights.sum::<f64>();
                    let filled = ((passed * reducers as f64 / total) as usize).min(reducers - 1);
                    if splitters.len() < filled {
                        splitters.push((bytes.clone(), Position { file: *file, offset: *offset }));
                    }
                }
                out.push((lines, splitters))
            })?;
        let (lines, splitters) = jobs.collect(&found)?.pop().unwrap_or_default();
        Ok((lines, Splitters(splitters)))
    }
}
