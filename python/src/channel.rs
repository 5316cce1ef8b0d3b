//! Communication of bytes among a group of ranks.

use std::sync::atomic::Ordering;

use newt::script::Labelled;
use newt::{Comm, CommError, Envelope, Group, Received, Request, Tag};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde_bytes::ByteBuf;

use crate::memory::{Bytes, Memory};
use crate::reduction::{self, Reduction};
use crate::runtime::{IS_IN_JOB, with_rank};

/// A message's sender, tag, bytes and label.
type Message = (usize, Tag, Bytes, String);

/// The job's ranks, or some of them. Each collective takes the name that messages are to give it.
#[pyclass(frozen, module = "newt._native")]
pub struct Channel(Option<Group>);

impl Channel {
    #[inline]
    fn call<T: Send>(
        &self,
        py: Python,
        words: &[&str],
        call: impl FnOnce(&mut Comm) -> Result<T, CommError> + Send,
    ) -> PyResult<T> {
        with_rank(py, |rank| {
            let comm = rank.comm();
            comm.describe_calls_as(words);
            Ok(match &self.0 {
                Some(group) => call(&mut *comm.within(group)?),
                None => call(comm),
            }?)
        })
    }
}

#[pymethods]
impl Channel {
    #[new]
    fn new(id: u64, ranks: Vec<u32>) -> Channel {
        Channel((id != 0).then(|| Group::with_id(id, ranks)))
    }

    fn free(&self, py: Python) -> PyResult<()> {
        with_rank(py, |rank| {
            self.0.iter().for_each(|group| rank.comm().forget(group));
            Ok(())
        })
    }

    fn barrier(&self, py: Python) -> PyResult<()> {
        self.call(py, &["called Barrier"], Comm::barrier)
    }

    fn broadcast(
        &self,
        py: Python,
        name: &str,
        buffer: &Bound<PyAny>,
        root: usize,
        is_root: bool,
    ) -> PyResult<()> {
        let mut memory = Memory::of(buffer)?;
        // The runtime's call takes a slice to write to, although it only reads the root's.
        let mut copy = (is_root && memory.writable().is_err()).then(|| memory.as_ref().to_vec());
        let bytes = copy.as_deref_mut().map_or_else(|| memory.writable(), Ok)?;
        self.call(py, &["called ", name], |comm| comm.broadcast_slice(root, bytes))
    }

    /// Broadcasts bytes whose length only the root knows.
    fn announce(&self, py: Python, name: &str, bytes: Option<&[u8]>, root: usize) -> PyResult<Bytes> {
        self.call(py, &["called ", name], |comm| {
            comm.broadcast(root, bytes.map(ByteBuf::from)).map(Bytes::new)
        })
    }

    fn all_gather(&self, py: Python, name: &str, buffer: &Bound<PyAny>) -> PyResult<Vec<Bytes>> {
        let memory = Memory::of(buffer)?;
        self.call(py, &["called ", name], |comm| comm.all_gather_slice(memory.as_ref()).map(Bytes::of_each))
    }

    fn gather(
        &self,
        py: Python,
        name: &str,
        buffer: &Bound<PyAny>,
        root: usize,
    ) -> PyResult<Option<Vec<Bytes>>> {
        let memory = Memory::of(buffer)?;
        self.call(py, &["called ", name], |comm| {
            Ok(comm.gather_slice(root, memory.as_ref())?.map(Bytes::of_each))
        })
    }

    fn scatter(&self, py: Python, name: &str, buffers: Vec<Bound<PyAny>>, root: usize) -> PyResult<Bytes> {
        let memories = Memory::of_each(&buffers)?;
        let slices = Vec::from_iter(memories.iter().map(AsRef::as_ref));
        self.call(py, &["called ", name], |comm| comm.scatter_slices::<u8>(root, &slices).map(Bytes::new))
    }

    fn all_to_all(&self, py: Python, name: &str, buffers: Vec<Bound<PyAny>>) -> PyResult<Vec<Bytes>> {
        let memories = Memory::of_each(&buffers)?;
        self.call(py, &["called ", name], |comm| comm.all_to_all_slices::<u8>(&memories).map(Bytes::of_each))
    }

    /// Reduces all ranks' bytes with a Python function. With `prefix`, a rank gets the reduction of the ranks up to its
    /// own, which is included if `prefix` is true.
    fn fold(
        &self,
        py: Python,
        name: &str,
        own: &[u8],
        combine: Py<PyAny>,
        prefix: Option<bool>,
    ) -> PyResult<Option<Bytes>> {
        let raised = Mutex::new(None);
        let op = |left: ByteBuf, right: ByteBuf| {
            let combined = Python::attach(|py| {
                let combined = combine.call1(py, (PyBytes::new(py, &left), PyBytes::new(py, &right)))?;
                Ok::<_, PyErr>(ByteBuf::from(combined.extract::<&[u8]>(py)?))
            });
            combined.map_err(|error| _ = raised.lock().get_or_insert(error)).unwrap_or(left)
        };
        let reduced = self.call(py, &["called ", name], |comm| match prefix {
            None => comm.all_reduce(ByteBuf::from(own), op).map(Some),
            Some(true) => comm.scan(ByteBuf::from(own), op).map(Some),
            Some(false) => comm.exclusive_scan(ByteBuf::from(own), op),
        })?;
        raised.into_inner().map_or(Ok(reduced.map(Bytes::new)), Err)
    }

    /// Reduces arrays of numbers from `source`, or in place, into `target`. Returns false, and does nothing, unless
    /// the two are alike and the runtime has the operation for their type.
    fn all_reduce(
        &self,
        py: Python,
        name: &str,
        source: Option<&Bound<PyAny>>,
        target: &Bound<PyAny>,
        op: &str,
    ) -> PyResult<bool> {
        let (source, mut target) = (source.map(Memory::of).transpose()?, Memory::of(target)?);
        let is_alike =
            |it: &Memory| it.element() == target.element() && it.as_ref().len() == target.as_ref().len();
        let Some(kernel) = reduction::kernel(&target, op).filter(|_| source.iter().all(is_alike)) else {
            return Ok(false);
        };
        source.map_or(Ok(()), |source| target.copy_from(&source))?;
        let bytes = target.writable()?;
        let words = ["called ", name, " of ", kernel.type_name, " with ", op];
        self.call(py, &words, |comm| kernel.all_reduce(comm, bytes)).map(|()| true)
    }

    /// Starts an all-reduce of numbers, unless the runtime lacks the operation for their type.
    fn start_all_reduce(
        &self,
        py: Python,
        name: &str,
        source: &Bound<PyAny>,
        op: &str,
    ) -> PyResult<Option<Reduction>> {
        let source = Memory::of(source)?;
        let start = |kernel: reduction::Kernel| {
            let words = ["called ", name, " of ", kernel.type_name, " with ", op];
            self.call(py, &words, |comm| kernel.start_all_reduce(comm, source.as_ref()))
        };
        reduction::kernel(&source, op).map(start).transpose()
    }

    fn send(
        &self,
        py: Python,
        to: usize,
        tag: Tag,
        pieces: Vec<Bound<PyAny>>,
        label: &str,
        waits: bool,
    ) -> PyResult<()> {
        let memories = Memory::of_each(&pieces)?;
        let slices = Vec::from_iter(memories.iter().map(AsRef::as_ref));
        self.call(py, &[], |comm| comm.send_labelled((to, tag), &slices, label, waits))
    }

    fn receive(&self, py: Python, from: Option<usize>, tag: Option<Tag>) -> PyResult<Message> {
        self.call(py, &[], |comm| {
            refuse_to_wait_alone(|| Ok(comm.try_probe(from, tag)?.is_some()))?;
            comm.receive_labelled(from, tag).map(message)
        })
    }

    fn start_receive(&self, py: Python, from: Option<usize>, tag: Option<Tag>) -> PyResult<Receive> {
        self.call(py, &[], |comm| Ok(Receive(Mutex::new(Some(comm.start_receive_labelled(from, tag)?)))))
    }

    /// The sender, the tag and the length of the next such message.
    fn probe(
        &self,
        py: Python,
        from: Option<usize>,
        tag: Option<Tag>,
        waits: bool,
    ) -> PyResult<Option<(usize, Tag, usize)>> {
        let found = self.call(py, &[], |comm| match comm.try_probe(from, tag)? {
            None if waits => {
                refuse_to_wait_alone(|| Ok(false)).and_then(|()| comm.probe(from, tag).map(Some))
            }
            found => Ok(found),
        })?;
        Ok(found.map(|Envelope { sender, tag, bytes, .. }| (sender, tag, bytes)))
    }
}

/// Outside a job, no coordinator looks for deadlocks, and no other rank could send a message that has not arrived.
fn refuse_to_wait_alone(has_arrived: impl FnOnce() -> Result<bool, CommError>) -> Result<(), CommError> {
    if IS_IN_JOB.load(Ordering::Relaxed) || has_arrived()? {
        return Ok(());
    }
    Err(CommError::Misuse("deadlock: the only rank waits for a message that it has not sent".into()))
}

fn message(Received { sender, tag, value, .. }: Received<Labelled>) -> Message {
    (sender, tag, Bytes::new(value.bytes), value.label)
}

/// A receive that has started.
#[pyclass(frozen, module = "newt._native")]
pub struct Receive(Mutex<Option<Request<Received<Labelled>>>>);

#[pymethods]
impl Receive {
    fn test(&self, py: Python) -> PyResult<bool> {
        with_rank(py, |rank| {
            Ok(self.0.lock().as_mut().map_or(Ok(true), |request| rank.comm().test(request))?)
        })
    }

    /// The message, or `None` if it was taken before or the receive was cancelled.
    fn wait(&self, py: Python) -> PyResult<Option<Message>> {
        with_rank(py, |rank| {
            let Some(mut request) = self.0.lock().take() else { return Ok(None) };
            refuse_to_wait_alone(|| rank.comm().test(&mut request))?;
            Ok(Some(message(rank.comm().wait(request)?)))
        })
    }

    fn cancel(&self, py: Python) -> PyResult<bool> {
        with_rank(py, |rank| Ok(self.0.lock().take_if(|request| rank.comm().cancel(request)).is_some()))
    }
}

/// Waits until one of the receives has its message.
#[pyfunction]
pub fn wait_any(py: Python, receives: Vec<Py<Receive>>) -> PyResult<()> {
    with_rank(py, |rank| {
        // The same receive may be listed twice.
        let mut guards = Vec::from_iter(receives.iter().filter_map(|receive| receive.get().0.try_lock()));
        let mut requests = Vec::from_iter(guards.iter_mut().filter_map(|guard| guard.as_mut()));
        refuse_to_wait_alone(|| {
            requests.iter_mut().try_fold(false, |any, it| Ok(any | rank.comm().test(it)?))
        })?;
        Ok(rank.comm().wait_any(&mut requests).map(drop)?)
    })
}
