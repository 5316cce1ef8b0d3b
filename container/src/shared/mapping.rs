//! A range of mapped memory that other threads and processes may write at any time.
#![allow(unsafe_code)] // The standard library cannot map memory.

use std::io;
use std::os::fd::AsFd;
use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustix::mm::{self, MapFlags, ProtFlags};

/// Two cache lines, which CPUs often fetch together. Data that different ranks write never shares a `Line`.
pub(super) type Line = [AtomicU64; 16];
pub(super) const LINE_BYTES: usize = size_of::<Line>();

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// Whole lines of memory, which start as zeros.
#[derive(Debug)]
pub(crate) struct Mapping {
    start: *mut Line,
    lines: usize,
}

// SAFETY: the mapping belongs to no thread, and its safe methods expose it only as atomics.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Memory that only this process sees.
    pub fn private(lines: usize) -> io::Result<Mapping> {
        // SAFETY: the kernel chooses the address, so no existing memory is replaced.
        let start =
            unsafe { mm::mmap_anonymous(ptr::null_mut(), lines * LINE_BYTES, READ_WRITE, MapFlags::PRIVATE) };
        Ok(Mapping { start: start?.cast(), lines })
    }

    /// The memory of a file whose length is sealed at `lines`, so that no access can fault.
    pub(super) fn of_file(file: impl AsFd, lines: usize) -> io::Result<Mapping> {
        // SAFETY: the kernel chooses the address, so no existing memory is replaced.
        let start =
            unsafe { mm::mmap(ptr::null_mut(), lines * LINE_BYTES, READ_WRITE, MapFlags::SHARED, file, 0) };
        Ok(Mapping { start: start?.cast(), lines })
    }

    #[inline]
    pub(super) fn lines(&self, first: usize, count: usize) -> &[Line] {
        assert!(first <= self.lines && count <= self.lines - first);
        // SAFETY: the lines are within the mapping and aligned, and any bits are a valid atomic.
        unsafe { std::slice::from_raw_parts(self.start.add(first), count) }
    }

    #[inline]
    pub(super) fn line(&self, index: usize) -> &Line {
        &self.lines(index, 1)[0]
    }

    /// The first 32 bits of a line, for a futex. The line must not be used in any other way.
    #[inline]
    pub(super) fn futex(&self, index: usize) -> &AtomicU32 {
        // SAFETY: a line is larger and more strictly aligned than the result, and any bits are valid in it.
        unsafe { &*self.line(index).as_ptr().cast() }
    }

    /// The address of `length` bytes from the start of a line, if they lie within the mapping.
    #[inline]
    pub(super) fn bytes_at(&self, line: usize, length: usize) -> Option<*mut u8> {
        let fits = length.div_ceil(LINE_BYTES) <= self.lines.checked_sub(line)?;
        fits.then(|| self.start.wrapping_add(line).cast())
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that was mapped, and every reference into it borrows from `self`.
        let _ = unsafe { mm::munmap(self.start.cast(), self.lines * LINE_BYTES) };
    }
}
