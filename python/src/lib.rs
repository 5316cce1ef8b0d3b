//! `newt._native`, the Python package's access to the runtime. `newt/_native.pyi` describes it for Python.
//!
//! It moves bytes and reduces numbers. All that knows of pickles, NumPy or mpi4py's conventions is written in Python.

mod channel;
mod data;
mod exit;
mod job;
mod memory;
mod reduction;
mod runtime;

use pyo3::prelude::*;

#[pymodule]
#[pyo3(name = "_native")]
fn native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("Error", module.py().get_type::<runtime::Error>())?;
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<memory::Bytes>()?;
    module.add_class::<channel::Channel>()?;
    module.add_class::<channel::Receive>()?;
    module.add_class::<reduction::Reduction>()?;
    module.add_function(wrap_pyfunction!(channel::wait_any, module)?)?;
    module.add_function(wrap_pyfunction!(memory::digest, module)?)?;
    job::add_to(module)?;
    data::add_to(module)
}
