//! Running jobs in a sandbox, watching them, and cleaning up after them.

pub mod archives;
mod cluster;
mod gates;
mod job;
mod load;
pub mod process;
mod sandbox;

use std::time::{Duration, Instant};

pub use newt_test_support::skip;

pub use self::gates::Gates;
pub use self::job::{Ended, Invocation, Running};
pub use self::load::Load;
pub use self::sandbox::{Sandbox, over_tcp};

/// The timeout of every wait. Only a hang should reach it, even on a busy machine.
const TIMEOUT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Waits until `look` finds something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// The absolute path of a public test file. `None` means that the test should skip.
pub fn shared_data(relative: &str) -> Option<String> {
    Some(newt_test_support::shared_data()?.join(relative).to_str().unwrap().into())
}

/// Asserts that `text` contains each of `parts`.
#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}
