//! Runs a model as a NEWT BSP program.

use std::collections::BTreeMap;

use newt::{Comm, Next, Numbers, Output, Program, Result};
use newt_parallel::stage;
use serde::{Deserialize, Serialize};

use super::ranks::{Collectives, Rank};
use crate::model::{Model, Phase, Step};

/// Every stage ends with a barrier that the model did not ask for. To make that barrier's cost negligible, a
/// stage runs enough iterations for about this many operations per rank.
const STAGE_OPERATIONS: u64 = 1 << 20;
const MAX_STAGE_ITERATIONS: u64 = 100;

#[derive(clap::Args, Serialize, Deserialize)]
pub(super) struct BspProgram {
    #[arg(skip)]
    pub model: Model,
}

impl BspProgram {
    fn iterations_per_stage(&self, phase: &Phase, ranks: usize) -> u64 {
        let objects = self.model.data.objects.div_ceil(self.model.data.slices);
        let operations = phase.steps.iter().map(|step| match step {
            Step::Local(work) => work.operations(objects),
            Step::Update | Step::AllToAll(_) | Step::Collect { .. } => objects as u64,
            Step::Exchange(_, sent) | Step::Scatter(sent) | Step::Broadcast(sent) => *sent as u64,
        });
        let slices = self.model.data.slices.div_ceil(ranks) as u64;
        let operations = operations.map(|operations| operations.saturating_mul(slices));
        let operations = operations.fold(1 + 10 * phase.sleep.as_micros() as u64, u64::saturating_add);
        (STAGE_OPERATIONS / operations).clamp(1, MAX_STAGE_ITERATIONS.min(stage::max_iterations(ranks)))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Iterate;

impl Program for BspProgram {
    type Fixed = ();
    /// The rank's data, and the number of iterations done.
    type State = (Rank, u64);
    type Stage = Iterate;

    fn start(&self, comm: &mut Comm) -> Result<((), (Rank, u64), Iterate)> {
        Ok(((), (Rank::generate(self.model.data, comm)?, 0), Iterate))
    }

    fn step(&self, _: Iterate, _: &(), state: &mut (Rank, u64), comm: &mut Comm) -> Result<Next<Iterate>> {
        let (rank, done) = state;
        let (scratch, first) = (comm.scratch().to_owned(), *done);
        while let Some(phase) = self.model.phase_of(*done) {
            if *done - first >= self.iterations_per_stage(phase, comm.ranks()) {
                comm.progress(*done as f64 / self.model.iterations() as f64, "iterations", *done as f64);
                return Ok(Next::Stage(Iterate));
            }
            rank.iterate(phase, comm, &scratch)?;
            *done += 1;
        }
        Ok(Next::Finish)
    }

    fn finish(&self, _: &(), (rank, _): &(Rank, u64), comm: &mut Comm, out: &mut Output) -> Result<()> {
        if self.model.final_results.store {
            rank.store(out)?;
        }
        rank.conclude(&self.model, comm)?.map_or(Ok(()), |outcome| out.result(&outcome))
    }
}

impl Collectives for Comm {
    type Received = Numbers<u64>;

    fn rank(&self) -> usize {
        Comm::rank(self)
    }

    fn ranks(&self) -> usize {
        Comm::ranks(self)
    }

    fn exchange(&mut self, buffers: &BTreeMap<usize, Vec<u64>>) -> Result<Vec<Numbers<u64>>> {
        Ok(self.exchange_slices(buffers.iter().map(|(&to, words)| (to, &words[..])))?)
    }

    fn all_to_all(&mut self, buffers: Vec<Vec<u64>>) -> Result<Vec<Numbers<u64>>> {
        Ok(self.all_to_all_slices(&buffers)?)
    }

    fn gather(&mut self, own: Vec<u64>, _: &[usize], everywhere: bool) -> Result<Vec<u64>> {
        let all = if everywhere { Some(self.all_gather(&own)?) } else { Comm::gather(self, 0, &own)? };
        Ok(all.unwrap_or_default().concat())
    }

    fn reduce(&mut self, mut own: Vec<u64>, _: bool) -> Result<Vec<u64>> {
        self.all_reduce_slice(&mut own, u64::wrapping_add)?;
        Ok(own)
    }

    fn scatter(&mut self, all: Vec<u64>, counts: &[usize]) -> Result<Vec<u64>> {
        let mut rest = &all[..];
        let parts: Vec<_> = counts.iter().map(|&count| rest.split_off(..count).unwrap_or_default()).collect();
        Ok(self.all_to_all_slices(&parts)?[0].to_vec())
    }

    fn broadcast(&mut self, words: Vec<u64>, _: usize) -> Result<Vec<u64>> {
        Ok(Comm::broadcast(self, 0, Some(words))?)
    }
}
