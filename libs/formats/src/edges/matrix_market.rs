//! Reads a Matrix Market file as a graph: entry (i, j) is an edge from i to j, and its value is the weight.

use anyhow::ensure;
use newt::Result;
use newt::mapreduce::{Jobs, Splits};

use super::batch::{self, Batch, ListSummary};
use super::choice::MAX_WEIGHT;
use crate::Labels;
use crate::driver::{ParsedSplits, Share};
use crate::entries::{Entries, Format, Header, Symmetry};
use crate::options::EdgeOptions;
use crate::selection::Block;

pub fn read(
    jobs: &mut Jobs,
    splits: &Splits,
    entries: &Entries,
    options: &EdgeOptions,
) -> Result<(ParsedSplits<Batch>, ListSummary)> {
    let (Header { rows, columns, format, symmetry, .. }, input, path) =
        (entries.header, splits.input(), &entries.name);
    let shape = format!("a graph's matrix is square, but this one is {rows} x {columns}");
    ensure!(rows == columns, entries.refuse(&shape));
    entries.check_rows()?;
    ensure!(
        options.columns.is_empty() && (options.weights.is_none() || options.ignores_weights()),
        "{path} is a Matrix Market file, which has no columns to name; of --columns and --weights, only --weights none applies"
    );
    let has_weights = format != Format::Pattern && !options.ignores_weights();
    let skew = "a skew-symmetric matrix has negative weights. --weights none ignores the weights";
    ensure!(!has_weights || symmetry != Symmetry::Skew, entries.refuse(skew));
    let before = entries.number_splits(jobs, splits)?;
    let total = before[before.len() - 1];
    let parse = |share: Share| {
        let mut cursor = entries.cursor(share.lines, before[share.index], total);
        let mut block =
            Block { numbers: vec![Vec::new(); has_weights.into()], labels: vec![Labels::default(); 2] };
        while let Some(entry) = cursor.next()? {
            if has_weights && !(0.0..=MAX_WEIGHT).contains(&entry.value) {
                let fault = format!("expected a weight from 0 to {MAX_WEIGHT:e}, found {:?}", entry.value);
                cursor.fault = Some((cursor.at, fault + ". --weights none ignores the weights"));
                break;
            }
            block.labels[0].push_number(u64::from(entry.row) + 1);
            block.labels[1].push_number(u64::from(entry.column) + 1);
            block.numbers.iter_mut().for_each(|weights| weights.push(entry.value));
        }
        let mut counts = cursor.counts();
        counts.good_rows(block.labels[0].len());
        Ok((block, counts))
    };
    let (batches, summary) = batch::read(jobs, splits, path, parse, |at| Ok(input.place(at)?))?;
    entries.check_total(input, total)?;
    let is_undirected = options.undirected || symmetry != Symmetry::General;
    Ok((batches, ListSummary { is_undirected, declared_vertices: Some(rows as u64), ..summary }))
}
