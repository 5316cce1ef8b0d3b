//! Finds the splitters of a sample sort: the lines at which one reducer's range ends and the next begins.

use std::collections::BTreeSet;

use newt::mapreduce::{Jobs, Pairs, Records};
use newt::rand::RngExt;
use newt::{Blocks, Input, Line, Position, Result};

/// The sample is drawn from the lines that start in some windows of the input, which at first have this size.
const MIN_WINDOW_BYTES: u64 = 16 << 10;
/// Each reducer's range spans this many strata. On sorted input, a part's size can be off by one stratum.
const WINDOWS_PER_REDUCER: usize = 32;
const LINES_PER_REDUCER: usize = 4096;
const MAX_LINES: usize = 1 << 20;

/// The tags of keys. The total weight sorts before the lines, so that one pass finds the quantiles.
const TOTAL: u8 = 0;
const LINE: u8 = 1;

/// `TOTAL` or `LINE`, the line, and its file and offset.
type SampleKey = (u8, Vec<u8>, (usize, u64));
type Splitter = (Vec<u8>, Position);

/// The last line of each reducer but the last. Positions break ties, so equal lines can fill many parts.
pub struct Splitters(Vec<Splitter>);

impl Splitters {
    pub fn sample(jobs: &mut Jobs, input: &Input) -> Result<Self> {
        let reducers = jobs.reducers();
        if reducers == 1 {
            return Ok(Self(Vec::new()));
        }
        let mut window = MIN_WINDOW_BYTES;
        loop {
            let plan = SamplePlan::new(input, window, reducers);
            let (lines, splitters) = plan.run(jobs)?;
            // If lines are long, few start in a window, and the sample is drawn again with larger windows.
            if plan.strata == plan.windows || lines >= (reducers * WINDOWS_PER_REDUCER).min(MAX_LINES / 2) {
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

/// A stratified sample: the input is cut into windows, and one window of each stratum of windows is read.
struct SamplePlan<'a> {
    input: &'a Input,
    windows: usize,
    strata: usize,
    /// The windows that are always read, since all lines of a compressed file belong to a single window.
    forced: BTreeSet<usize>,
    /// The minimum number of bytes of input that one line of the sample stands for.
    min_weight: f64,
}

impl<'a> SamplePlan<'a> {
    fn new(input: &'a Input, window: u64, reducers: usize) -> Self {
        let total = input.files().iter().map(|file| file.length).sum::<u64>().max(1);
        let windows = total.div_ceil(window) as usize;
        let strata = windows.min(reducers * WINDOWS_PER_REDUCER);
        let (mut forced, mut start) = (BTreeSet::new(), 0);
        for file in input.files().iter().filter(|file| file.length > 0) {
            // A file of any name may turn out to be compressed, which matters if it is large.
            if file.length >= total / strata as u64 || file.has_codec_suffix() {
                let middle = u128::from(start + file.length / 2);
                forced.insert((((middle + 1) * windows as u128 - 1) / u128::from(total)) as usize);
            }
            start += file.length;
        }
        let min_weight = total as f64 / (reducers * LINES_PER_REDUCER).min(MAX_LINES) as f64;
        Self { input, windows, strata, forced, min_weight }
    }

    /// Runs the job that samples. Returns the number of lines in the sample, and the splitters.
    fn run(&self, jobs: &mut Jobs) -> Result<(usize, Splitters)> {
        let (reducers, tasks) = (jobs.reducers(), jobs.ranks().min(self.strata));
        let (strata, shares) = (Blocks::new(self.windows, self.strata), Blocks::new(self.strata, tasks));
        let found = jobs
            .map("sample", 0..tasks, |task, share, out: &mut Pairs<SampleKey, f64>| {
                let mut total = 0.0;
                for stratum in shares.range(share).map(|stratum| strata.range(stratum)) {
                    let drawn = task.random().random_range(stratum.clone());
                    let drawn = (!self.forced.contains(&drawn)).then_some((drawn, stratum.len()));
                    let forced = self.forced.range(stratum).map(|&window| (window, 1));
                    for (window, stands_for) in forced.chain(drawn) {
                        task.check()?;
                        let mut lines = self.input.share(window, self.windows);
                        while let Some(Line { bytes, at }) = lines.next_line()? {
                            let weight = (bytes.len() + 1) as f64 * stands_for as f64;
                            if task.random().random::<f64>() * self.min_weight < weight {
                                let weight = weight.max(self.min_weight);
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
