//! Reads a Matrix Market file as a graph: entry (i, j) is an edge from i to j, and its value is the weight.

use anyhow::ensure;
use newt::Result;

use super::batch::ListSummary;
use super::choice::MAX_WEIGHT;
use super::engine;
use super::{EdgeEngine, Needs, Weights};
use crate::Labels;
use crate::driver::Share;
use crate::entries::{Entries, Format, Header, Symmetry, running_sums};
use crate::options::EdgeOptions;
use crate::selection::Block;

pub fn read<E: EdgeEngine>(
    engine: &mut E,
    source: &E::Source,
    entries: &Entries,
    options: &EdgeOptions,
    needs: Needs,
) -> Result<(E::Batches, ListSummary)> {
    let (Header { rows, columns, format, symmetry, .. }, input, path) =
        (entries.header, E::input_of(source), &entries.name);
    let shape = format!("a graph's matrix is square, but this one is {rows} x {columns}");
    ensure!(rows == columns, entries.refuse(&shape));
    entries.check_rows()?;
    ensure!(
        options.columns.is_empty() && (options.weights.is_none() || options.ignores_weights()),
        "{path} is a Matrix Market file, which has no columns to name; of --columns and --weights, only --weights none applies"
    );
    let has_weights =
        format != Format::Pattern && !options.ignores_weights() && needs.weights != Weights::Ignored;
    let skew = "a skew-symmetric matrix has negative weights. --weights none ignores the weights";
    ensure!(!has_weights || symmetry != Symmetry::Skew, entries.refuse(skew));
    let before = running_sums(engine.count_lines(source, |lines| entries.count(lines))?);
    let total = before[before.len() - 1];
    needs.require(engine, total, has_weights, path)?;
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
    let (batches, summary) = engine::read(engine, source, path, parse, |at| Ok(input.place(at)?))?;
    entries.check_total(input, total)?;
    let is_undirected = options.undirected || symmetry != Symmetry::General;
    Ok((batches, ListSummary { is_undirected, declared_vertices: Some(rows as u64), ..summary }))
}
