//! `--method gp`: the infinite-width network, conditioned exactly.

use anyhow::Result;
use bnn_posterior::{
    Gaussian, GpPosterior, IterativeOptions, OutputLayout, Rounding, best_noise_var, best_scale_and_noise,
};
use cnn_arch::{Architecture, Inputs};
use faer::Mat;
use gp_kernel::{Kernel, KernelOptions, Precision, TileSource, Tiling, assemble};
use indicatif::HumanBytes;

use super::findings::Findings;
use super::task::Task;
use super::{Args, iterative, target_size};
use crate::error::{Blame, refuse};
use crate::kernels::explain;
use crate::memory;
use crate::session::Session;
use crate::store::{Job, Store};

/// The columns of the test kernel that are held at once, unless one input alone has more.
const TEST_COLUMNS: usize = 1024;

enum Solver {
    /// With no noise given, the evidence chooses it.
    Cholesky(Option<Gaussian>),
    /// With the bytes that the preconditioner may take.
    Iterative(Gaussian, f64),
}

pub fn run(args: &Args, task: &Task, session: &Session) -> Result<Findings> {
    let given_noise = args.noise_var.map(Gaussian::new).transpose().blame("--noise-var")?;
    let prior = Prior::with_precision(&task.arch, args.gp.precision.unwrap_or_default(), session)?;
    let (kernel, options, folder) = (&prior.kernel, prior.options, args.gp.store.as_deref());
    let job = Job { arch: &task.arch, kernel, options, rows: &task.inputs, columns: None, side: None };
    let computed = kernel.tiles(&task.inputs, None).blame("--x")?;
    kernel.tiles(&task.inputs, Some(&task.test_inputs)).blame("--x-test")?;
    // A refused job must leave no new store, and an old one may have tiles of another size.
    let stored = folder.map(|folder| Store::find(folder, job, &session.files)).transpose()?.flatten();
    let tiling = stored.map_or(computed.tiling(), |store| store.tiling());
    let solver = choose_solver(args, task, &prior, tiling, given_noise)?;

    let store = folder.map(|folder| Store::open(folder, job, &session.files)).transpose()?;
    if let Some(store) = &store {
        store.fill(0..tiling.count(), &session.progress("training inputs")).map_err(explain)?;
        store.sweep();
    }
    let tiles = store.as_ref().map_or(&computed as &dyn TileSource, |store| store);
    let mut found = match solver {
        Solver::Cholesky(noise) => factorised(args, task, &prior, tiles, noise)?,
        Solver::Iterative(noise, spare) => iterative::run(args, task, &prior, tiles, noise, spare)?,
    };
    found.word("precision", options.precision.name());
    found.warnings.extend([store.and_then(|store| store.warnings()), prior.warning()].into_iter().flatten());
    Ok(found)
}

/// Cholesky if it fits in memory, else conjugate gradients, else a refusal that says what is lacking.
fn choose_solver(args: &Args, task: &Task, prior: &Prior, tiling: Tiling, noise: Option<Gaussian>) -> Result<Solver> {
    let (OutputLayout { examples, channels, sites }, threads) = (task.test_layout(), prior.session.threads);
    let (rows, tests) = (tiling.shape().0 as f64, sites as f64 * examples as f64);
    // The predictions become JSON trees.
    let shared = prior.kernel.working_bytes(threads) as f64 + 8.0 * 50.0 * tests * channels as f64;
    // The factor beside the kernel or its own inverse, or beside a batch of the cross kernel twice. Choosing the
    // noise takes an eigendecomposition.
    let (squares, batch) = (if noise.is_none() { 4.0 } else { 1.0 }, tests.min(TEST_COLUMNS.max(sites) as f64));
    let whole = shared + 8.0 * rows * (rows + (squares * rows).max(2.0 * batch) + 4.0 * channels as f64);
    let least = shared + IterativeOptions::least_bytes(tiling, channels, threads);

    let available = memory::available();
    let allowed = args.gp.max_memory.map_or(available, |most| most.min(available));
    if whole <= allowed {
        return Ok(Solver::Cholesky(noise));
    }
    let lacks = |needed: f64| {
        let (needed, room) = (HumanBytes(needed as u64), HumanBytes(allowed as u64));
        let limit = if allowed < available { "allowed by --max-memory" } else { "available" };
        let inputs = task.inputs.count();
        format!(
            "a gp posterior from {inputs} inputs to {examples} needs about {needed} of memory, and {room} is {limit}"
        )
    };
    if least > allowed {
        refuse!("{}; use fewer --threads or training inputs, or predict in batches", lacks(least.min(whole)));
    }
    match (noise, &args.gp.store) {
        // The other half is left to the allocator and the threads' buffers.
        (Some(noise), Some(_)) => Ok(Solver::Iterative(noise, 0.5 * (allowed - least))),
        (Some(_), None) => refuse!(
            "{}; add --store DIR to keep the kernel on disk and get the mean alone, or use fewer training inputs",
            lacks(whole)
        ),
        (None, _) => refuse!(
            "{}; give --noise-var, which a subset of the inputs can suggest, with --store DIR to keep the kernel on \
             disk. In place of --fit-scale, give the subset's noise_var over the square of its output_scale",
            lacks(whole)
        ),
    }
}

/// Holds two copies of the training kernel at most, once the noise is known.
fn factorised(
    args: &Args,
    task: &Task,
    prior: &Prior,
    tiles: &dyn TileSource,
    given_noise: Option<Gaussian>,
) -> Result<Findings> {
    let mut kernel = assemble::<f64>(tiles, &prior.session.progress("training inputs")).map_err(explain)?.values;
    let targets = task.targets.as_ref();
    let variances: Vec<f64> = kernel.diagonal().column_vector().iter().copied().collect();
    let size_warnings = match args.gp.fit_scale {
        true => target_size::between_channels(targets).into_iter().collect(),
        false => target_size::against_prior(targets, &variances, given_noise),
    };
    let (noise, scale, noise_warning) = match given_noise {
        Some(noise) => (noise, 1.0, None),
        None => {
            let choose = if args.gp.fit_scale { best_scale_and_noise } else { best_noise_var };
            let fit = choose(kernel.as_ref(), targets).blame("cannot choose a --noise-var")?;
            // Targets of the wrong size drive the noise to an edge, which then says nothing about them.
            (Gaussian::new(fit.noise_var)?, fit.output_scale, fit.warning().filter(|_| size_warnings.is_empty()))
        }
    };
    let gain = scale * scale;
    kernel *= faer::Scale(gain);
    let posterior = GpPosterior::fit(kernel.as_ref(), targets, noise).blame(args.x.display())?;
    drop(kernel);

    let layout = task.test_layout();
    let (mut found, batch) = (Findings::new(Vec::new()), (TEST_COLUMNS / layout.sites).max(1));
    let kernel_error = prior.kernel.single_precision_error(&task.inputs) + prior.kernel.quadrature_error();
    let mut rounding = Rounding::default();
    for first in (0..layout.examples).step_by(batch) {
        let tests = task.test_inputs.select(first..layout.examples.min(first + batch));
        let (mut cross, mut diagonal) = prior.towards(&task.inputs, &tests)?;
        cross *= faer::Scale(gain);
        diagonal.iter_mut().for_each(|variance| *variance *= gain);
        let prediction = posterior.predict(cross.as_ref(), &diagonal).blame(args.x_test.display())?;
        rounding = rounding.max(posterior.rounding(cross.as_ref(), &diagonal, &prediction, kernel_error)?);
        let part = OutputLayout { examples: tests.count(), ..layout };
        found.mean.extend(part.to_array(|row, channel| prediction.mean[(row, channel)]));
        found.variance.extend(part.to_array(|row, _| prediction.variance[row]));
    }
    found.word("solver", "cholesky");
    found.figure("log_evidence", "log evidence", posterior.log_evidence());
    let label = if given_noise.is_some() { "noise variance" } else { "noise variance, by evidence" };
    found.figure("noise_var", label, noise.variance());
    if args.gp.fit_scale {
        found.figure("output_scale", "output scale, by evidence", scale);
    }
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
    let rounding_warning = prior.single_precision_warning(&task.inputs, &variances, noise, gain);
    let rounding_warning = rounding_warning.or_else(|| rounding.warning());
    found.warnings.extend(size_warnings);
    found.warnings.extend([noise_warning, jitter_warning(&posterior), rounding_warning].into_iter().flatten());
    Ok(found)
}

fn jitter_warning(posterior: &GpPosterior) -> Option<String> {
    let jitter = posterior.jitter();
    (jitter > 0.0).then(|| {
        format!("the kernel is too near singular for this noise variance, so jitter of {jitter:.2e} was added to it")
    })
}

/// The infinite-width prior, with progress shown and faults worded for the user.
pub struct Prior<'a> {
    pub(super) kernel: Kernel,
    pub(super) session: &'a Session,
    options: KernelOptions,
}

impl<'a> Prior<'a> {
    /// In double precision. Refuses a network whose kernel would not fit in memory.
    pub fn new(arch: &Architecture, session: &'a Session) -> Result<Self> {
        Self::with_precision(arch, Precision::F64, session)
    }

    fn with_precision(arch: &Architecture, precision: Precision, session: &'a Session) -> Result<Self> {
        let mut options = KernelOptions::default();
        options.precision = precision;
        options.seed = session.seed;
        let kernel = Kernel::new(arch, options)?;
        let bytes = kernel.working_bytes(session.threads) as f64;
        memory::require(bytes, "this network's kernel", "use fewer --threads, or pool earlier")?;
        Ok(Self { kernel, session, options })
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

    /// Says so if the noise is too small to hide the rounding of a kernel in single precision, times `gain`.
    /// `variances` is the kernel's diagonal on `inputs`.
    pub(super) fn single_precision_warning(
        &self,
        inputs: &Inputs,
        variances: &[f64],
        noise: Gaussian,
        gain: f64,
    ) -> Option<String> {
        let share = self.kernel.single_precision_error(inputs);
        // Independent errors of this share in the entries make a matrix of about this norm.
        let rounding = gain * share * faer::ColRef::from_slice(variances).norm_l2();
        (noise.variance() < 10.0 * rounding).then(|| {
            format!(
                "rounding in f32 may move the kernel's eigenvalues by {rounding:.1e}, which a noise variance of \
                 {:.1e} does not hide, and no error reported here includes that; check with --precision f64",
                noise.variance()
            )
        })
    }

    fn warning(&self) -> Option<String> {
        let text = "the kernel is sampled, through max_pool or through pooling between two activations, and the \
                    variances leave out that error; compare runs with different --seed to see its size";
        (!self.kernel.is_exact()).then(|| text.to_owned())
    }
}
