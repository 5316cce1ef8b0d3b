//! MPI's standard operations on arrays of the runtime's number types.

use bytemuck::{cast_slice, cast_slice_mut};
use newt::{Comm, CommError, Number, Numbers, Request};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::memory::{Bytes, Memory};
use crate::runtime::with_rank;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Op {
    Sum,
    Product,
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
}

trait Element: Number {
    fn apply(op: Op, left: Self, right: Self) -> Self;
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Element for $integer {
            #[inline(always)]
            fn apply(op: Op, left: Self, right: Self) -> Self {
                match op {
                    Op::Sum => left.wrapping_add(right),
                    Op::Product => left.wrapping_mul(right),
                    Op::Min => left.min(right),
                    Op::Max => left.max(right),
                    Op::BitAnd => left & right,
                    Op::BitOr => left | right,
                    Op::BitXor => left ^ right,
                }
            }
        }
    )*};
}
integers!(u8 u32 u64 i32 i64);

macro_rules! floats {
    ($($float:ty)*) => {$(
        impl Element for $float {
            #[inline(always)]
            fn apply(op: Op, left: Self, right: Self) -> Self {
                match op {
                    Op::Product => left * right,
                    Op::Min => newt::min(left, right),
                    Op::Max => newt::max(left, right),
                    _ => left + right,
                }
            }
        }
    )*};
}
floats!(f32 f64);

/// An operation on one type of numbers.
#[derive(Clone, Copy)]
pub struct Kernel {
    /// NumPy's name for the type.
    pub type_name: &'static str,
    op: Op,
    all_reduce: fn(&mut Comm, &mut [u8], Op) -> Result<(), CommError>,
    start: fn(&mut Comm, &[u8], Op) -> Result<Reduction, CommError>,
}

impl Kernel {
    fn of<N: Element>(type_name: &'static str, op: Op, memory: &Memory) -> Option<Kernel> {
        let is_aligned = memory.as_ref().as_ptr().cast::<N>().is_aligned();
        is_aligned.then_some(Kernel { type_name, op, all_reduce: all_reduce::<N>, start: start::<N> })
    }

    pub fn all_reduce(self, comm: &mut Comm, bytes: &mut [u8]) -> Result<(), CommError> {
        (self.all_reduce)(comm, bytes, self.op)
    }

    pub fn start_all_reduce(self, comm: &mut Comm, bytes: &[u8]) -> Result<Reduction, CommError> {
        (self.start)(comm, bytes, self.op)
    }
}

/// The kernel for an array and the name of an operation. Python reduces the rarer pairs itself, with NumPy.
pub fn kernel(array: &Memory, name: &str) -> Option<Kernel> {
    let (op, takes_floats) = match name {
        "SUM" => (Op::Sum, true),
        "PROD" => (Op::Product, true),
        "MIN" => (Op::Min, true),
        "MAX" => (Op::Max, true),
        "BAND" => (Op::BitAnd, false),
        "BOR" => (Op::BitOr, false),
        "BXOR" => (Op::BitXor, false),
        _ => return None,
    };
    match array.element() {
        (b"d", 8) if takes_floats => Kernel::of::<f64>("float64", op, array),
        (b"f", 4) if takes_floats => Kernel::of::<f32>("float32", op, array),
        (b"Zd", 16) if op == Op::Sum => Kernel::of::<f64>("complex128", op, array),
        (b"Zf", 8) if op == Op::Sum => Kernel::of::<f32>("complex64", op, array),
        (b"l" | b"q", 8) => Kernel::of::<i64>("int64", op, array),
        (b"L" | b"Q", 8) => Kernel::of::<u64>("uint64", op, array),
        (b"i", 4) => Kernel::of::<i32>("int32", op, array),
        (b"I", 4) => Kernel::of::<u32>("uint32", op, array),
        (b"B", 1) => Kernel::of::<u8>("uint8", op, array),
        _ => None,
    }
}

fn all_reduce<N: Element>(comm: &mut Comm, bytes: &mut [u8], op: Op) -> Result<(), CommError> {
    match op {
        // With the commonest operation known at compile time, its loop uses vector instructions.
        Op::Sum => comm.all_reduce_slice(cast_slice_mut(bytes), |left, right| N::apply(Op::Sum, left, right)),
        _ => comm.all_reduce_slice(cast_slice_mut(bytes), |left, right| N::apply(op, left, right)),
    }
}

fn start<N: Element>(comm: &mut Comm, bytes: &[u8], op: Op) -> Result<Reduction, CommError> {
    let request =
        comm.start_all_reduce_slice(cast_slice(bytes), move |left, right| N::apply(op, left, right))?;
    let mut request = Some(request);
    let advance = move |comm: &mut Comm, waits| advance(comm, &mut request, waits);
    Ok(Reduction(Mutex::new(Box::new(advance))))
}

fn advance<N: Element>(comm: &mut Comm, request: &mut Option<Request<Numbers<N>>>, waits: bool) -> Outcome {
    let is_due = waits || request.as_mut().map_or(Ok(true), |request| comm.test(request))?;
    let numbers = request.take_if(|_| is_due).map(|request| comm.wait(request)).transpose()?;
    Ok(numbers.map(|numbers| Bytes::new(AsBytes(numbers))))
}

struct AsBytes<N>(Numbers<N>);

impl<N: Number> AsRef<[u8]> for AsBytes<N> {
    fn as_ref(&self) -> &[u8] {
        cast_slice(&self.0)
    }
}

type Outcome = Result<Option<Bytes>, CommError>;
type Advance = Box<dyn FnMut(&mut Comm, bool) -> Outcome + Send>;

/// An all-reduce that has started.
#[pyclass(frozen, module = "newt._native")]
pub struct Reduction(Mutex<Advance>);

#[pymethods]
impl Reduction {
    /// The result, once. Unless the call `waits`, `None` also means that the result has not come yet.
    fn take(&self, py: Python, waits: bool) -> PyResult<Option<Bytes>> {
        with_rank(py, |rank| Ok(self.0.lock()(rank.comm(), waits)?))
    }
}
