//! Turning heartbeats into a record of bounded size: the program's figure over time, and each rank's timeline.
//!
//! When the curve or a timeline is full, its resolution is halved.

use std::collections::BTreeMap;

use newt_protocol::{Activity, Epoch, Heartbeat, Progress, RankTimeline, Sample, add_counters, unix_time};

use crate::coordinator::ContainerName;

const MAX_SAMPLES: usize = 200;
const MAX_TIMELINES: usize = 64;
const MAX_SLOTS: usize = 60;

pub(crate) struct Recorder {
    /// The record, without the timelines, which are made from `ranks` on demand.
    activity: Activity,
    /// The least time between two samples.
    spacing: f64,
    ranks: BTreeMap<u32, Rank>,
    epoch: Epoch,
    /// Each container's last heartbeat in this epoch.
    heartbeats: BTreeMap<ContainerName, Heartbeat>,
}

#[derive(Default)]
struct Rank {
    container: ContainerName,
    slots: Vec<Slot>,
}

/// The seconds of one time slot in which a rank was computing, and in which it ran at all.
#[derive(Clone, Copy, Default)]
struct Slot {
    computing: f64,
    running: f64,
}

impl Slot {
    fn total(slots: &[Slot]) -> Slot {
        let sum = |of: fn(&Slot) -> f64| slots.iter().map(of).sum();
        Slot { computing: sum(|slot| slot.computing), running: sum(|slot| slot.running) }
    }
}

impl Default for Recorder {
    fn default() -> Recorder {
        let activity = Activity { since: unix_time(), slot_seconds: 0.25, ..Activity::default() };
        Recorder {
            activity,
            spacing: 0.0,
            ranks: BTreeMap::new(),
            epoch: Epoch::default(),
            heartbeats: BTreeMap::new(),
        }
    }
}

impl Recorder {
    pub fn add_sample(&mut self, seconds: f64, progress: &Progress) {
        let Some(value) = progress.value else { return };
        let Activity { figure, curve, .. } = &mut self.activity;
        if progress.figure != *figure {
            (*figure, *curve, self.spacing) = (progress.figure.clone(), Vec::new(), 0.0);
        }
        // The last sample is the newest, and stays only once it is far enough from the one before.
        if matches!(curve[..], [.., before, last] if last.seconds - before.seconds < self.spacing) {
            curve.pop();
        }
        if curve.len() == MAX_SAMPLES {
            self.spacing = 2.0 * (seconds - curve[0].seconds) / MAX_SAMPLES as f64;
            *curve = curve.iter().step_by(2).copied().collect();
        }
        curve.push(Sample { seconds, value });
    }

    /// Spreads the time since the container's last heartbeat over the slots that this time overlaps.
    pub fn add_heartbeat(&mut self, now: f64, container: &ContainerName, heartbeat: &Heartbeat) {
        if heartbeat.waited.is_empty() || heartbeat.epoch < self.epoch {
            return;
        } else if heartbeat.epoch > self.epoch {
            self.epoch = heartbeat.epoch;
            self.heartbeats.clear();
        }
        while now >= self.activity.slot_seconds * MAX_SLOTS as f64 {
            self.activity.slot_seconds *= 2.0;
            self.ranks
                .values_mut()
                .for_each(|rank| rank.slots = rank.slots.chunks(2).map(Slot::total).collect());
        }
        let before = self.heartbeats.insert(container.clone(), heartbeat.clone()).unwrap_or_default();
        *self.activity.bytes_sent.entry(container.to_string()).or_default() +=
            heartbeat.bytes_sent.saturating_sub(before.bytes_sent);
        let (span, width) = (heartbeat.seconds - before.seconds, self.activity.slot_seconds);
        for (index, &(number, waited)) in heartbeat.waited.iter().enumerate().filter(|_| span > 0.0) {
            let waited = waited - before.waited.get(index).map_or(0.0, |earlier| earlier.1);
            let rank = self.ranks.entry(number).or_default();
            rank.container = container.clone();
            rank.slots.resize((now / width) as usize + 1, Slot::default());
            for (at, slot) in rank.slots.iter_mut().enumerate().skip(((now - span) / width) as usize) {
                let overlap = now.min((at + 1) as f64 * width) - (now - span).max(at as f64 * width);
                slot.running += overlap;
                slot.computing += overlap * (1.0 - waited / span).clamp(0.0, 1.0);
            }
        }
    }

    pub fn counters(&self) -> BTreeMap<String, u64> {
        let mut totals = BTreeMap::new();
        self.heartbeats.values().for_each(|heartbeat| add_counters(&mut totals, heartbeat.counters.clone()));
        totals
    }

    /// In a large job, each timeline shows the busiest of a group of neighbouring ranks.
    pub fn activity(&self) -> Activity {
        let ranks: Vec<_> =
            self.ranks.iter().map(|(number, rank)| (*number, rank, Slot::total(&rank.slots))).collect();
        let groups = ranks.chunks(ranks.len().div_ceil(MAX_TIMELINES).max(1));
        let busiest =
            groups.filter_map(|group| group.iter().max_by(|a, b| a.2.computing.total_cmp(&b.2.computing)));
        let percent =
            |slot: &Slot| (slot.running > 0.0).then(|| (100.0 * slot.computing / slot.running).round() as u8);
        let lanes = busiest.map(|(number, rank, total)| RankTimeline {
            rank: *number,
            container: rank.container.to_string(),
            computing: total.computing,
            waiting: total.running - total.computing,
            slots: rank.slots.iter().map(percent).collect(),
        });
        Activity { lanes: lanes.collect(), ..self.activity.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_and_large_job_leaves_a_small_record_that_shows_its_straggler() {
        let (mut recorder, name) = (Recorder::default(), ContainerName::from("only"));
        for seconds in (1..=2000).map(f64::from) {
            let waited =
                (0..500).map(|rank| (rank, if rank == 321 { 0.0 } else { 0.75 * seconds })).collect();
            recorder.add_heartbeat(seconds, &name, &Heartbeat { seconds, waited, ..Heartbeat::default() });
            recorder.add_sample(seconds, &Progress { done: 0.0, figure: "x".into(), value: Some(seconds) });
        }
        let Activity { curve, lanes, .. } = recorder.activity();
        assert!((100..=MAX_SAMPLES).contains(&curve.len()) && lanes.len() <= MAX_TIMELINES);
        assert_eq!((curve[0].value, curve[curve.len() - 1].value), (1.0, 2000.0));
        assert!(lanes.iter().any(|lane| lane.rank == 321));
        for lane in lanes {
            let percent = if lane.rank == 321 { 100 } else { 25 };
            assert!(
                lane.slots.len() <= MAX_SLOTS && lane.slots.iter().all(|slot| *slot == Some(percent)),
                "{lane:?}"
            );
            assert_eq!(lane.computing, 20.0 * f64::from(percent));
        }
    }
}
