//! `--method gp` when the kernel does not fit in memory: the mean alone, by conjugate gradients over a store.

use anyhow::Result;
use bnn_posterior::{Convergence, Gaussian, IterativeGp, IterativeOptions, PosteriorError};
use gp_kernel::TileSource;

use super::findings::Findings;
use super::gp::Prior;
use super::task::Task;
use super::{Args, target_size};
use crate::error::{BadInput, Blame};
use crate::kernels::explain;

/// A bound on a mean's error is worth a warning above this share of the largest target.
const LOOSE_BOUND: f64 = 0.01;

/// Fits with a preconditioner of at most `spare` bytes, and predicts.
pub fn run(
    args: &Args,
    task: &Task,
    prior: &Prior,
    kernel: &dyn TileSource,
    noise: Gaussian,
    spare: f64,
) -> Result<Findings> {
    let mut options = IterativeOptions::default();
    options.rank = IterativeOptions::rank_within(kernel.tiling(), spare);
    options.tolerance = args.gp.tolerance.unwrap_or(options.tolerance);
    options.max_iterations = args.gp.max_iterations.unwrap_or(options.max_iterations);
    let progress = prior.session.progress("conjugate gradients");
    let fitted = IterativeGp::fit(kernel, task.targets.as_ref(), noise, options, &progress);
    let posterior = fitted.map_err(|error| blame(error, "--x"))?;
    drop(progress);

    let progress = prior.session.progress("test inputs");
    let cross = prior.kernel.tiles(&task.inputs, Some(&task.test_inputs)).blame("--x-test")?;
    let diagonal = prior.kernel.diagonal(&task.test_inputs, &progress).blame("--x-test")?;
    let prediction = posterior.predict(&cross, &diagonal, &progress).map_err(|error| blame(error, "--x-test"))?;

    let (layout, convergence) = (task.test_layout(), posterior.convergence());
    let mut found = Findings::new(layout.to_array(|row, channel| prediction.mean[(row, channel)]));
    found.mean_error_bound = layout.to_array(|row, channel| prediction.error_bound[(row, channel)]);
    found.converged = Some(convergence.converged);
    found.word("solver", "conjugate-gradients");
    found.figure("noise_var", "noise variance", noise.variance());
    found.figure("residual", "relative residual", convergence.residual);
    found.count("iterations", convergence.iterations);
    found.count("preconditioner_rank", options.rank);
    let variances = prior.kernel.diagonal(&task.inputs, &progress).blame("--x")?;
    found.warnings.extend(target_size::against_prior(task.targets.as_ref(), &variances, Some(noise)));
    let loose = || loose_bound(prediction.error_bound.norm_max(), task.targets.norm_max());
    found.warnings.extend(shortfall(convergence, options).or_else(loose));
    found.warnings.extend(prior.single_precision_warning(&task.inputs, &variances, noise, 1.0));
    found.warnings.push(
        "the kernel does not fit in memory, so there is no variance, log evidence or leave-one-out figure".into(),
    );
    Ok(found)
}

/// A disk that fails is not the user's mistake.
fn blame(error: PosteriorError, flag: &str) -> anyhow::Error {
    match error {
        PosteriorError::Kernel(error) => explain(error),
        PosteriorError::Cancelled(_) => error.into(),
        _ => BadInput(format!("{flag}: {error}")).into(),
    }
}

/// With little noise, a residual within the tolerance can still hide a large error.
fn loose_bound(bound: f64, largest_target: f64) -> Option<String> {
    (bound > LOOSE_BOUND * largest_target).then(|| {
        format!(
            "the noise variance is so small that rounding and the residual may have moved a mean by up to {bound:.1e}; \
             raise --noise-var, or lower --tolerance"
        )
    })
}

fn shortfall(convergence: Convergence, options: IterativeOptions) -> Option<String> {
    let Convergence { converged, residual, iterations, .. } = convergence;
    let fix = if iterations >= options.max_iterations {
        "raise --max-iterations or --noise-var, or allow more memory"
    } else {
        "rounding stops it from falling, so raise --noise-var or --tolerance"
    };
    (!converged).then(|| {
        format!(
            "conjugate gradients did not converge: the relative residual is {residual:.1e} after {iterations} steps, \
             against a tolerance of {:.1e}; {fix}",
            options.tolerance
        )
    })
}
