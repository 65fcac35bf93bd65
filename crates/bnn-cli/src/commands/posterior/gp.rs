//! `--method gp`: the infinite-width network, conditioned exactly.

use anyhow::Result;
use bnn_posterior::{Gaussian, GpPosterior, best_noise_var};
use cnn_arch::{Architecture, Inputs};
use faer::Mat;
use gp_kernel::{Kernel, KernelOptions};

use super::Args;
use super::findings::Findings;
use super::task::Task;
use crate::error::Blame;
use crate::memory;
use crate::session::Session;

pub fn run(args: &Args, task: &Task, session: &Session) -> Result<Findings> {
    let given_noise = args.noise_var.map(Gaussian::new).transpose().blame("--noise-var")?;
    require_memory(task, given_noise.is_none())?;
    let prior = Prior::new(&task.arch, session)?;
    let (kernel, targets) = (prior.among(&task.inputs)?, task.targets.as_ref());
    let (noise, noise_warning) = match given_noise {
        Some(noise) => (noise, None),
        None => {
            let fit = best_noise_var(kernel.as_ref(), targets).blame("cannot choose a --noise-var")?;
            (Gaussian::new(fit.noise_var)?, fit.warning())
        }
    };
    let posterior = GpPosterior::fit(kernel.as_ref(), targets, noise).blame(args.x.display())?;
    drop(kernel);
    let (cross, diagonal) = prior.towards(&task.inputs, &task.test_inputs)?;
    let prediction = posterior.predict(cross.as_ref(), &diagonal).blame(args.x_test.display())?;
    drop(cross);

    let layout = task.test_layout();
    let mut found = Findings::new(layout.to_array(|row, channel| prediction.mean[(row, channel)]));
    found.variance = layout.to_array(|row, _| prediction.variance[row]);
    found.figure("log_evidence", "log evidence", posterior.log_evidence());
    let label = if given_noise.is_some() { "noise variance" } else { "noise variance, by evidence" };
    found.figure("noise_var", label, noise.variance());
    found.key("jitter", posterior.jitter());
    match posterior.leave_one_out(layout.sites) {
        Ok(left_out) => {
            found.score("loo_mean_squared_error", "leave-one-out squared error", left_out.mean_squared_error);
            found.score("loo_log_density", "leave-one-out log density", left_out.log_density);
            if let Some(labels) = &task.labels {
                let classes = bnn_posterior::predicted_classes(left_out.prediction.mean.as_ref());
                found.score("loo_error", "leave-one-out error", super::findings::misses(&classes, &labels.classes));
            }
        }
        Err(error) => found.warnings.push(format!("there are no leave-one-out figures: {error}")),
    }
    found.warnings.extend([noise_warning, jitter_warning(&posterior), prior.warning()].into_iter().flatten());
    Ok(found)
}

fn require_memory(task: &Task, fits_noise: bool) -> Result<()> {
    let (examples, test_examples) = (task.inputs.count(), task.test_inputs.count());
    let (sites, channels) = (task.arch.output().sites() as f64, task.arch.output().channels as f64);
    let (rows, tests) = (sites * examples as f64, sites * test_examples as f64);
    // The factor beside the kernel or its own inverse, or beside the cross kernel twice. Choosing the noise takes an
    // eigendecomposition. The predictions become JSON trees.
    let squares = if fits_noise { 4.0 } else { 1.0 };
    let values = rows * (rows + (squares * rows).max(2.0 * tests)) + (4.0 * rows + 50.0 * tests) * channels;
    let job = format!("a gp posterior from {examples} inputs to {test_examples}");
    memory::require(8.0 * values, &job, "use fewer training inputs, or predict in batches")
}

fn jitter_warning(posterior: &GpPosterior) -> Option<String> {
    let jitter = posterior.jitter();
    (jitter > 0.0).then(|| {
        format!("the kernel is too near singular for this noise variance, so jitter of {jitter:.2e} was added to it")
    })
}

/// The infinite-width prior in double precision, with progress shown and faults worded for the user.
pub struct Prior<'a> {
    kernel: Kernel,
    session: &'a Session,
}

impl<'a> Prior<'a> {
    /// Refuses a network whose kernel would not fit in memory.
    pub fn new(arch: &Architecture, session: &'a Session) -> Result<Self> {
        let mut options = KernelOptions::default();
        options.seed = session.seed;
        let kernel = Kernel::new(arch, options)?;
        let bytes = kernel.working_bytes(session.threads) as f64;
        memory::require(bytes, "this network's kernel", "use fewer --threads, or pool earlier")?;
        Ok(Self { kernel, session })
    }

    /// The kernel of `inputs` with themselves.
    pub fn among(&self, inputs: &Inputs) -> Result<Mat<f64>> {
        Ok(self.kernel.matrix(inputs, &self.session.progress("training inputs")).blame("--x")?.values)
    }

    /// The kernel from `inputs` to `tests`, and the variances of `tests`.
    pub fn towards(&self, inputs: &Inputs, tests: &Inputs) -> Result<(Mat<f64>, Vec<f64>)> {
        let progress = self.session.progress("test inputs");
        let cross = self.kernel.cross(inputs, tests, &progress).blame("--x-test")?;
        Ok((cross.values, self.kernel.diagonal(tests, &progress).blame("--x-test")?))
    }

    fn warning(&self) -> Option<String> {
        let text = "the kernel is sampled, through max_pool or through pooling between two activations, and the \
                    variances leave out that error; compare runs with different --seed to see its size";
        (!self.kernel.is_exact()).then(|| text.to_owned())
    }
}
