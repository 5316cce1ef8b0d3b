//! Tells a thread's owner when the thread waits for storage, so that its core can do other work meanwhile.

use std::cell::Cell;

/// What to call on a thread when it starts to wait for HDFS or for a disk to sync, and when that wait is over.
#[derive(Clone, Copy)]
pub struct WaitHooks {
    /// Must not block, because the storage call makes no progress while it runs.
    pub before: fn(),
    /// May block.
    pub after: fn(),
}

thread_local! {
    static HOOKS: Cell<Option<WaitHooks>> = const { Cell::new(None) };
}

impl WaitHooks {
    /// Applies the hooks to all later storage calls of this thread.
    pub fn install(self) {
        HOOKS.set(Some(self));
    }
}

/// A guard that lives for as long as this thread waits.
pub(crate) struct Waiting(Option<WaitHooks>);

impl Waiting {
    pub fn begin() -> Waiting {
        Waiting(HOOKS.get().inspect(|hooks| (hooks.before)()))
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.inspect(|hooks| (hooks.after)());
    }
}
