//! A Matrix Market file as a graph: entry (i, j) is an edge from i to j, and its value the weight.

use anyhow::ensure;
use newt::Result;
use newt::mapreduce::{Jobs, Splits};

use super::choice::MAX_WEIGHT;
use super::{EdgeList, EdgeOptions, ListSummary, Locator};
use crate::Labels;
use crate::driver::Share;
use crate::entries::{Entries, Format, Header, Symmetry};
use crate::selection::Block;

pub fn read(jobs: &mut Jobs, splits: &Splits, entries: &Entries, options: &EdgeOptions) -> Result<EdgeList> {
    let (Header { rows, columns, format, symmetry, .. }, input, path) =
        (entries.header, splits.input(), &entries.name);
    if rows != columns {
        return Err(
            entries.refuse(&format!("a graph's matrix is square, but this one is {rows} x {columns}"))
        );
    }
    entries.check_rows()?;
    ensure!(
        options.columns.is_empty() && (options.weights.is_none() || options.ignores_weights()),
        "{path} is a Matrix Market file, which has no columns to name; of --columns and --weights, only --weights none applies"
    );
    let has_weights = format != Format::Pattern && !options.ignores_weights();
    if has_weights && symmetry == Symmetry::Skew {
        return Err(entries
            .refuse("a skew-symmetric matrix has negative weights. --weights none ignores the weights"));
    }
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
        let mut tally = cursor.tally();
        tally.good_rows(block.labels[0].len());
        Ok((block, tally))
    };
    let (batches, summary) = EdgeList::parse(jobs, splits, path, parse, |at| Ok(input.place(at)?))?;
    entries.check_total(input, total)?;
    let is_undirected = options.undirected || symmetry != Symmetry::General;
    let summary = ListSummary { is_undirected, declared_vertices: Some(rows as u64), ..summary };
    Ok(EdgeList {
        batches,
        summary,
        locator: Locator { input: input.clone(), path: path.clone(), reader: None, doubtful: Vec::new() },
    })
}
