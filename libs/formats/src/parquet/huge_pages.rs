//! Asks Linux to back a large column with huge pages.

use std::mem::MaybeUninit;

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Advises huge pages for the whole ones within `room`, all of which is about to be written. With pages of 4 KiB,
/// the page faults take longer than reading and decoding the values.
#[allow(unsafe_code)]
pub(super) fn advise<T>(room: &mut [MaybeUninit<T>]) {
    let start = room.as_mut_ptr().cast::<u8>();
    let skipped = start.addr().wrapping_neg() % HUGE_PAGE_BYTES;
    let length = size_of_val(room).saturating_sub(skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if length > 0 {
        #[cfg(target_os = "linux")]
        // SAFETY: the range lies within `room`, and this advice changes no content. A refusal only costs time.
        unsafe {
            libc::madvise(start.add(skipped).cast(), length, libc::MADV_HUGEPAGE);
        }
    }
}
