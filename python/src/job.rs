//! The rank's part in its job: joining it, ending stages, checkpoints, reports and failing.

use std::os::fd::AsFd;
use std::sync::atomic::Ordering;

use newt::script::{self, Part};
use pyo3::prelude::*;

use crate::exit;
use crate::memory::{Bytes, Memory};
use crate::runtime::{Error, IS_FORKED, IS_IN_JOB, RANK, exception, wait_for_the_end, with_rank};

pub fn add_to(module: &Bound<PyModule>) -> PyResult<()> {
    let functions = [
        wrap_pyfunction!(join, module)?,
        wrap_pyfunction!(finish_at_exit, module)?,
        wrap_pyfunction!(start, module)?,
        wrap_pyfunction!(note_fork, module)?,
        wrap_pyfunction!(fail, module)?,
        wrap_pyfunction!(about, module)?,
        wrap_pyfunction!(position, module)?,
        wrap_pyfunction!(skip_to, module)?,
        wrap_pyfunction!(name_stage, module)?,
        wrap_pyfunction!(end_stage, module)?,
        wrap_pyfunction!(save, module)?,
        wrap_pyfunction!(set_result, module)?,
        wrap_pyfunction!(progress, module)?,
        wrap_pyfunction!(count, module)?,
        wrap_pyfunction!(notice, module)?,
    ];
    functions.into_iter().try_for_each(|function| module.add_function(function))
}

/// Joins the job of the worker that is connected to standard input, and returns the job's spec as JSON.
#[pyfunction]
fn join(py: Python) -> PyResult<String> {
    let control = std::io::stdin().as_fd().try_clone_to_owned()?;
    let (rank, spec) = py.detach(|| script::in_job(control.into())).map_err(exception)?;
    *RANK.lock() = Some(rank);
    IS_IN_JOB.store(true, Ordering::Relaxed);
    serde_json::to_string(&spec).map_err(|error| exception(error.into()))
}

/// Notes that the script has ended well. Without this, an exit of the process fails the job.
#[pyfunction]
fn finish_at_exit() -> PyResult<()> {
    let is_registered = exit::finish_at_exit();
    is_registered
        .then_some(())
        .ok_or_else(|| Error::new_err("the interpreter has no room for another exit handler"))
}

#[pyfunction]
fn start(py: Python) -> PyResult<Option<(Vec<Bytes>, Vec<Bytes>)>> {
    let restored = with_rank(py, |rank| rank.start())?;
    Ok(restored.map(|(fixed, state)| (Bytes::of_parts(fixed), Bytes::of_parts(state))))
}

#[pyfunction]
fn note_fork() {
    IS_FORKED.store(true, Ordering::Relaxed);
}

/// Fails the job, and never returns.
#[pyfunction]
fn fail(py: Python, message: String) -> PyResult<()> {
    exit::flush_c_streams();
    with_rank(py, |rank| {
        rank.fail(newt::anyhow!(message));
        wait_for_the_end()
    })
}

/// The rank, the number of ranks, the seed, whether there is an output directory, and a directory for scratch files.
type About = (usize, usize, u64, bool, std::ffi::OsString);

/// Returns `None` outside a job.
#[pyfunction]
fn about(py: Python) -> PyResult<Option<About>> {
    let about = || {
        with_rank(py, |rank| {
            let comm = rank.comm();
            Ok((comm.rank(), comm.ranks(), comm.seed(), comm.has_output(), comm.scratch().into()))
        })
    };
    IS_IN_JOB.load(Ordering::Relaxed).then(about).transpose()
}

/// The superstep, and the messages that are sent less those received, unless a request is open.
#[pyfunction]
fn position(py: Python) -> PyResult<(u64, Option<i64>)> {
    with_rank(py, |rank| Ok((rank.comm().superstep(), rank.comm().message_balance())))
}

#[pyfunction]
fn skip_to(py: Python, superstep: u64, is_last: bool) -> PyResult<()> {
    with_rank(py, |rank| {
        rank.skip_to(superstep, is_last);
        Ok(())
    })
}

#[pyfunction]
fn name_stage(py: Python, name: String) -> PyResult<()> {
    with_rank(py, |rank| {
        rank.name_stage(name);
        Ok(())
    })
}

#[pyfunction]
fn end_stage(py: Python, number: u64, passes: u64) -> PyResult<Option<bool>> {
    let doing = if passes == 0 { "entered a loop over newt.range" } else { "ended a pass of newt.range" };
    with_rank(py, |rank| Ok(rank.end_stage(doing, [number, passes])?))
}

/// Stores the checkpoint that is due. The buffers must not change afterwards.
#[pyfunction]
fn save(py: Python, fixed: Vec<Bound<PyAny>>, state: Vec<Bound<PyAny>>) -> PyResult<()> {
    let parts = |objects| Ok::<Vec<_>, PyErr>(Memory::of_each(objects)?.into_iter().map(Part::new).collect());
    let (fixed, state) = (parts(&fixed)?, parts(&state)?);
    with_rank(py, |rank| {
        rank.save(fixed, state);
        Ok(())
    })
}

#[pyfunction]
fn set_result(py: Python, json: &str) -> PyResult<()> {
    with_rank(py, |rank| rank.set_result(json))
}

#[pyfunction]
fn progress(py: Python, done: f64, figure: &str, value: f64) -> PyResult<()> {
    with_rank(py, |rank| {
        rank.comm().progress(done, figure, value);
        Ok(())
    })
}

#[pyfunction]
fn count(py: Python, name: &str, amount: u64) -> PyResult<()> {
    with_rank(py, |rank| {
        rank.comm().count(name, amount);
        Ok(())
    })
}

#[pyfunction]
fn notice(py: Python, text: String) -> PyResult<()> {
    with_rank(py, |rank| {
        rank.comm().notice(text);
        Ok(())
    })
}
