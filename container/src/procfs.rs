//! What Linux says of this process's memory and threads. Other systems give no answers.

use std::fs;

/// The memory that the process has in use, in bytes.
pub(crate) fn resident_memory() -> Option<u64> {
    bytes_in_status("VmRSS:")
}

/// The most memory that the process has had in use, in bytes.
pub(crate) fn peak_memory() -> Option<u64> {
    bytes_in_status("VmHWM:")
}

fn bytes_in_status(label: &str) -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(label))?;
    Some(kibibytes.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

/// The kernel's number for the calling thread.
pub(crate) fn thread_id() -> Option<u32> {
    fs::read_link("/proc/thread-self").ok()?.file_name()?.to_str()?.parse().ok()
}

/// Whether a thread of this process is running, or would be but for a busy CPU or a page that is being read.
pub(crate) fn is_running(thread_id: u32) -> bool {
    let stat = fs::read(format!("/proc/self/task/{thread_id}/stat")).unwrap_or_default();
    // The state follows the thread's name, which is in parentheses and may itself contain some.
    matches!(stat.rsplit(|&byte| byte == b')').next(), Some([b' ', b'R' | b'D', ..]))
}
