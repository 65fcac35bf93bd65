//! The compiled part of the Python package `bnn`: it turns keyword arguments into the requests of `bnn-tasks`, and
//! their results into dictionaries. `python/bnn/_native.pyi` describes it from Python's side.

mod arguments;
mod call;
mod commands;
mod notebook;
mod results;
mod sources;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;
    use pyo3::types::PyDict;

    use crate::call::Call;
    #[pymodule_export]
    use crate::commands::{CertificateHandle, ProcessHandle};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs one task, and calls `progress` now and then until it is done.
    #[pyfunction]
    fn run<'py>(
        task: &str,
        arguments: Bound<'py, PyDict>,
        progress: Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyDict>> {
        crate::commands::run(task, Call::new(arguments, progress))
    }

    /// Runs the command line, and returns its exit status.
    #[pyfunction]
    fn main(py: Python<'_>, words: Vec<OsString>, launcher: Vec<OsString>) -> u8 {
        py.detach(|| bnn_cli::main(words, Some(launcher)))
    }
}
