//! Turning heartbeats into a record of bounded size.

use std::collections::BTreeMap;

use newt_protocol::{Activity, Epoch, Heartbeat, Progress, RankTimeline, Sample, add_counters, unix_time};

use crate::coordinator::Name;

const MOST_SAMPLES: usize = 200;
const MOST_LANES: usize = 64;
const SLOTS: usize = 60;

pub(crate) struct Recorder {
    since: f64,
    figure: String,
    curve: Vec<Sample>,
    /// The least time between two samples.
    spacing: f64,
    slot_seconds: f64,
    ranks: BTreeMap<u32, Rank>,
    epoch: Epoch,
    /// Each container's last in this epoch.
    heartbeats: BTreeMap<Name, Heartbeat>,
    bytes_sent: BTreeMap<Name, u64>,
}

#[derive(Default)]
struct Rank {
    container: Name,
    slots: Vec<Slot>,
}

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
        let (figure, curve, ranks, epoch, heartbeats, bytes_sent) = Default::default();
        Recorder {
            since: unix_time(),
            figure,
            curve,
            spacing: 0.0,
            slot_seconds: 0.25,
            ranks,
            epoch,
            heartbeats,
            bytes_sent,
        }
    }
}

impl Recorder {
    pub fn sample(&mut self, seconds: f64, progress: &Progress) {
        let Some(value) = progress.value else { return };
        if progress.figure != self.figure {
            (self.figure, self.curve, self.spacing) = (progress.figure.clone(), Vec::new(), 0.0);
        }
        // The last sample is the newest, and stays only once it is far enough from the one before.
        if matches!(self.curve[..], [.., before, last] if last.seconds - before.seconds < self.spacing) {
            self.curve.pop();
        }
        if self.curve.len() == MOST_SAMPLES {
            self.spacing = 2.0 * (seconds - self.curve[0].seconds) / MOST_SAMPLES as f64;
            self.curve = self.curve.iter().step_by(2).copied().collect();
        }
        self.curve.push(Sample { seconds, value });
    }

    /// Takes a heartbeat that came at `now`.
    pub fn hear(&mut self, now: f64, container: &Name, heartbeat: &Heartbeat) {
        if heartbeat.waited.is_empty() || heartbeat.epoch < self.epoch {
            return;
        } else if heartbeat.epoch > self.epoch {
            self.epoch = heartbeat.epoch;
            self.heartbeats.clear();
        }
        while now >= self.slot_seconds * SLOTS as f64 {
            self.slot_seconds *= 2.0;
            self.ranks
                .values_mut()
                .for_each(|rank| rank.slots = rank.slots.chunks(2).map(Slot::total).collect());
        }
        let before = self.heartbeats.insert(container.clone(), heartbeat.clone()).unwrap_or_default();
        *self.bytes_sent.entry(container.clone()).or_default() +=
            heartbeat.bytes_sent.saturating_sub(before.bytes_sent);
        let (span, width) = (heartbeat.seconds - before.seconds, self.slot_seconds);
        for (index, &(number, waited)) in heartbeat.waited.iter().enumerate().filter(|_| span > 0.0) {
            let waited = waited - before.waited.get(index).map_or(0.0, |earlier| earlier.1);
            let rank = self.ranks.entry(number).or_default();
            rank.container = container.clone();
            rank.slots.resize((now / width) as usize + 1, Slot::default());
            for (place, slot) in rank.slots.iter_mut().enumerate().skip(((now - span) / width) as usize) {
                let overlap = now.min((place + 1) as f64 * width) - (now - span).max(place as f64 * width);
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

    pub fn activity(&self) -> Activity {
        let ranks: Vec<_> =
            self.ranks.iter().map(|(number, rank)| (*number, rank, Slot::total(&rank.slots))).collect();
        let groups = ranks.chunks(ranks.len().div_ceil(MOST_LANES).max(1));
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
        Activity {
            since: self.since,
            figure: self.figure.clone(),
            curve: self.curve.clone(),
            slot_seconds: self.slot_seconds,
            lanes: lanes.collect(),
            bytes_sent: self.bytes_sent.iter().map(|(name, bytes)| (name.to_string(), *bytes)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_and_large_job_leaves_a_small_record_that_shows_its_straggler() {
        let (mut recorder, name) = (Recorder::default(), Name::from("only"));
        for seconds in (1..=2000).map(f64::from) {
            let waited =
                (0..500).map(|rank| (rank, if rank == 321 { 0.0 } else { 0.75 * seconds })).collect();
            recorder.hear(seconds, &name, &Heartbeat { seconds, waited, ..Heartbeat::default() });
            recorder.sample(seconds, &Progress { done: 0.0, figure: "x".into(), value: Some(seconds) });
        }
        let Activity { curve, lanes, .. } = recorder.activity();
        assert!((100..=MOST_SAMPLES).contains(&curve.len()) && lanes.len() <= MOST_LANES);
        assert_eq!((curve[0].value, curve[curve.len() - 1].value), (1.0, 2000.0));
        assert!(lanes.iter().any(|lane| lane.rank == 321));
        for lane in lanes {
            let percent = if lane.rank == 321 { 100 } else { 25 };
            assert!(
                lane.slots.len() <= SLOTS && lane.slots.iter().all(|slot| *slot == Some(percent)),
                "{lane:?}"
            );
            assert_eq!(lane.computing, 20.0 * f64::from(percent));
        }
    }
}
