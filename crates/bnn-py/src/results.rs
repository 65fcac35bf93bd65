//! Results as dictionaries. Arrays are moved into NumPy, with no copy.

use bnn_tasks::bnn_io::weights::Tensor;
use bnn_tasks::gp_kernel::Mat;
use bnn_tasks::{NdArray, Outcome, Warning};
use numpy::{Element, IntoPyArray, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde::Serialize;

/// A result's keys.
pub type Fields<'py> = Bound<'py, PyDict>;

/// The keys of the command's JSON. Take large arrays out of the result first, or they become lists.
pub fn fields<'py, T: Serialize>(py: Python<'py>, outcome: &Outcome<T>) -> PyResult<Fields<'py>> {
    let fields = pythonize::pythonize(py, &outcome.result)?.cast_into::<PyDict>()?;
    fields.update(remarks(py, outcome)?.as_mapping())?;
    Ok(fields)
}

/// What was said on the way. Each warning is a pair of its kind and its text.
pub fn remarks<'py, T>(py: Python<'py>, outcome: &Outcome<T>) -> PyResult<Fields<'py>> {
    let pair = |Warning { kind, text, .. }: &Warning| (format!("{kind:?}"), text.clone());
    let fields = PyDict::new(py);
    fields.set_item("warnings", outcome.warnings.iter().map(pair).collect::<Vec<_>>())?;
    fields.set_item("notes", &outcome.notes)?;
    fields.set_item("unsaved", &outcome.unsaved)?;
    Ok(fields)
}

/// Row-major `values`.
pub fn array<'py, T: Element>(py: Python<'py>, shape: &[usize], values: Vec<T>) -> PyResult<Bound<'py, PyAny>> {
    Ok(values.into_pyarray(py).reshape(shape)?.into_any())
}

/// Adds each of the `arrays` that there is, under its key.
pub fn add_arrays<const N: usize>(fields: &Fields<'_>, arrays: [(&str, Option<NdArray>); N]) -> PyResult<()> {
    for (key, found) in arrays {
        let Some(found) = found else { continue };
        let shape = found.shape().to_vec();
        fields.set_item(key, array(fields.py(), &shape, found.into_values())?)?;
    }
    Ok(())
}

pub fn matrix<'py>(py: Python<'py>, matrix: &Mat<f64>) -> PyResult<Bound<'py, PyAny>> {
    let values = matrix.row_iter().flat_map(|row| row.iter().copied()).collect();
    array(py, &[matrix.nrows(), matrix.ncols()], values)
}

/// A `state_dict`, in the order of the stages.
pub fn state_dict(py: Python<'_>, tensors: Vec<Tensor>) -> PyResult<Fields<'_>> {
    let dictionary = PyDict::new(py);
    for Tensor { name, shape, values, .. } in tensors {
        dictionary.set_item(name, array(py, &shape, values)?)?;
    }
    Ok(dictionary)
}
