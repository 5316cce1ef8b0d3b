//! Collectives over Open MPI, whose library is loaded at run time so that building NEWT does not need it.
#![allow(unsafe_code)] // MPI is a C library. Only this module's safe methods call it.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Context, ensure};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use newt::Result;

use super::ranks::Collectives;

/// In Open MPI, every handle is a pointer.
type Handle = *mut c_void;
type Input = *const u64;
type Output = *mut u64;
type Counts = *const c_int;

const ROOT: c_int = 0;
const TAG: c_int = 0;
/// Room for Open MPI's `MPI_Status`, which has 24 bytes.
type Status = [u64; 8];

/// Calls an MPI function, whose arguments are given with their C types.
macro_rules! mpi {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        // SAFETY: the types are those of the MPI standard, and each caller passes buffers of the lengths that it
        // names, which outlive the transfer.
        let code = unsafe { $library.get::<unsafe extern "C" fn($($type),*) -> c_int>(stringify!($name))?($($argument),*) };
        ensure!(code == 0, "{} failed with code {code}", stringify!($name));
    }};
}

pub(super) struct World {
    /// The library is never unloaded, because it holds the code of MPI's threads and exit handlers.
    library: ManuallyDrop<Library>,
    world: Handle,
    word: Handle,
    sum: Handle,
    rank: c_int,
    ranks: c_int,
}

/// The lengths and offsets of consecutive parts of a buffer, as `MPI_Gatherv` and `MPI_Scatterv` take them.
struct Layout {
    counts: Vec<c_int>,
    starts: Vec<c_int>,
    total: usize,
}

fn count(words: usize) -> Result<c_int> {
    words.try_into().context("MPI moves at most 16 GiB in one call")
}

impl Layout {
    fn of(parts: impl IntoIterator<Item = usize>) -> Result<Layout> {
        let mut layout = Layout { counts: Vec::new(), starts: Vec::new(), total: 0 };
        for words in parts {
            layout.counts.push(count(words)?);
            layout.starts.push(count(layout.total)?);
            layout.total += words;
        }
        Ok(layout)
    }
}

impl World {
    pub fn init(path: &Path) -> Result<World> {
        // SAFETY: the library is Open MPI, whose start-up code is sound. Its plug-ins need its symbols to be global.
        let library = ManuallyDrop::new(unsafe { Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL) }?);
        // SAFETY: only the address of the object is taken, which is how Open MPI defines these handles.
        let handle = |name: &str| unsafe { library.get::<Handle>(name) }.map(|symbol| symbol.into_raw());
        let (world, word, sum) =
            (handle("ompi_mpi_comm_world")?, handle("ompi_mpi_uint64_t")?, handle("ompi_mpi_op_sum")?);
        let (mut rank, mut ranks) = (0, 0);
        mpi!(library, MPI_Init(null_mut() => Handle, null_mut() => Handle));
        mpi!(library, MPI_Comm_rank(world => Handle, &mut rank => *mut c_int));
        mpi!(library, MPI_Comm_size(world => Handle, &mut ranks => *mut c_int));
        Ok(World { library, world, word, sum, rank, ranks })
    }

    pub fn finalize(self) -> Result<()> {
        mpi!(self.library, MPI_Finalize());
        Ok(())
    }

    fn receive(&self, from: c_int) -> Result<Vec<u64>> {
        let (mut status, mut length) = (Status::default(), 0);
        mpi!(self.library, MPI_Probe(from => c_int, TAG => c_int, self.world => Handle, &mut status => *mut Status));
        mpi!(self.library, MPI_Get_count(&status => *const Status, self.word => Handle, &mut length => *mut c_int));
        let mut words = vec![0; usize::try_from(length)?];
        mpi!(self.library, MPI_Recv(words.as_mut_ptr() => Output, length => c_int, self.word => Handle,
            from => c_int, TAG => c_int, self.world => Handle, &mut status => *mut Status));
        Ok(words)
    }

    /// Checks that `counts` has an entry per rank, and that this rank's equals `own`, before C relies on
    /// them.
    fn layout(&self, counts: &[usize], own: Option<usize>) -> Result<Layout> {
        let fits = counts.len() == self.ranks() && own.is_none_or(|own| own == counts[self.rank()]);
        ensure!(fits, "the counts do not fit the ranks");
        Layout::of(counts.iter().copied())
    }
}

impl Collectives for World {
    type Received = Vec<u64>;

    fn rank(&self) -> usize {
        self.rank as usize
    }

    fn ranks(&self) -> usize {
        self.ranks as usize
    }

    fn exchange(&mut self, buffers: &BTreeMap<usize, Vec<u64>>) -> Result<Vec<Vec<u64>>> {
        let lengths = Layout::of(buffers.values().map(Vec::len))?.counts;
        let mut requests: Vec<Handle> = vec![null_mut(); buffers.len()];
        for (((&to, words), &length), request) in buffers.iter().zip(&lengths).zip(&mut requests) {
            mpi!(self.library, MPI_Isend(words.as_ptr() => Input, length => c_int, self.word => Handle,
                to as c_int => c_int, TAG => c_int, self.world => Handle, request => *mut Handle));
        }
        let received = buffers.keys().map(|&from| self.receive(from as c_int)).collect();
        mpi!(self.library, MPI_Waitall(requests.len() as c_int => c_int, requests.as_mut_ptr() => *mut Handle,
            null_mut() => Handle));
        received
    }

    fn all_to_all(&mut self, mut buffers: Vec<Vec<u64>>) -> Result<Vec<Vec<u64>>> {
        // Pairwise exchanges are what `MPI_Alltoallv` does too, but they need no copies into and out of one
        // buffer.
        let own = std::mem::take(&mut buffers[self.rank()]);
        let others = buffers.into_iter().enumerate().filter(|(rank, _)| *rank != self.rank()).collect();
        let mut received = self.exchange(&others)?;
        received.insert(self.rank(), own);
        Ok(received)
    }

    fn gather(&mut self, own: Vec<u64>, counts: &[usize], everywhere: bool) -> Result<Vec<u64>> {
        let (Layout { counts, starts, total }, length) =
            (self.layout(counts, Some(own.len()))?, count(own.len())?);
        let mut all = vec![0; if everywhere || self.rank == ROOT { total } else { 0 }];
        if everywhere {
            mpi!(self.library, MPI_Allgatherv(own.as_ptr() => Input, length => c_int, self.word => Handle,
                all.as_mut_ptr() => Output, counts.as_ptr() => Counts, starts.as_ptr() => Counts, self.word => Handle,
                self.world => Handle));
        } else {
            mpi!(self.library, MPI_Gatherv(own.as_ptr() => Input, length => c_int, self.word => Handle,
                all.as_mut_ptr() => Output, counts.as_ptr() => Counts, starts.as_ptr() => Counts, self.word => Handle,
                ROOT => c_int, self.world => Handle));
        }
        Ok(all)
    }

    fn reduce(&mut self, own: Vec<u64>, everywhere: bool) -> Result<Vec<u64>> {
        let (mut sums, length) = (vec![0; own.len()], count(own.len())?);
        if everywhere {
            mpi!(self.library, MPI_Allreduce(own.as_ptr() => Input, sums.as_mut_ptr() => Output, length => c_int,
                self.word => Handle, self.sum => Handle, self.world => Handle));
        } else {
            mpi!(self.library, MPI_Reduce(own.as_ptr() => Input, sums.as_mut_ptr() => Output, length => c_int,
                self.word => Handle, self.sum => Handle, ROOT => c_int, self.world => Handle));
        }
        Ok(sums)
    }

    fn scatter(&mut self, all: Vec<u64>, counts: &[usize]) -> Result<Vec<u64>> {
        let Layout { counts, starts, total } = self.layout(counts, None)?;
        ensure!(self.rank != ROOT || all.len() == total, "the counts do not fit the data");
        let length = counts[self.rank()];
        let mut own = vec![0; length as usize];
        mpi!(self.library, MPI_Scatterv(all.as_ptr() => Input, counts.as_ptr() => Counts, starts.as_ptr() => Counts,
            self.word => Handle, own.as_mut_ptr() => Output, length => c_int, self.word => Handle, ROOT => c_int,
            self.world => Handle));
        Ok(own)
    }

    fn broadcast(&mut self, mut words: Vec<u64>, total_words: usize) -> Result<Vec<u64>> {
        let length = count(total_words)?;
        words.resize(total_words, 0);
        mpi!(self.library, MPI_Bcast(words.as_mut_ptr() => Output, length => c_int, self.word => Handle,
            ROOT => c_int, self.world => Handle));
        Ok(words)
    }
}
