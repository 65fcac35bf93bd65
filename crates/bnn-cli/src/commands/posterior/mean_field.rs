//! `--method mean-field`: the kernel that a very wide network learns, and its prediction.

use anyhow::Result;
use bnn_posterior::{Gaussian, mean_field};
use ldp_rate::RateOptions;

use super::Args;
use super::findings::Findings;
use super::task::Task;
use crate::data::npy;
use crate::error::Blame;
use crate::files::OutputFile;
use crate::memory;
use crate::session::Session;

pub fn run(args: &Args, task: &Task, session: &Session) -> Result<Findings> {
    let noise = Gaussian::new(args.required_noise_var()?).blame("--noise-var")?;
    let kernel_file = OutputFile::check_optional("--kernel-out", args.kernel_out.as_deref(), &session.files)?;
    super::sampled::require_memory(task, 0, session).and_then(|()| require_kernels(task))?;
    let mut options = RateOptions::default();
    options.memory_limit = Some(crate::memory::available() as u64);
    options.seed = session.seed;
    let Task { arch, inputs, targets, test_inputs, .. } = task;
    let progress = session.progress("mean field");
    let limit = mean_field(arch, inputs, targets.as_ref(), noise.variance(), test_inputs, options, &progress)
        .map_err(super::mean_field_error::explain)?;
    if let Some(file) = kernel_file {
        let entries = limit.kernel.row_iter().flat_map(|row| row.iter().copied());
        file.write(|writer| npy::write(writer, &[limit.kernel.nrows(), limit.kernel.ncols()], entries))?;
    }
    let layout = task.test_layout();
    let mut found = Findings::new(layout.to_array(|row, channel| limit.mean[(row, channel)]));
    found.mean_std_error = layout.to_array(|row, channel| limit.mean_std_error[(row, channel)]);
    found.converged = Some(limit.mean_std_error.is_all_finite() && limit.warnings.is_empty());
    found.warnings = limit.warnings;
    Ok(found)
}

/// Every stage's kernel from the training inputs to themselves and to one batch of test inputs.
fn require_kernels(task: &Task) -> Result<()> {
    let (examples, tests) = (task.inputs.count() as f64, task.test_inputs.count() as f64);
    let site_pairs: f64 = task.arch.stages()[1..].iter().map(|stage| (stage.output().sites() as f64).powi(2)).sum();
    let job = format!("a mean-field posterior from {examples} inputs to {tests}");
    memory::require(
        8.0 * site_pairs * examples * (examples + tests.min(examples)),
        &job,
        "use fewer inputs, or pool earlier",
    )
}
