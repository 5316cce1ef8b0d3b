//! Turning a panic in a program's code into a failure.

use std::backtrace::Backtrace;
use std::cell::RefCell;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

static KEEPS_BACKTRACES: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// `Some` while this thread runs a program's code. The panic hook records the last panic in it.
    static CAUGHT: RefCell<Option<Caught>> = const { RefCell::new(None) };
}

#[derive(Default)]
struct Caught {
    message: String,
    backtrace: Option<Backtrace>,
}

/// A panic as an error.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Panic {
    message: String,
    /// The message and backtrace that [`log_panic`] writes.
    log_entry: Option<String>,
}

/// Turns [`log_panic`] on, for a process whose standard error is a log and not the user's terminal.
pub fn keep_backtraces() {
    KEEPS_BACKTRACES.store(true, Ordering::Relaxed);
}

/// Runs a program's code, and returns a panic as a message with its source location. The panic is printed
/// only if `RUST_BACKTRACE` is set, because it may be a mere symptom of a lost peer.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch(work).map_err(|caught| caught.message)
}

/// Runs a program's code, and returns a panic as an error that [`log_panic`] recognises.
pub fn panic_as_error<T>(work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    catch(work).unwrap_or_else(|Caught { message, backtrace }| {
        // Resolving symbols is slow, so it must happen before the peers learn of the failure. Otherwise their
        // reports of a lost connection would overtake the report of its cause.
        let thread = std::thread::current();
        let name = thread.name().unwrap_or("unnamed");
        let log_entry =
            backtrace.map(|trace| format!("thread '{name}' {message}\nstack backtrace:\n{trace}"));
        Err(Panic { message, log_entry }.into())
    })
}

/// Writes the message and backtrace to standard error if `error` comes from a panic. Call it before reporting
/// that error as the job's failure, since the report may end this process.
pub fn log_panic(error: &anyhow::Error) {
    if let Some(Panic { log_entry: Some(entry), .. }) = error.downcast_ref() {
        let _ = io::stderr().write_all(entry.as_bytes());
    }
}

fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Caught> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_hook);
    // Calls can nest, because a library may catch its own panics within a program's code.
    let outer = CAUGHT.replace(Some(Caught { message: "panicked".into(), backtrace: None }));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    let caught = CAUGHT.replace(outer).unwrap_or_default();
    outcome.map_err(|_| caught)
}

fn install_hook() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let prints_all = std::env::var_os("RUST_BACKTRACE").is_some_and(|wanted| wanted != "0");
        let is_caught = CAUGHT.with_borrow_mut(|caught| {
            let Some(caught) = caught else { return false };
            let place = info.location().map(|place| format!(" at {place}")).unwrap_or_default();
            caught.message = format!("panicked{place}: {}", info.payload_as_str().unwrap_or("no message"));
            caught.backtrace =
                (!prints_all && KEEPS_BACKTRACES.load(Ordering::Relaxed)).then(Backtrace::force_capture);
            true
        });
        if !is_caught || prints_all {
            print(info);
        }
    }));
}
