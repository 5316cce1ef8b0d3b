//! Chooses the engine to recommend from a sweep's results, and explains the choice.

use std::collections::BTreeSet;

use serde::Serialize;

use super::analysis::{Row, figure};
use crate::runs::EngineName;

/// Times within this factor of each other are a tie, however little the repeated runs varied.
const TIE: f64 = 1.05;
/// The factor is wider for single runs, because their noise is unknown.
const TIE_OF_SINGLE_RUNS: f64 = 1.2;

#[derive(Debug, Serialize)]
pub(crate) struct Recommendation {
    pub engine: EngineName,
    pub processes: usize,
    /// The other engines whose times differ from the fastest by no more than the noise.
    pub tied_with: Vec<EngineName>,
    pub reason: String,
}

/// Compares each engine's best time on the largest data. A tie goes to an engine that survives failures.
pub(super) fn recommend(rows: &[Row]) -> Option<Recommendation> {
    let scale = rows.iter().map(|row| row.scale).max_by(f64::total_cmp)?;
    let mut best: Vec<_> = rows.iter().filter(|row| row.scale == scale).collect();
    best.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let mut seen = BTreeSet::new();
    best.retain(|row| seen.insert(row.engine));
    let fastest = *best.first()?;
    let (tied, slower): (Vec<&Row>, Vec<&Row>) = best.iter().partition(|row| is_tie(fastest, row));
    let chosen = tied.iter().copied().find(|row| row.survives_failures).unwrap_or(fastest);
    let tied_with: Vec<_> =
        tied.iter().map(|row| row.engine).filter(|&engine| engine != chosen.engine).collect();

    let (engine, processes) = (chosen.engine, chosen.processes);
    let on = if processes == 1 { "1 process".into() } else { format!("{processes} processes") };
    let mut reason = format!("At scale {scale}, {engine} takes {} s on {on}.", figure(chosen.seconds));
    let times_as_long =
        |row: &Row| format!("{}, takes {} times as long.", row.engine, figure(row.seconds / chosen.seconds));
    if !tied_with.is_empty() {
        let names = Vec::from_iter(tied_with.iter().map(EngineName::to_string)).join(" and ");
        reason += &format!(" That is a tie with {names}: the difference is within the noise.");
    }
    match slower.first() {
        Some(next) => reason += &format!(" The next, {}", times_as_long(next)),
        None if tied_with.is_empty() => reason += " No other engine has a time there.",
        None => {}
    }
    reason += &match (engine.recovery(), slower.iter().find(|row| row.survives_failures)) {
        (Some(how), _) => format!(" {engine} survives failures: it {how}."),
        (None, Some(_)) if slower[0].survives_failures => {
            format!(" {engine} does not survive failures; {} does.", slower[0].engine)
        }
        (None, Some(safe)) => {
            format!(" {engine} does not survive failures; the fastest that does, {}", times_as_long(safe))
        }
        (None, None) => format!(" {engine} does not survive failures."),
    };
    if best.len() > 1 && chosen.runs == 1 {
        reason += " One run does not show the noise; --repeat 3 does.";
    }
    Some(Recommendation { engine, processes, tied_with, reason })
}

fn is_tie(fastest: &Row, other: &Row) -> bool {
    let margin = if fastest.runs.min(other.runs) > 1 { TIE } else { TIE_OF_SINGLE_RUNS };
    other.seconds <= fastest.seconds * margin || other.min_seconds <= fastest.max_seconds
}
