//! Keeping a container within YARN's limit on virtual memory.

/// Limits glibc's allocator to four arenas, as Hadoop's own scripts do. By default glibc reserves 64 MiB of address
/// space for each of up to eight arenas per core, and YARN counts that against the container.
#[allow(unsafe_code)]
pub(crate) fn limit_arenas() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes two integers and only sets a tuning parameter, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 4);
    }
}
