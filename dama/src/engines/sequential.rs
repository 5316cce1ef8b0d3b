//! The collectives of a single rank, which return their input. They make the sequential baseline.

use std::collections::BTreeMap;

use newt::Result;

use super::ranks::Collectives;

pub(super) struct SingleRank;

impl Collectives for SingleRank {
    type Received = Vec<u64>;

    fn rank(&self) -> usize {
        0
    }

    fn ranks(&self) -> usize {
        1
    }

    fn exchange(&mut self, buffers: &BTreeMap<usize, Vec<u64>>) -> Result<Vec<Vec<u64>>> {
        Ok(buffers.values().cloned().collect())
    }

    fn all_to_all(&mut self, buffers: Vec<Vec<u64>>) -> Result<Vec<Vec<u64>>> {
        Ok(buffers)
    }

    fn gather(&mut self, own: Vec<u64>, _: &[usize], _: bool) -> Result<Vec<u64>> {
        Ok(own)
    }

    fn reduce(&mut self, own: Vec<u64>, _: bool) -> Result<Vec<u64>> {
        Ok(own)
    }

    fn scatter(&mut self, all: Vec<u64>, _: &[usize]) -> Result<Vec<u64>> {
        Ok(all)
    }

    fn broadcast(&mut self, words: Vec<u64>, _: usize) -> Result<Vec<u64>> {
        Ok(words)
    }
}
