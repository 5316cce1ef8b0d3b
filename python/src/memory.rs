//! Sharing memory with Python objects through the buffer protocol, without copies.
#![allow(unsafe_code)]

use std::ffi::c_int;

use newt::Numbers;
use newt::script::Part;
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;

/// The memory of a contiguous Python object, which can be neither freed nor resized while this exists.
///
/// As in MPI, a script must not change a buffer from another thread during a call. The memory is only ever read as plain
/// numbers, for which any bits are valid.
pub struct Memory(PyUntypedBuffer);

impl Memory {
    pub fn of(object: &Bound<PyAny>) -> PyResult<Memory> {
        let buffer = PyUntypedBuffer::get(object)?;
        if !buffer.is_c_contiguous() && !buffer.is_fortran_contiguous() {
            return Err(PyValueError::new_err("ndarray is not contiguous"));
        }
        Ok(Memory(buffer))
    }

    pub fn of_each(objects: &[Bound<PyAny>]) -> PyResult<Vec<Memory>> {
        objects.iter().map(Memory::of).collect()
    }

    /// The code of the elements' type, as in Python's module `struct`, and their size.
    pub fn element(&self) -> (&[u8], usize) {
        (self.0.format().to_bytes(), self.0.item_size())
    }

    fn start(&self) -> *mut u8 {
        if self.0.len_bytes() == 0 { std::ptr::dangling_mut::<u64>().cast() } else { self.0.buf_ptr().cast() }
    }

    /// The bytes, to be changed. The caller must hold no slice of another `Memory` that may overlap them.
    pub fn writable(&mut self) -> PyResult<&mut [u8]> {
        if self.0.readonly() {
            return Err(PyValueError::new_err("buffer source array is read-only"));
        }
        // SAFETY: the exporter keeps these contiguous, writable bytes valid until the buffer is released.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.start(), self.0.len_bytes()) })
    }

    /// Overwrites the start of this memory with `source`, which may overlap it.
    pub fn copy_from(&mut self, source: &Memory) -> PyResult<()> {
        let length = source.0.len_bytes().min(self.writable()?.len());
        // SAFETY: both buffers have at least `length` bytes, this one is writable, and `copy` allows an overlap.
        unsafe { std::ptr::copy(source.start(), self.start(), length) };
        Ok(())
    }
}

impl AsRef<[u8]> for Memory {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the exporter keeps these contiguous bytes valid until the buffer is released.
        unsafe { std::slice::from_raw_parts(self.start(), self.0.len_bytes()) }
    }
}

/// Read-only bytes of the runtime, such as those of a message.
#[pyclass(frozen, module = "newt._native")]
pub struct Bytes(Box<dyn AsRef<[u8]> + Send + Sync>);

impl Bytes {
    pub fn new(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Bytes {
        Bytes(Box::new(bytes))
    }

    pub fn of_each(slices: Vec<Numbers<u8>>) -> Vec<Bytes> {
        slices.into_iter().map(Bytes::new).collect()
    }

    pub fn of_parts(parts: Vec<Part>) -> Vec<Bytes> {
        parts.into_iter().map(Bytes::new).collect()
    }
}

#[pymethods]
impl Bytes {
    fn __len__(&self) -> usize {
        (*self.0).as_ref().len()
    }

    unsafe fn __getbuffer__(this: Bound<Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let bytes = (*this.get().0).as_ref();
        let (start, length) = (bytes.as_ptr().cast_mut().cast(), bytes.len() as isize);
        // SAFETY: Python provides `view`. It is marked read-only, and holds a reference to the owner of the bytes.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, length, 1, flags) } {
            0 => Ok(()),
            _ => {
                Err(PyErr::take(this.py())
                    .unwrap_or_else(|| PyBufferError::new_err("the bytes are read-only")))
            }
        }
    }
}

/// A quick hash of an object's memory, by which a change is noticed.
#[pyfunction]
pub fn digest(object: &Bound<PyAny>) -> PyResult<u128> {
    Ok(xxhash_rust::xxh3::xxh3_128(Memory::of(object)?.as_ref()))
}
