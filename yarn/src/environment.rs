//! Removes a variable from this process's environment, which is safe only while there is one thread.
#![allow(unsafe_code)]

/// Removes `name` if this process has only one thread, and says whether it did.
pub(crate) fn remove_var(name: &str) -> bool {
    let is_alone = std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1);
    if is_alone {
        // SAFETY: no other thread could read the environment meanwhile, and only this one could start another.
        unsafe { std::env::remove_var(name) };
    }
    is_alone
}
