//! Turning a panic in a program's code into a failure.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    /// Set while this thread runs a program's code, and then holds the last panic's message.
    static CAUGHT_PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Runs a program's code, and gives a panic as a message with its place. The panic is not printed, unless a
/// backtrace was asked for: it may be the mere symptom of a lost peer.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let is_caught = CAUGHT_PANIC.with_borrow_mut(|caught| {
                let place = info.location().map(|place| format!(" at {place}")).unwrap_or_default();
                let message = format!("panicked{place}: {}", info.payload_as_str().unwrap_or("no message"));
                caught.as_mut().map(|caught| *caught = message).is_some()
            });
            if !is_caught || std::env::var_os("RUST_BACKTRACE").is_some_and(|wanted| wanted != "0") {
                print(info);
            }
        }));
    });
    // A library may catch panics of its own within a program's code.
    let outer = CAUGHT_PANIC.replace(Some("panicked".into()));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    let message = CAUGHT_PANIC.replace(outer).unwrap_or_default();
    outcome.map_err(|_| message)
}
