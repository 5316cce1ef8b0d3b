//! One random call, and the check of what it returns.

use newt::{ANY_RANK, ANY_TAG, Comm, Numbers, Request, Result, ensure};

use super::model::{Dice, mix, mix_all, reduced};

/// Lengths on both sides of each size at which the runtime changes its method.
const LENGTHS: [usize; 12] = [0, 1, 2, 10, 11, 19, 300, 1100, 2100, 9001, 40_000, 150_001];
/// Calls in which every pair of ranks talks use only the shorter lengths.
const SHORT_LENGTHS: usize = 10;
/// More messages than a queue or a heap in shared memory holds.
const BURST: u32 = 300;

/// Waits for a request, and checks its outcome.
pub type Pending = Box<dyn FnOnce(&mut Comm) -> Result<()>>;

pub struct Call {
    pub number: u64,
    /// The group's ranks, numbered within the whole job.
    pub ranks: Vec<usize>,
    pub own: usize,
    /// The same on all ranks.
    pub dice: Dice,
}

fn check(number: u64, found: &[u32], expected: &[u32]) -> Result<()> {
    let (lengths, first) =
        ((found.len(), expected.len()), found.iter().zip(expected).position(|(a, b)| a != b));
    ensure!(found == expected, "call {number} differs from the model at {first:?}; lengths {lengths:?}");
    Ok(())
}

/// Arrays in a row, each after its length.
fn joined<A: AsRef<[u32]>>(arrays: impl IntoIterator<Item = A>) -> Vec<u32> {
    let mut all = Vec::new();
    for array in arrays {
        all.push(array.as_ref().len() as u32);
        all.extend(array.as_ref());
    }
    all
}

impl Call {
    /// What the group's rank `from` has for its rank `to`.
    fn array(&self, from: usize, to: usize, length: usize) -> Vec<u32> {
        let first = Dice::new(&[self.number, self.ranks[from] as u64, to as u64]).next() as u32;
        (0..length as u32).map(|at| first.wrapping_add(at.wrapping_mul(first | 1))).collect()
    }

    /// Like `array`, but the length differs from pair to pair, and may be zero.
    fn ragged(&self, from: usize, to: usize, length: usize) -> Vec<u32> {
        self.array(from, to, length * ((from + 2 * to) % 3) / 2)
    }

    fn later<T: 'static>(
        &self,
        mut request: Request<T>,
        read: fn(T) -> Vec<u32>,
        expected: Vec<u32>,
    ) -> Pending {
        let number = self.number;
        Box::new(move |comm| {
            comm.test(&mut request)?;
            check(number, &read(comm.wait(request)?), &expected)
        })
    }

    /// Makes the call. What it returns at once is checked, and added to `digest`.
    pub fn make(mut self, comm: &mut Comm, digest: &mut u64) -> Result<Vec<Pending>> {
        let (own, size) = (self.own, self.ranks.len());
        let (kind, root) = (self.dice.below(31), self.dice.below(size));
        let (long, short) =
            (LENGTHS[self.dice.below(LENGTHS.len())], LENGTHS[self.dice.below(SHORT_LENGTHS)]);
        let (next, previous) = ((own + root) % size, (own + size - root) % size);
        let tag = self.number as u32;

        let whole = |length| self.array(own, 0, length);
        let total = |ranks: usize, to, length| reduced((0..ranks).map(|from| self.array(from, to, length)));
        let at_root = |expected: Vec<u32>| if own == root { expected } else { Vec::new() };
        let outgoing = || Vec::from_iter((0..size).map(|to| self.ragged(own, to, short)));
        let incoming = |to| joined((0..size).map(|from| self.ragged(from, to, short)));
        let equal_parts = || Vec::from_iter((0..size).map(|to| self.array(own, to, short)));
        let edges = [next, previous].map(|to| self.ragged(own, to, long));
        let (values, slices) =
            ([(next, &edges[0]), (previous, &edges[1])], [(next, &*edges[0]), (previous, &*edges[1])]);
        let halo = || joined([next, previous].map(|from| self.ragged(from, own, long)));
        let in_place = |call: &mut dyn FnMut(&mut [u32]) -> Result<(), newt::CommError>| {
            let mut array = whole(long);
            call(&mut array).map(|()| array)
        };

        let mut pending = Vec::new();
        let (found, expected) = match kind {
            0 => (comm.all_reduce(whole(short), mix_all)?, total(size, 0, short)),
            1..=3 => (in_place(&mut |array| comm.all_reduce_slice(array, mix))?, total(size, 0, long)),
            4 => (
                comm.reduce(root, whole(short), mix_all)?.unwrap_or_default(),
                at_root(total(size, 0, short)),
            ),
            5 => (
                comm.reduce_slice(root, &whole(long), mix)?.unwrap_or_default(),
                at_root(total(size, 0, long)),
            ),
            6 => (comm.reduce_scatter(&equal_parts(), mix_all)?, total(size, own, short)),
            7 => (comm.reduce_scatter_slices(&equal_parts(), mix)?, total(size, own, short)),
            8 => (comm.scan(whole(short), mix_all)?, total(own + 1, 0, short)),
            9 => (comm.exclusive_scan(whole(short), mix_all)?.unwrap_or_default(), total(own, 0, short)),
            10 => (in_place(&mut |array| comm.scan_slice(array, mix))?, total(own + 1, 0, long)),
            11 => (comm.broadcast(root, Some(whole(long)))?, self.array(root, 0, long)),
            12 | 13 => (in_place(&mut |array| comm.broadcast_slice(root, array))?, self.array(root, 0, long)),
            14 => (joined(comm.all_gather(&outgoing()[0])?), incoming(0)),
            15 => (joined(comm.all_gather_slice(&outgoing()[0])?), incoming(0)),
            16 => {
                (joined(comm.gather(root, &outgoing()[root])?.unwrap_or_default()), at_root(incoming(root)))
            }
            17 => (
                joined(comm.gather_slice(root, &outgoing()[root])?.unwrap_or_default()),
                at_root(incoming(root)),
            ),
            18 => (comm.scatter(root, Some(&outgoing()))?, self.ragged(root, own, short)),
            19 => {
                let part =
                    comm.scatter_slices(root, &Vec::from_iter(outgoing().iter().map(Vec::as_slice)))?;
                (part.to_vec(), self.ragged(root, own, short))
            }
            20 => (joined(comm.all_to_all(&outgoing())?), incoming(own)),
            21 => (joined(comm.all_to_all_slices(&outgoing())?), incoming(own)),
            22 => {
                outgoing().iter().enumerate().try_for_each(|(to, array)| comm.send_slice(to, array))?;
                comm.barrier()?;
                let arrays: Result<Vec<_>, _> =
                    comm.inbox().messages().map(|message| message.slice()).collect();
                (joined(arrays?), incoming(own))
            }
            // In an exchange, each rank may choose whether to wait.
            23 if own % 2 == 0 => (joined(comm.exchange(values)?), halo()),
            24 if own % 3 == 0 => (joined(comm.exchange_slices(slices)?), halo()),
            23 => return Ok(vec![self.later(comm.start_exchange(values)?, joined, halo())]),
            24 => return Ok(vec![self.later(comm.start_exchange_slices(slices)?, joined, halo())]),
            25 => {
                let request = comm.start_all_reduce(whole(short), mix_all)?;
                return Ok(vec![self.later(request, |array| array, total(size, 0, short))]);
            }
            26 => {
                let request = comm.start_all_reduce_slice(&whole(long), mix)?;
                return Ok(vec![self.later(request, |array| array.to_vec(), total(size, 0, long))]);
            }
            27 => {
                // The second message is received first.
                comm.send_slice_now(next, tag, &edges[0])?;
                comm.send_now(next, !tag, &own)?;
                let sender: usize = comm.receive(previous, !tag)?.value;
                let envelope = comm.probe(previous, ANY_TAG)?;
                let array = comm.receive_slice::<u32>(sender, envelope.tag)?;
                ensure!(
                    (envelope.bytes, array.sender, array.tag) == (4 * array.value.len(), previous, tag),
                    "a wrong envelope"
                );
                (array.value.to_vec(), self.ragged(previous, own, long))
            }
            28 => {
                // Both messages fit both receives, so only their order matches them.
                let (first, second) =
                    (comm.start_receive(previous, tag)?, comm.start_receive_slice(previous, tag)?);
                pending.push(self.later(first, |it| it.value, self.array(previous, 0, short)));
                pending.push(self.later(
                    second,
                    |it| Numbers::as_ref(&it.value).to_vec(),
                    self.ragged(previous, own, long),
                ));
                for send in
                    [comm.start_send(next, tag, &whole(short))?, comm.start_send_slice(next, tag, &edges[0])?]
                {
                    pending.push(self.later(send, |()| Vec::new(), Vec::new()));
                }
                (Vec::new(), Vec::new())
            }
            29 => {
                comm.send_now(root, tag, &outgoing()[root])?;
                let mut arrays = vec![Vec::new(); if own == root { size } else { 0 }];
                for _ in 0..arrays.len() {
                    let message = comm.receive(ANY_RANK, tag)?;
                    arrays[message.sender] = message.value;
                }
                (joined(arrays), at_root(incoming(root)))
            }
            _ => {
                (0..BURST).try_for_each(|number| comm.send_slice_now(next, tag, &[number; 30]))?;
                let arrays: Result<Vec<_>, _> =
                    (0..BURST).map(|_| comm.receive_slice::<u32>(previous, tag)).collect();
                (joined(arrays?.iter().map(|it| &it.value)), joined((0..BURST).map(|number| [number; 30])))
            }
        };
        check(self.number, &found, &expected)?;
        *digest = found.iter().fold(*digest, |digest, &word| digest.rotate_left(7) ^ u64::from(word));
        Ok(pending)
    }
}
