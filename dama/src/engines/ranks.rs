//! Runs a model on ranks that each keep a block of slices, over any implementation of [`Collectives`].

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::Context;
use newt::{Blocks, Result};
use serde::{Deserialize, Serialize};

use crate::model::{Combine, Data, Links, Model, Phase, Step};
use crate::work::{Outcome, Root, Slice, hash};

/// The collectives of one framework, on 64-bit words. Rank 0 is the root. `counts` has the number of words of
/// each rank, which a real program would also know without communicating.
pub(super) trait Collectives {
    /// A buffer of received words.
    type Received: AsRef<[u64]>;

    fn rank(&self) -> usize;
    fn ranks(&self) -> usize;
    /// Sends one buffer to each rank in `buffers`, and receives one from each of those ranks.
    fn exchange(&mut self, buffers: &BTreeMap<usize, Vec<u64>>) -> Result<Vec<Self::Received>>;
    fn all_to_all(&mut self, buffers: Vec<Vec<u64>>) -> Result<Vec<Self::Received>>;
    /// Concatenates all ranks' words at the root, or on every rank. Other ranks' results are unspecified.
    fn gather(&mut self, own: Vec<u64>, counts: &[usize], everywhere: bool) -> Result<Vec<u64>>;
    /// Like `gather`, but adds the ranks' words element by element, wrapping on overflow.
    fn reduce(&mut self, own: Vec<u64>, everywhere: bool) -> Result<Vec<u64>>;
    fn scatter(&mut self, all: Vec<u64>, counts: &[usize]) -> Result<Vec<u64>>;
    fn broadcast(&mut self, words: Vec<u64>, count: usize) -> Result<Vec<u64>>;
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Rank {
    data: Data,
    owners: Blocks,
    own: Range<usize>,
    slices: Vec<Slice>,
    /// The root's state, which only rank 0 uses.
    root: Root,
}

/// Runs a model from start to end. Only the root gets the outcome.
pub(super) fn run_model(
    model: &Model,
    net: &mut impl Collectives,
    directory: &Path,
) -> Result<Option<Outcome>> {
    let mut rank = Rank::generate(model.data, net)?;
    for phase in &model.phases {
        (0..phase.iterations).try_for_each(|_| rank.iterate(phase, net, directory))?;
    }
    if model.final_results.store {
        let part = directory.join(format!("part-{:05}", net.rank()));
        File::create(&part)
            .and_then(|mut file| rank.store(&mut file))
            .with_context(|| part.display().to_string())?;
    }
    rank.conclude(model, net)
}

impl Rank {
    pub fn generate(data: Data, net: &mut impl Collectives) -> Result<Rank> {
        let owners = Blocks::new(data.slices, net.ranks());
        let mut rank =
            Rank { data, owners, own: owners.range(net.rank()), slices: Vec::new(), root: Root::default() };
        rank.slices = if data.generated_locally {
            rank.own.clone().map(|index| Slice::generate(&data, index)).collect()
        } else {
            let mut all = Vec::new();
            if net.rank() == 0 {
                (0..data.slices).for_each(|at| all.extend_from_slice(&Slice::generate(&data, at).words));
            }
            let own = net.scatter(all, &rank.counts(data.objects, 0, net.ranks()))?;
            let shares = rank.shares(data.objects, &own).into_iter();
            shares.map(|(index, words)| Slice::new(index, words.to_vec())).collect()
        };
        Ok(rank)
    }

    pub fn iterate(&mut self, phase: &Phase, net: &mut impl Collectives, scratch: &Path) -> Result<()> {
        let (data, is_root) = (self.data, net.rank() == 0);
        for step in &phase.steps {
            match *step {
                Step::Local(ref work) => {
                    self.slices.iter_mut().try_for_each(|it| it.work(&data, work, scratch))?
                }
                Step::Update => self.slices.iter_mut().for_each(|slice| slice.update(&data)),
                Step::Exchange(links, objects) => self.exchange(links, objects * data.width(), net)?,
                Step::AllToAll(percent) => self.all_to_all(percent, net)?,
                Step::Collect { combine, everywhere } => self.collect(combine, everywhere, net)?,
                Step::Scatter(objects) => {
                    let all = if is_root { self.root.generate_objects(&data, objects) } else { Vec::new() };
                    let own = net.scatter(all, &self.counts(objects, 0, net.ranks()))?;
                    for (index, words) in self.shares(objects, &own) {
                        self.slices[index - self.own.start].absorb(hash(words, 0));
                    }
                }
                Step::Broadcast(objects) => {
                    let words = if is_root { self.root.generate_objects(&data, objects) } else { Vec::new() };
                    self.absorb_broadcast(&net.broadcast(words, objects * data.width())?);
                }
            }
        }
        std::thread::sleep(phase.sleep);
        Ok(())
    }

    pub fn store(&self, to: &mut impl Write) -> io::Result<()> {
        self.slices.iter().try_for_each(|slice| to.write_all(slice.words.bytes()))
    }

    pub fn conclude(&self, model: &Model, net: &mut impl Collectives) -> Result<Option<Outcome>> {
        let final_records =
            self.slices.iter().map(|slice| slice.final_record(&self.data, &model.final_results));
        let (mut buffers, mut slices) = (vec![Vec::new(); net.ranks()], Vec::new());
        if net.rank() == 0 {
            slices.extend(final_records);
        } else {
            final_records.for_each(|slice| pack(slice.digest, &slice.words, &mut buffers[0]));
        }
        for buffer in net.all_to_all(buffers)? {
            for (digest, words) in unpack(buffer.as_ref()) {
                slices.push(Slice { digest, ..Slice::new(slices.len(), words.to_vec()) });
            }
        }
        Ok((net.rank() == 0).then(|| self.root.conclude(model, &slices)))
    }

    fn exchange(&mut self, links: Links, words: usize, net: &mut impl Collectives) -> Result<()> {
        let (links, first) = (links.among(self.data.slices)?, self.own.start);
        let (mut buffers, mut hashes) = (BTreeMap::<usize, Vec<u64>>::new(), vec![0u64; self.own.len()]);
        for &(from, to) in &links {
            if self.own.contains(&from) {
                let buffer = buffers.entry(self.owners.owner(to)).or_default();
                self.slices[from - first].write_message(words, buffer);
            } else if self.own.contains(&to) {
                buffers.entry(self.owners.owner(from)).or_default();
            }
        }
        let from_here = buffers.remove(&net.rank()).unwrap_or_default();
        let received = net.exchange(&buffers)?;
        let received = buffers.keys().copied().zip(received.iter().map(AsRef::as_ref));
        let received = received.chain([(net.rank(), &from_here[..])]);
        let mut messages = BTreeMap::from_iter(received.map(|(rank, all)| (rank, all.chunks(1 + words))));
        for &(from, to) in links.iter().filter(|(_, to)| self.own.contains(to)) {
            let message = messages.get_mut(&self.owners.owner(from)).and_then(Iterator::next);
            let message =
                message.with_context(|| format!("the message from slice {from} to slice {to} is missing"))?;
            hashes[to - first] = hash(message, hashes[to - first]);
        }
        self.slices.iter_mut().zip(hashes).for_each(|(slice, seed)| slice.absorb(seed));
        Ok(())
    }

    fn all_to_all(&mut self, percent: f64, net: &mut impl Collectives) -> Result<()> {
        let (mut buffers, mut staying) = (vec![Vec::new(); net.ranks()], Vec::new());
        for (to, words) in self.slices.iter().flat_map(|slice| slice.partition(&self.data, percent)) {
            if self.own.contains(&to) {
                staying.push((to as u64, words));
            } else {
                pack(to as u64, words, &mut buffers[self.owners.owner(to)]);
            }
        }
        let received = net.all_to_all(buffers)?;
        let [earlier, later] = <[_; 2]>::from(received.split_at(net.rank()))
            .map(|buffers| buffers.iter().flat_map(|buffer| unpack(buffer.as_ref())));
        let mut parts = vec![Vec::new(); self.own.len()];
        for (to, words) in earlier.chain(staying).chain(later) {
            parts[to as usize - self.own.start].push(words);
        }
        self.slices = self.slices.iter().zip(parts).map(|(slice, parts)| slice.merged(&parts)).collect();
        Ok(())
    }

    fn collect(&mut self, combine: Combine, everywhere: bool, net: &mut impl Collectives) -> Result<()> {
        let mut own = Vec::new();
        self.slices.iter().for_each(|slice| slice.contribute(&self.data, combine, &mut own));
        let all = match combine {
            Combine::Gather(objects) => net.gather(own, &self.counts(objects, 1, net.ranks()), everywhere)?,
            Combine::Reduce(objects) => {
                // A rank may have no slice.
                own.resize(1 + objects * self.data.width(), 0);
                net.reduce(own, everywhere)?
            }
        };
        if net.rank() == 0 {
            self.root.absorb(&all);
        }
        if everywhere {
            self.absorb_broadcast(&all);
        }
        Ok(())
    }

    fn absorb_broadcast(&mut self, words: &[u64]) {
        let received = hash(words, 0);
        self.slices.iter_mut().for_each(|slice| slice.absorb(received));
    }

    /// The number of words that each rank has of `objects` objects, plus `extra` words per slice.
    fn counts(&self, objects: usize, extra: usize, ranks: usize) -> Vec<usize> {
        let slices = (0..ranks).map(|rank| self.owners.range(rank));
        slices.map(|slices| extra * slices.len() + self.data.share(objects, slices).len()).collect()
    }

    /// Splits `own`, which is this rank's share of `objects` objects, among the rank's slices.
    fn shares<'a>(&self, objects: usize, own: &'a [u64]) -> Vec<(usize, &'a [u64])> {
        let end = |slice| self.data.share(objects, self.own.start..slice).len();
        self.own.clone().map(|index| (index, &own[end(index)..end(index + 1)])).collect()
    }
}

/// Appends a record to a buffer: its label, its length and its words.
fn pack(label: u64, words: &[u64], buffer: &mut Vec<u64>) {
    buffer.extend([label, words.len() as u64]);
    buffer.extend_from_slice(words);
}

fn unpack(mut buffer: &[u64]) -> impl Iterator<Item = (u64, &[u64])> {
    std::iter::from_fn(move || {
        let (&[label, length], rest) = buffer.split_first_chunk()?;
        let words;
        (words, buffer) = rest.split_at_checked(length as usize)?;
        Some((label, words))
    })
}
