//! Refuses a problem that cannot fit, before the allocator or YARN ends the process without a reason.

use anyhow::ensure;
use bytesize::ByteSize;
use newt::{Comm, Result};

/// Fails if this rank cannot have `bytes` of memory. `what` names the data that needs them, for the message.
pub fn require(comm: &Comm, bytes: u64, what: &str) -> Result<()> {
    require_within(comm.memory_limit(), bytes, what)
}

/// Like [`require`] on any engine, given the memory limit of a rank or task.
pub fn require_within(limit: Option<u64>, bytes: u64, what: &str) -> Result<()> {
    let need = ByteSize(bytes);
    match limit {
        Some(limit) => ensure!(
            bytes <= limit,
            "{what} needs at least {need} of memory per rank, and a rank has {}: \
             raise --memory or --containers",
            ByteSize(limit)
        ),
        None => {
            // The probe's pages are never touched, so it only asks whether the system would grant them.
            let mut probe = Vec::<u8>::new();
            let granted = probe.try_reserve_exact(usize::try_from(bytes).unwrap_or(usize::MAX)).is_ok();
            std::hint::black_box(&probe);
            ensure!(granted, "{what} needs at least {need} of memory per rank, more than this machine has");
        }
    }
    Ok(())
}
