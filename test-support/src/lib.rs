//! What tests need of the machine. A test that gets `None` from here has said why, and should return.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, io, thread};

/// Says why the calling test does nothing.
///
/// # Panics
/// Under CI, which may skip nothing.
pub fn skip<T>(reason: &str) -> Option<T> {
    assert!(env::var_os("CI").is_none(), "CI may skip nothing, but {reason}");
    let line = format!("skipped {}: {reason}\n", thread::current().name().unwrap_or("a test"));
    // The harness would hide what a passing test prints with `eprintln!`.
    let _ = io::stderr().write_all(line.as_bytes());
    None
}

/// The directory of public test files, which lies beside the checkout.
pub fn shared_data() -> Option<PathBuf> {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data");
    data.canonicalize().ok().or_else(|| skip("../shared/data is missing"))
}

/// The settings folder of the cluster that `scripts/test` has started.
pub fn hadoop() -> Option<PathBuf> {
    env::var_os("NEWT_TEST_HADOOP").or_else(|| skip("NEWT_TEST_HADOOP is not set"))?;
    Some(env::var_os("HADOOP_CONF_DIR").expect("NEWT_TEST_HADOOP needs HADOOP_CONF_DIR").into())
}
