//! `invert`: estimates the inverse of a matrix, or a solution, by Markov chain Monte Carlo.

mod chains;
mod plan;
mod rows;
mod sums;

use std::io::Write;

use anyhow::{Context, ensure};
use newt::mapreduce::{Batch, Dataset, Jobs, Pairs, Records, Text};
use newt::{Blocks, InputPath, Result};
use newt_formats::output::{Column, OutputFormat, ParquetWriter, Value};
use newt_formats::vector::{self, VectorOptions};
use newt_linalg::cg::max_norm;
use newt_linalg::matrix_market::MatrixFile;
use newt_parallel::random::Random;
use serde::{Deserialize, Serialize};

use self::chains::Chains;
use self::plan::Plan;
use self::rows::RowList;
use self::sums::{SparseRow, Sums};

/// The rough speed of one core. It serves only to warn of a long job.
const STEPS_PER_MINUTE: f64 = 1e10;

/// Estimate the inverse of a strictly diagonally dominant matrix, by Monte Carlo
///
/// The output is a Matrix Market file in parts, or with --rhs the solution, one value a line.
#[derive(clap::Args, Clone, Debug, Serialize, Deserialize)]
pub struct Invert {
    /// A, as a Matrix Market file
    #[arg(long, value_name = "FILE")]
    matrix: InputPath,

    /// The probable error to reach, before dividing by the diagonal. Half of it takes four times the work
    #[arg(long, value_name = "E", default_value = "0.01")]
    epsilon: f64,

    /// A chain ends when the size of its weight falls below this
    #[arg(long, value_name = "D", default_value = "1e-6")]
    delta: f64,

    /// Estimate only these rows, counted from 1, as in 1,5,10-20
    #[arg(long, value_name = "LIST")]
    rows: Option<RowList>,

    /// Solve Ax = b instead; b is one value a line, a column of a table or a Matrix Market file
    #[arg(long, value_name = "FILE")]
    rhs: Option<InputPath>,

    #[command(flatten)]
    #[serde(default)]
    rhs_format: VectorOptions,

    /// The format of the output
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text")]
    #[serde(default)]
    output_format: OutputFormat,
}

#[derive(Serialize)]
struct Summary {
    chains: u64,
    norm: f64,
    probable_error: f64,
}

/// What the tasks of a container share.
struct Problem {
    chains: Chains,
    rows: Vec<usize>,
    /// The factor for a weight at column k: 1 / d[k], or b[k] / d[k] for a solution.
    factors: Vec<f64>,
    plan: Plan,
}

impl Batch for Invert {
    fn validate(&self) -> Result<()> {
        ensure!(self.epsilon > 0.0 && self.epsilon.is_finite(), "--epsilon must be a positive number");
        ensure!((1e-300..1.0).contains(&self.delta), "--delta must be at least 1e-300, and below 1");
        Ok(())
    }

    fn run(&self, jobs: &mut Jobs) -> Result<()> {
        let problem = self.read(jobs)?;
        let (norm, plan) = (problem.chains.norm, &problem.plan);
        let largest = max_norm(&problem.factors);
        let probable_error = largest * (self.epsilon + self.delta * norm / (1.0 - norm));
        ensure!(
            (largest / (1.0 - norm)).is_finite() && probable_error.is_finite(),
            "{}: the result or its error may be beyond the range of double precision",
            self.matrix
        );
        let minutes = plan.steps() / STEPS_PER_MINUTE / jobs.ranks() as f64;
        if minutes >= 2.0 {
            jobs.notice(format!(
                "{} chains for each row, of up to {} steps, can take roughly {minutes:.0} minutes with --ranks {}",
                plan.chains,
                plan.length,
                jobs.ranks()
            ));
        }

        let estimates = self.estimate(jobs, &problem)?;
        jobs.result(&Summary { chains: plan.chains, norm, probable_error })?;
        match (jobs.has_output(), &self.rhs) {
            (false, _) => Ok(()),
            (true, rhs) if self.output_format == OutputFormat::Parquet => {
                write_parquet(jobs, &estimates, rhs.is_some())
            }
            (true, Some(_)) => write_solution(jobs, &estimates),
            (true, None) => write_matrix(jobs, &estimates, problem.factors.len()),
        }
    }
}

impl Invert {
    fn read(&self, jobs: &Jobs) -> Result<Problem> {
        let matrix = MatrixFile::open_for_jobs(jobs, &self.matrix)?.read_whole()?;
        let chains = Chains::new(&matrix).with_context(|| self.matrix.to_string())?;
        let size = chains.diagonal.len();
        let rows = self.rows.as_ref().map_or_else(|| Ok((0..size).collect()), |list| list.within(size))?;
        let plan = Plan::new(chains.norm, self.epsilon, self.delta, rows.len())?;
        let mut factors = match &self.rhs {
            Some(path) => vector::read_whole(jobs, path, size, &self.rhs_format)?,
            None => vec![1.0; size],
        };
        factors.iter_mut().zip(&chains.diagonal).for_each(|(factor, diagonal)| *factor /= diagonal);
        Ok(Problem { chains, rows, factors, plan })
    }

    /// The wanted rows of the inverse, or of the solution as a matrix of one column, in ascending order.
    fn estimate(&self, jobs: &mut Jobs, problem: &Problem) -> Result<Dataset<(usize, SparseRow)>> {
        let Problem { chains, rows, factors, plan } = problem;
        let (streams, tasks) = (Random::new(jobs.seed()), plan.tasks(jobs.ranks()));
        let blocks = Blocks::new(rows.len() * plan.batches, tasks);
        let (is_solving, unit) = (self.rhs.is_some(), max_norm(factors).max(f64::MIN_POSITIVE));
        let columns = if is_solving { 1 } else { factors.len() };
        // A solution is summed in units that keep the sum of many chains in range.
        let scores: Vec<_> = factors.iter().filter(|_| is_solving).map(|factor| factor / unit).collect();

        jobs.map("invert", 0..tasks, |task, block, out: &mut Pairs<usize, SparseRow>| {
            let mut sums = Sums::new(columns);
            for (place, batch) in blocks.range(block).map(|item| (item / plan.batches, item % plan.batches)) {
                task.check()?;
                let (row, count) = (rows[place], plan.chains_in(batch));
                let random = &mut streams.branch(row as u64).branch(batch as u64);
                let steps = if is_solving {
                    let mut sum = 0.0;
                    let steps =
                        chains.run(row, count, self.delta, random, |at, weight| sum += weight * scores[at]);
                    sums.add(0, sum);
                    steps
                } else {
                    chains.run(row, count, self.delta, random, |at, weight| sums.add(at, weight))
                };
                task.count("steps", steps);
                out.emit(&place, sums.take())?;
            }
            Ok(())
        })
        .partition(|place, reducers| place * reducers / rows.len())
        .reduce_groups(|_, groups, out: &mut Records<(usize, SparseRow)>| {
            let (mut sums, count) = (Sums::new(columns), plan.chains as f64);
            while let Some((place, batches)) = groups.next_group()? {
                let row = rows[*place];
                batches.flatten().for_each(|(column, sum)| sums.add(column as usize, sum));
                // Every chain starts with a weight of one.
                if is_solving {
                    sums.add(0, count * scores[row]);
                } else {
                    sums.add(row, count);
                }
                let mut entries = sums.take();
                for (column, sum) in &mut entries {
                    *sum = *sum / count * if is_solving { unit } else { factors[*column as usize] };
                }
                out.push((row, entries))?;
            }
            Ok(())
        })
    }
}

fn write_solution(jobs: &mut Jobs, estimates: &Dataset<(usize, SparseRow)>) -> Result<()> {
    jobs.map_only("write", estimates, |_, mut part, out: &mut Text| {
        let mut digits = zmij::Buffer::new();
        while let Some((_, entries)) = part.next_record()? {
            writeln!(out, "{}", digits.format(entries.first().map_or(0.0, |&(_, value)| value)))?;
        }
        Ok(())
    })
}

/// Rows and columns count from 0, as in every Parquet output, so that they index an array.
fn write_parquet(jobs: &mut Jobs, estimates: &Dataset<(usize, SparseRow)>, is_solution: bool) -> Result<()> {
    let (row, column, value) = (Column::int64("row"), Column::int64("column"), Column::double("value"));
    let columns: &[Column] = if is_solution { &[row, value] } else { &[row, column, value] };
    jobs.set_part_suffix(OutputFormat::Parquet.suffix())?;
    jobs.map_only("write", estimates, |_, mut part, out: &mut Text| {
        let mut writer = ParquetWriter::new(out, columns)?;
        while let Some((row, entries)) = part.next_record()? {
            let row = Value::Int64(*row as i64);
            if is_solution {
                writer.write_row(&[row, Value::Double(entries.first().map_or(0.0, |&(_, value)| value))])?;
                continue;
            }
            for &(column, value) in entries {
                writer.write_row(&[row, Value::Int64(column.into()), Value::Double(value)])?;
            }
        }
        writer.finish()
    })
}

fn write_matrix(jobs: &mut Jobs, estimates: &Dataset<(usize, SparseRow)>, size: usize) -> Result<()> {
    // The header comes first, and has to say how many entries follow.
    let counts = jobs.map_only("count entries", estimates, |_, mut part, out: &mut Records<usize>| {
        let mut count = 0;
        while let Some((_, entries)) = part.next_record()? {
            count += entries.len();
        }
        out.push(count)
    })?;
    let count: usize = jobs.collect(&counts)?.iter().sum();
    jobs.map_only("write", estimates, |task, mut part, out: &mut Text| {
        if task.index() == 0 {
            writeln!(out, "%%MatrixMarket matrix coordinate real general\n{size} {size} {count}")?;
        }
        let mut digits = zmij::Buffer::new();
        while let Some((row, entries)) = part.next_record()? {
            for &(column, value) in entries {
                writeln!(out, "{} {} {}", row + 1, column + 1, digits.format(value))?;
            }
        }
        Ok(())
    })
}
