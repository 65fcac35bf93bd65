//! `kernel`, `slurm` and `simulate`.

use std::mem;
use std::path::PathBuf;

use bnn_tasks::kernel::{self, Definition, Entries};
use bnn_tasks::spelling::{KINDS, PRECISIONS, SIMD_LEVELS, SPACES};
use bnn_tasks::{simulate, slurm};
use pyo3::prelude::*;

use crate::arguments::Arguments;
use crate::call::Call;
use crate::results::{Fields, add_arrays, array, fields};

fn definition(given: &Arguments<'_>) -> PyResult<Definition> {
    let mut kernel = Definition::new(given.network()?, given.data("x")?);
    kernel.x2 = given.optional_data("x2")?;
    kernel.input = given.input_options()?;
    kernel.kind = given.choice("kind", KINDS)?.unwrap_or(kernel.kind);
    kernel.features = given.optional("features")?;
    kernel.layer = given.optional("layer")?;
    kernel.precision = given.choice("precision", PRECISIONS)?.unwrap_or(kernel.precision);
    kernel.simd = given.choice("simd", SIMD_LEVELS)?;
    given.update("plain", &mut kernel.plain)?;
    kernel.tile_size = given.optional("tile_size")?;
    Ok(kernel)
}

pub fn kernel<'py>(call: &Call<'py>) -> PyResult<Fields<'py>> {
    let given = &call.arguments;
    let mut request = kernel::Request::new(definition(given)?);
    request.out = given.optional("out")?;
    request.store = given.optional("store")?;
    request.shard = given.parsed("shard", str::parse)?;
    given.update("dry_run", &mut request.dry_run)?;
    request.loads_store = true;

    let outcome = call.run(move |context| request.run(context))?;
    let fields = fields(call.py(), &outcome)?;
    let shape = outcome.result.shape;
    match outcome.result.matrix {
        Some(Entries::F32(values)) => fields.set_item("matrix", array(call.py(), &shape, values)?)?,
        Some(Entries::F64(values)) => fields.set_item("matrix", array(call.py(), &shape, values)?)?,
        None => {}
    }
    Ok(fields)
}

pub fn slurm<'py>(call: &Call<'py>) -> PyResult<Fields<'py>> {
    let given = &call.arguments;
    let program = given.required::<Vec<PathBuf>>("program")?.into_iter().map(Into::into).collect();
    let store: PathBuf = given.required("store")?;
    let mut request = slurm::Request::new(program, definition(given)?, store, given.required("tasks")?);
    request.out = given.optional("out")?;
    given.update("max_array_size", &mut request.max_array_size)?;
    request.scripts = given.optional("scripts")?;
    given.update("submit", &mut request.submit)?;
    given.update("cpus", &mut request.cpus)?;
    request.time = given.parsed("time", str::parse)?;
    request.memory = given.parsed("memory", str::parse)?;
    request.partition = given.optional("partition")?;
    request.account = given.optional("account")?;
    given.update("job_name", &mut request.job_name)?;
    fields(call.py(), &call.run(move |context| request.run(context))?)
}

pub fn simulate<'py>(call: &Call<'py>) -> PyResult<Fields<'py>> {
    let given = &call.arguments;
    let mut request = simulate::Request::new(given.network()?, given.data("x")?, given.required("draws")?);
    request.input = given.input_options()?;
    request.space = given.choice("space", SPACES)?.unwrap_or(request.space);
    request.out = given.optional("out")?;
    request.outputs = given.optional("outputs")?;
    given.update("keep_kernels", &mut request.returns_kernels)?;
    given.update("keep_outputs", &mut request.returns_outputs)?;

    let mut outcome = call.run(move |context| request.run(context))?;
    let found = &mut outcome.result;
    let arrays = [
        ("mean", Some(mem::take(&mut found.mean))),
        ("std_error", Some(mem::take(&mut found.std_error))),
        ("variance", Some(mem::take(&mut found.variance))),
        ("variance_std_error", Some(mem::take(&mut found.variance_std_error))),
        ("kernels", found.kernels.take()),
        ("outputs", found.outputs.take()),
    ];
    let fields = fields(call.py(), &outcome)?;
    add_arrays(&fields, arrays)?;
    Ok(fields)
}
