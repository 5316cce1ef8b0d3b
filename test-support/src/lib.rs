//! What tests need of the machine. A test that gets `None` from here has said why, and should return.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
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

/// Runs a Python script, which starts with `numpy`, `sys`, `xarray` and `zarr` imported, and for which a warning is an
/// error. The Python is `PYTHON`, that of `.ci/run`, or `python3`: the first that has those packages.
///
/// # Panics
/// If the script fails.
pub fn python_with_zarr(script: &str, arguments: &[&Path]) -> Option<()> {
    const LACKS_PACKAGES: i32 = 77;
    let script = format!(
        "import sys, warnings\ntry: import numpy, xarray, zarr\nexcept ImportError: sys.exit({LACKS_PACKAGES})\n\
         warnings.simplefilter('error')\n{script}"
    );
    let cache =
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let of_ci = cache.map(|cache| cache.join("newt/ci-venv/bin/python"));
    let pythons = [env::var_os("PYTHON").map(PathBuf::from), of_ci, Some("python3".into())];
    let run = |python| Command::new(python).arg("-c").arg(&script).args(arguments).output().ok();
    let ran =
        pythons.into_iter().flatten().filter_map(run).find(|ran| ran.status.code() != Some(LACKS_PACKAGES));
    let ran = ran.or_else(|| skip("no Python has zarr and xarray"))?;
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    Some(())
}

/// The settings folder of the cluster that `scripts/test` has started.
pub fn hadoop() -> Option<PathBuf> {
    env::var_os("NEWT_TEST_HADOOP").or_else(|| skip("NEWT_TEST_HADOOP is not set"))?;
    Some(env::var_os("HADOOP_CONF_DIR").expect("NEWT_TEST_HADOOP needs HADOOP_CONF_DIR").into())
}
