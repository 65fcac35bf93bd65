//! `bnn posterior`: the network's Bayesian prediction on new inputs.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use bnn_posterior::{Gaussian, GpPosterior, OutputLayout, class_targets, error_rate, predicted_classes};
use cnn_arch::{Architecture, Inputs};
use faer::Mat;
use gp_kernel::{Kernel, KernelOptions};
use serde::Serialize;
use serde_json::Value;

use crate::data::{Array, Labels, Targets, shape_text};
use crate::error::Blame;
use crate::flags::{ArchArgs, InputArgs};
use crate::outcome::Outcome;
use crate::session::Session;
use crate::{json, memory};

/// The text shows this many test inputs, and this many values of each.
const SHOWN_INPUTS: usize = 10;
const SHOWN_VALUES: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    arch: ArchArgs,
    /// The training inputs
    #[arg(long, value_name = "FILE")]
    x: PathBuf,
    /// Their targets: (P,), (P, channels) or (P, channels, *sites)
    #[arg(long, value_name = "FILE")]
    y: PathBuf,
    /// The inputs to predict
    #[arg(long, value_name = "FILE")]
    x_test: PathBuf,
    /// Their class labels, for the test error
    #[arg(long, value_name = "FILE", requires = "labels")]
    y_test: Option<PathBuf>,
    /// Read the targets as class labels, and predict a label for each test input
    #[arg(long)]
    labels: bool,
    /// The variance of the Gaussian noise on each target
    #[arg(long, value_name = "V", allow_hyphen_values = true)]
    noise_var: f64,
    /// How to find the posterior
    #[arg(long, value_enum)]
    method: Method,
    /// Sample until the effective sample size reaches E [default: 2000]
    #[arg(long, value_name = "E")]
    target_ess: Option<f64>,
    /// Stop after about S draws
    #[arg(long, value_name = "S")]
    draws: Option<usize>,
    /// Stop after about this long
    #[arg(long, value_name = "SECONDS", value_parser = crate::flags::positive_number)]
    time_limit: Option<f64>,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(Clone, Copy, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Method {
    /// The infinite-width network, conditioned exactly
    Gp,
    /// The finite network, by tempering and gradient moves
    Smc,
}

#[derive(Serialize)]
struct Fields {
    method: Method,
    mean: Value,
    variance: Value,
    log_evidence: f64,
    jitter: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    predicted: Option<Vec<i64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    test_error: Option<f64>,
}

/// The training targets, however they were given.
struct Training {
    matrix: Mat<f64>,
    /// The shape of one prediction.
    each: Vec<usize>,
    labels: Option<Labels>,
}

pub fn run(args: &Args, session: &Session) -> Result<Outcome> {
    let noise = Gaussian::new(args.noise_var).blame("--noise-var")?;
    let arch = args.arch.load()?;
    let (inputs, test_inputs) = (args.input.read(&args.x, &arch)?, args.input.read(&args.x_test, &arch)?);
    let layout = layout(&arch, test_inputs.count());
    let training = read_training(args, &arch, inputs.count())?;
    if let Method::Smc = args.method {
        let targets = self::layout(&arch, inputs.count()).to_array(|row, channel| training.matrix[(row, channel)]);
        let problem = bnn_posterior::Problem::new(&arch, &inputs, &targets, &noise, &test_inputs).blame("--y")?;
        let mut options = bnn_posterior::SamplerOptions::default();
        options.seed = session.seed;
        options.target_ess = args.target_ess.unwrap_or(options.target_ess);
        options.most_draws = args.draws;
        options.time_limit = args.time_limit.map(std::time::Duration::try_from_secs_f64).transpose()?;
        let found = bnn_posterior::smc(problem, options, &session.progress("smc"))?;
        let shape = [&[layout.examples], &training.each[..]].concat();
        let fields = serde_json::json!({
            "mean": json::nested(&found.mean, &shape),
            "mean_std_error": json::nested(&found.mean_std_error, &shape),
            "variance": json::nested(&found.variance, &shape),
            "variance_std_error": json::nested(&found.variance_std_error, &shape),
            "log_evidence": found.log_evidence,
            "log_evidence_std_error": found.log_evidence_std_error,
            "ess": found.ess,
            "r_hat": found.r_hat,
            "draws": found.draws,
            "converged": found.converged,
        });
        return Ok(Outcome::new(format!("{fields:#}"), &fields)?.with_warnings(found.warnings));
    }
    require_gp_memory(&arch, inputs.count(), test_inputs.count())?;
    let read_labels = |path: &PathBuf| Labels::from_array(&Array::read(path)?, layout.examples, layout.channels);
    let test_labels = args.y_test.as_ref().map(read_labels).transpose()?;

    let prior = Prior::new(&arch, session)?;
    let posterior =
        GpPosterior::fit(prior.among(&inputs)?.as_ref(), training.matrix.as_ref(), noise).blame(args.x.display())?;
    let (cross, diagonal) = prior.towards(&inputs, &test_inputs)?;
    let prediction = posterior.predict(cross.as_ref(), &diagonal).blame(args.x_test.display())?;

    let shape = [&[layout.examples], &training.each[..]].concat();
    let mean = layout.to_array(|row, channel| prediction.mean[(row, channel)]);
    let variance = layout.to_array(|row, _| prediction.variance[row]);
    let classes = predicted_classes(prediction.mean.as_ref());
    let fields = Fields {
        method: args.method,
        mean: json::nested(&mean, &shape),
        variance: json::nested(&variance, &shape),
        log_evidence: posterior.log_evidence(),
        jitter: posterior.jitter(),
        predicted: training.labels.map(|labels| classes.iter().map(|&class| labels.label(class)).collect()),
        test_error: test_labels.map(|truth| error_rate(&classes, &truth.classes)).transpose()?,
    };
    let warnings = jitter_warning(&posterior).into_iter().chain(prior.warning());
    Ok(Outcome::new(describe(&fields, &mean, &variance, &shape)?, &fields)?.with_warnings(warnings))
}

fn layout(arch: &Architecture, examples: usize) -> OutputLayout {
    OutputLayout { examples, channels: arch.output().channels, sites: arch.output().sites() }
}

fn read_training(args: &Args, arch: &Architecture, examples: usize) -> Result<Training> {
    let (array, layout) = (Array::read(&args.y)?, layout(arch, examples));
    if !args.labels {
        let Targets { each, values } = Targets::from_array(array, examples, arch.output())?;
        return Ok(Training { matrix: layout.to_matrix(&values)?, each, labels: None });
    }
    check_classifier(arch).blame("--labels")?;
    let labels = Labels::from_array(&array, examples, layout.channels)?;
    let each = if layout.channels == 1 { Vec::new() } else { vec![layout.channels] };
    Ok(Training { matrix: class_targets(&labels.classes, layout.channels)?, each, labels: Some(labels) })
}

/// Checks that `arch` ends in one value for each channel, and otherwise says how to make it so.
pub fn check_classifier(arch: &Architecture) -> Result<(), String> {
    match arch.output().sites() {
        1 => Ok(()),
        sites => Err(format!(
            "the network's output has {sites} sites, and a classifier needs one value per channel; \
             end it with flatten or global_avg_pool, then dense"
        )),
    }
}

/// Refuses a GP posterior that would not fit in memory.
pub fn require_gp_memory(arch: &Architecture, examples: usize, test_examples: usize) -> Result<()> {
    let (sites, channels) = (arch.output().sites() as f64, arch.output().channels as f64);
    let (rows, tests) = (sites * examples as f64, sites * test_examples as f64);
    // The factor beside the kernel, or later beside the cross kernel twice; and the predictions as JSON trees.
    let values = rows * (rows + rows.max(2.0 * tests)) + (2.0 * rows + 50.0 * tests) * channels;
    let job = format!("a gp posterior from {examples} inputs to {test_examples}");
    memory::require(8.0 * values, &job, "use fewer training inputs, or predict in batches")
}

/// What to tell the user if the posterior needed jitter.
pub fn jitter_warning(posterior: &GpPosterior) -> Option<String> {
    let jitter = posterior.jitter();
    (jitter > 0.0).then(|| {
        format!("the kernel is too near singular for this noise variance, so jitter of {jitter:.2e} was added to it")
    })
}

fn describe(fields: &Fields, mean: &[f64], variance: &[f64], shape: &[usize]) -> Result<String> {
    let mut text = format!("log evidence  {:.6}\n", fields.log_evidence);
    if let Some(error) = fields.test_error {
        writeln!(text, "test error    {error:.6}")?;
    }
    writeln!(text, "predictions   {}, as mean ± deviation of the noise-free output", shape_text(shape))?;
    let each = mean.len() / shape[0];
    for input in 0..shape[0].min(SHOWN_INPUTS) {
        write!(text, "{input:>4}")?;
        if let Some(predicted) = &fields.predicted {
            write!(text, "  label {:<3}", predicted[input])?;
        }
        for index in (input * each..).take(each.min(SHOWN_VALUES)) {
            write!(text, "  {:>10.3e} ± {:<7.1e}", mean[index], variance[index].sqrt())?;
        }
        writeln!(text, "{}", if each > SHOWN_VALUES { "  ..." } else { "" })?;
    }
    if shape[0] > SHOWN_INPUTS || each > SHOWN_VALUES {
        writeln!(text, "--json gives them all.")?;
    }
    Ok(text)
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
