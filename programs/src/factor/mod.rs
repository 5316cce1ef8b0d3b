//! `factor`: trial division by a chain of MapReduce jobs, each of which searches a longer range of divisors.

mod primality;
mod trial;

use std::ops::Range;

use anyhow::{bail, ensure};
use newt::Result;
use newt::mapreduce::{Batch, Jobs, Records};
use serde::{Deserialize, Serialize};

use self::trial::{MAX_DIVISOR, WHEEL_PRIMES, Wheel};

/// Divisors below this are tried without a job, which would take longer to start than the search takes.
const MIN_JOB_DIVISOR: u64 = 1 << 20;
/// A task's range doubles from job to job, so a search never goes much further than it must.
const MIN_TASK_DIVISORS: u64 = 1 << 28;
const MAX_TASK_DIVISORS: u64 = 1 << 35;
const TASKS_PER_RANK: usize = 2;
/// A task checks whether it is still needed after this many divisors.
const DIVISORS_PER_CHECK: u64 = 1 << 26;
/// The approximate speed of one core, which serves only for a warning.
const DIVISORS_PER_SECOND: f64 = 1e10;

/// Find the prime factors of a number, by trial division
#[derive(clap::Args, Clone, Debug, Serialize, Deserialize)]
pub struct Factor {
    /// A whole number from 1 to 2^128 - 1
    #[arg(value_name = "N")]
    number: String,

    /// Fail rather than try divisors above this
    #[arg(long, value_name = "D", default_value_t = MAX_DIVISOR)]
    max_divisor: u64,
}

#[derive(Serialize)]
struct Summary {
    factors: Vec<String>,
    proven: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    unfactored: Option<String>,
}

impl Factor {
    fn number(&self) -> Result<u128> {
        match self.number.parse() {
            Ok(number @ 1..) => Ok(number),
            _ => bail!("N must be a whole number from 1 to {}, in digits, not {:?}", u128::MAX, self.number),
        }
    }
}

impl Batch for Factor {
    fn validate(&self) -> Result<()> {
        ensure!(
            (MIN_JOB_DIVISOR..=MAX_DIVISOR).contains(&self.max_divisor),
            "--max-divisor must be from {MIN_JOB_DIVISOR} to {MAX_DIVISOR}"
        );
        self.number().map(drop)
    }

    fn run(&self, jobs: &mut Jobs) -> Result<()> {
        let (mut rest, mut factors, wheel) = (self.number()?, Vec::new(), Wheel::new());
        divide_out(&mut rest, WHEEL_PRIMES, &mut factors);
        let small = wheel.divisors(rest, 2..MIN_JOB_DIVISOR.min(root(rest).saturating_add(1)));
        divide_out(&mut rest, small, &mut factors);

        let tasks = TASKS_PER_RANK * jobs.ranks();
        let (mut start, mut task_length, mut warned_of) = (MIN_JOB_DIVISOR, MIN_TASK_DIVISORS, 1);
        while rest > 1 && !primality::is_prime(rest) {
            let last = root(rest).min(self.max_divisor);
            if start > last {
                let unfactored = Some(rest.to_string());
                jobs.result(&Summary { factors, proven: true, unfactored })?;
                bail!("{rest} is not prime, but has no factor up to {last}, where the search ends");
            }
            if std::mem::replace(&mut warned_of, rest) != rest {
                warn_if_slow(jobs, rest, start, last);
            }
            let end = (start + task_length * tasks as u64).min(last + 1);
            let found = search(jobs, &wheel, rest, start..end, tasks)?;
            divide_out(&mut rest, found, &mut factors);
            jobs.progress((end - 1) as f64 / last as f64, "divisor", end as f64);
            (start, task_length) = (end, MAX_TASK_DIVISORS.min(2 * task_length));
        }
        factors.extend((rest > 1).then(|| rest.to_string()));
        jobs.result(&Summary { factors, proven: rest < primality::PROVEN_BELOW, unfactored: None })
    }
}

fn root(number: u128) -> u64 {
    number.isqrt() as u64
}

/// The divisors must ascend, so that a composite divisor no longer divides `rest` when it is reached.
fn divide_out(rest: &mut u128, divisors: impl IntoIterator<Item = u64>, factors: &mut Vec<String>) {
    for divisor in divisors {
        while rest.is_multiple_of(divisor.into()) {
            *rest /= u128::from(divisor);
            factors.push(divisor.to_string());
        }
    }
}

/// Runs one job, which returns the divisors of `number` in a range, in ascending order.
fn search(jobs: &mut Jobs, wheel: &Wheel, number: u128, range: Range<u64>, tasks: usize) -> Result<Vec<u64>> {
    let length = (range.end - range.start).div_ceil(tasks as u64);
    let name = format!("divisors below {}", range.end);
    let found = jobs.map_only(&name, 0..tasks, |task, part, out: &mut Records<u64>| {
        let first = range.start + part as u64 * length;
        let end = range.end.min(first + length);
        for start in (first..end).step_by(DIVISORS_PER_CHECK as usize) {
            task.check()?;
            for divisor in wheel.divisors(number, start..end.min(start + DIVISORS_PER_CHECK)) {
                out.push(divisor)?;
            }
        }
        Ok(())
    })?;
    jobs.collect(&found)
}

fn warn_if_slow(jobs: &Jobs, number: u128, start: u64, last: u64) {
    let ranks = jobs.ranks();
    let time = match (last - start) as f64 / DIVISORS_PER_SECOND / ranks as f64 / 60.0 {
        ..2.0 => return,
        minutes @ ..120.0 => format!("{minutes:.0} minutes"),
        minutes => format!("{:.0} hours", minutes / 60.0),
    };
    let root = root(number);
    let outlook = if root > last { ", and may find nothing" } else { "" };
    jobs.notice(format!(
        "{number} is not prime, and its least factor may be as large as {root}: \
         the search up to {last} can take roughly {time} with --ranks {ranks}{outlook}"
    ));
}
