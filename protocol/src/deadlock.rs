//! Finding that every rank of a job waits for another, and saying who waits for what.
//!
//! Heartbeats show which containers are idle. If all are, and no frame is under way, the coordinator asks
//! each once more. If none has stirred in between, then all were idle at one moment, and nothing can wake them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde::{Deserialize, Serialize};

use crate::failure::Failure;

/// The state of a container in which every rank is blocked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Idle {
    /// How often its ranks have become blocked in this epoch. The number grows if any of them stirs.
    pub times: u64,
    /// The frames that its ranks have sent, less those that they have received, as a wrapping number.
    pub balance: u64,
}

/// A rank that sleeps in a call, and that nothing has woken.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockedRank {
    /// The rank.
    pub rank: u32,
    /// What the rank did or waits for, as the end of a sentence about it.
    pub doing: String,
    /// The one rank that it waits for in a receive or an exchange.
    pub awaited: Option<u32>,
    /// The name of its stage.
    pub stage: String,
    /// The number of its superstep.
    pub superstep: u64,
}

/// One epoch's search for a deadlock.
#[derive(Default)]
pub struct DeadlockDetector {
    /// The members that have yet to answer a probe, each with its state before the probe.
    unanswered: BTreeMap<usize, Idle>,
    has_stirred: bool,
    blocked: Vec<BlockedRank>,
}

impl DeadlockDetector {
    /// Takes the state of every member, from their latest heartbeats. Returns whether to probe all of them.
    pub fn suspect(&mut self, members: impl Iterator<Item = Option<Idle>>) -> bool {
        let Some(idle) = members.collect::<Option<Vec<Idle>>>().filter(|_| self.unanswered.is_empty()) else {
            return false;
        };
        let is_suspect = idle.iter().fold(0u64, |sum, idle| sum.wrapping_add(idle.balance)) == 0;
        if is_suspect {
            *self =
                DeadlockDetector { unanswered: idle.into_iter().enumerate().collect(), ..Default::default() };
        }
        is_suspect
    }

    /// Takes a member's answer to a probe. With the last answer, returns the job's failure if it is deadlocked.
    pub fn confirm(&mut self, member: usize, answer: Option<(Idle, Vec<BlockedRank>)>) -> Option<Failure> {
        let before = self.unanswered.remove(&member)?;
        match answer {
            Some((idle, blocked)) if idle == before => self.blocked.extend(blocked),
            _ => self.has_stirred = true,
        }
        if self.has_stirred || !self.unanswered.is_empty() {
            return None;
        }
        describe(&self.blocked.iter().map(|blocked| (blocked.rank, blocked)).collect())
    }
}

fn describe(blocked: &BTreeMap<u32, &BlockedRank>) -> Option<Failure> {
    const MAX_NAMED_RANKS: usize = 8;
    let (first, message) = match cycle(blocked) {
        Some(cycle) => {
            let waits =
                cycle.iter().take(MAX_NAMED_RANKS).map(|rank| format!("rank {rank} {}", blocked[rank].doing));
            let (waits, ranks) =
                (Vec::from_iter(waits).join("; "), rank_list(&BTreeSet::from_iter(cycle.iter().copied())));
            let rest = if cycle.len() > MAX_NAMED_RANKS { "; and so on" } else { "" };
            (blocked[&cycle[0]], format!("deadlock: a cycle of receives among {ranks}: {waits}{rest}"))
        }
        None => {
            // A rank that waits for one other rank tells more than all those that wait at the stage's end.
            let (waiting, others): (Vec<&BlockedRank>, Vec<_>) =
                blocked.values().copied().partition(|rank| rank.awaited.is_some());
            let first = *waiting.first().or(others.first())?;
            let calls = waiting.iter().chain(&others).map(|rank| (rank.rank, rank.doing.as_str()));
            (first, format!("{}; so no rank can go on (deadlock)", disagreement(calls)))
        }
    };
    Some(Failure {
        rank: first.rank,
        stage: first.stage.clone(),
        superstep: first.superstep,
        message,
        result: None,
    })
}

/// Ranks that each wait for the next, and the last for the first.
fn cycle(blocked: &BTreeMap<u32, &BlockedRank>) -> Option<Vec<u32>> {
    let mut seen = BTreeSet::new();
    blocked.keys().find_map(|&start| {
        let mut path = Vec::new();
        let mut rank = start;
        while seen.insert(rank) {
            path.push(rank);
            rank = blocked.get(&rank)?.awaited?;
        }
        Some(path.split_off(path.iter().position(|&earlier| earlier == rank)?))
    })
}

/// Describes what each rank did, listing together the ranks that did the same.
pub fn disagreement<'a>(by_rank: impl Iterator<Item = (u32, &'a str)>) -> String {
    const MAX_GROUPS: usize = 6;
    let mut groups: Vec<(&str, BTreeSet<u32>)> = Vec::new();
    for (rank, did) in by_rank {
        match groups.iter().position(|&(same, _)| same == did) {
            Some(group) => _ = groups[group].1.insert(rank),
            None if groups.len() < MAX_GROUPS => groups.push((did, BTreeSet::from([rank]))),
            None => {}
        }
    }
    let groups: Vec<_> = groups.iter().map(|(did, ranks)| format!("{} {did}", rank_list(ranks))).collect();
    format!("ranks disagree: {}", groups.join("; "))
}

fn rank_list(ranks: &BTreeSet<u32>) -> String {
    const MAX_RANGES: usize = 8;
    let mut list = String::from(if ranks.len() == 1 { "rank " } else { "ranks " });
    let ranks = Vec::from_iter(ranks.iter().copied());
    for (index, run) in ranks.chunk_by(|a, b| a + 1 == *b).take(MAX_RANGES + 1).enumerate() {
        let comma = if index > 0 { ", " } else { "" };
        let _ = match run {
            _ if index == MAX_RANGES => write!(list, " and others"),
            [first, .., last] => write!(list, "{comma}{first}-{last}"),
            _ => write!(list, "{comma}{}", run[0]),
        };
    }
    list
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDLE: Idle = Idle { times: 3, balance: 0 };

    fn waits(rank: u32, awaited: u32) -> BlockedRank {
        let (doing, stage) = (format!("waits for {awaited}"), "Swap".into());
        BlockedRank { rank, doing, awaited: Some(awaited), stage, superstep: 1 }
    }

    #[test]
    fn ranks_that_did_the_same_are_named_together() {
        let did = ["a", "a", "a", "b", "a"];
        assert_eq!(disagreement((0..).zip(did)), "ranks disagree: ranks 0-2, 4 a; rank 3 b");
    }

    #[test]
    fn a_busy_container_or_a_frame_under_way_is_no_deadlock() {
        let mut detector = DeadlockDetector::default();
        assert!(!detector.suspect([Some(IDLE), None].into_iter()));
        assert!(!detector.suspect([Some(IDLE), Some(Idle { balance: 1, ..IDLE })].into_iter()));
    }

    #[test]
    fn only_containers_that_have_not_stirred_are_deadlocked() {
        let mut detector = DeadlockDetector::default();
        let mut probe = |second: Idle| {
            assert!(
                detector.suspect([Some(IDLE); 2].into_iter())
                    && !detector.suspect([Some(IDLE); 2].into_iter())
            );
            assert!(detector.confirm(1, Some((second, vec![waits(2, 1)]))).is_none());
            detector.confirm(0, Some((IDLE, vec![waits(0, 1), waits(1, 2)]))).map(|failure| failure.message)
        };
        assert_eq!(probe(Idle { times: 4, ..IDLE }), None);
        let expected =
            "deadlock: a cycle of receives among ranks 1-2: rank 1 waits for 2; rank 2 waits for 1";
        assert_eq!(probe(IDLE).unwrap(), expected);
    }
}
