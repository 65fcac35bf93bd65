//! `bnn certify`: a stochastic classifier, and a proven bound on its error.

use std::fmt::Write;
use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::Result;
use cnn_arch::{Architecture, Inputs};
use gp_kernel::{Kernel, KernelOptions};
use pac_bayes::{DeltaSplit, GpCertificate, Settings, WHITE_NOISE_GRID, certify_gp};
use serde::Serialize;

use super::bound::{ASSUMPTION, BoundFields, ConfidenceArgs, round_up, statement};
use super::posterior::{Prior, check_classifier};
use crate::data::{Array, Labels};
use crate::error::Blame;
use crate::flags::{ArchArgs, InputArgs};
use crate::memory;
use crate::outcome::Outcome;
use crate::session::Session;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    arch: ArchArgs,
    /// The inputs to certify on
    #[arg(long, value_name = "FILE")]
    x: PathBuf,
    /// Their class labels
    #[arg(long, value_name = "FILE")]
    y: PathBuf,
    /// The family of priors and posteriors
    #[arg(long, value_enum)]
    method: Method,
    #[command(flatten)]
    confidence: ConfidenceArgs,
    /// How many architectures or scalings you compared on these examples; each gets an equal share of delta
    #[arg(long, value_name = "K", default_value = "1", allow_negative_numbers = true)]
    tries: NonZeroU64,
    /// Other inputs, on which to measure the classifier's error; the bound does not use them
    #[arg(long, value_name = "FILE", requires = "y_test")]
    x_test: Option<PathBuf>,
    /// Their class labels
    #[arg(long, value_name = "FILE", requires = "x_test")]
    y_test: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(Clone, Copy, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Method {
    /// The infinite-width network, with a Gaussian posterior tuned for the bound
    Gp,
}

/// A certificate as `--json` gives it.
#[derive(Serialize)]
pub struct CertificateFields {
    method: Method,
    #[serde(flatten)]
    bound: BoundFields,
    delta_split: DeltaSplit,
    white_noise: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    test_error: Option<f64>,
}

impl CertificateFields {
    /// The fields of a `gp` certificate for so many classes.
    pub fn gp(certificate: &GpCertificate, classes: usize, test_error: Option<f64>) -> Self {
        let guarantee = &certificate.guarantee;
        Self {
            method: Method::Gp,
            bound: BoundFields::new(&guarantee.bound, guarantee.delta.total, classes),
            delta_split: guarantee.delta,
            white_noise: certificate.classifier.white_noise(),
            test_error,
        }
    }
}

pub fn run(args: &Args, session: &Session) -> Result<Outcome> {
    let Method::Gp = args.method;
    let arch = args.arch.load()?;
    let outputs = arch.output().channels;
    check_gp_prior(&arch).blame(format!("--arch {}", args.arch.arch.display()))?;
    let read = |x: &PathBuf, y: &PathBuf| -> Result<(Inputs, Labels)> {
        let inputs = args.input.read(x, &arch)?;
        let labels = Labels::from_array(&Array::read(y)?, inputs.count(), outputs)?;
        Ok((inputs, labels))
    };
    let (inputs, labels) = read(&args.x, &args.y)?;
    let test = args.x_test.as_ref().zip(args.y_test.as_ref()).map(|(x, y)| read(x, y)).transpose()?;
    let mut settings = gp_settings(&arch, Settings::new(args.confidence.delta, args.tries))?;
    settings.form = args.confidence.form;
    settings.form.check(inputs.count() as u64).blame(args.x.display())?;
    require_gp_memory(inputs.count(), test.as_ref().map_or(0, |(inputs, _)| inputs.count()), outputs)?;

    let prior = Prior::new(&arch, session)?;
    let kernel = prior.among(&inputs)?;
    let certificate =
        certify_gp(kernel.as_ref(), &labels.classes, outputs, &settings, &session.progress("certificate"))
            .blame(args.x.display())?;
    drop(kernel);
    let measure = |(x_test, y_test): &(Inputs, Labels)| {
        let (cross, diagonal) = prior.towards(&inputs, x_test)?;
        certificate.classifier.test_error(cross.as_ref(), &diagonal, &y_test.classes).blame("--x-test")
    };
    let test_error = test.as_ref().map(measure).transpose()?;
    let fields = CertificateFields::gp(&certificate, labels.count, test_error);
    Outcome::new(describe(&certificate, labels.count, test_error)?, &fields)
}

/// Checks that the `gp` method can certify `arch`, and otherwise says why not.
pub fn check_gp_prior(arch: &Architecture) -> Result<(), String> {
    check_classifier(arch)?;
    if !Kernel::new(arch, KernelOptions::default()).map_err(|error| error.to_string())?.is_exact() {
        return Err(
            "a gp certificate needs an exact kernel, and one through max_pool, or through pooling between two \
                    activations, is only estimated; use avg_pool, with one activation between convolutions"
                .into(),
        );
    }
    Ok(())
}

/// The settings of a `gp` certificate for `arch`: those given, with the allowance for its kernel's quadrature.
pub fn gp_settings(arch: &Architecture, mut settings: Settings) -> Result<Settings> {
    settings.kernel_error = Kernel::new(arch, KernelOptions::default())?.quadrature_error();
    Ok(settings)
}

/// Refuses a `gp` certificate that would not fit in memory.
pub fn require_gp_memory(examples: usize, test_examples: usize, outputs: usize) -> Result<()> {
    let (m, tests, outputs) = (examples as f64, test_examples as f64, outputs as f64);
    // The eigensolver's copies and workspace, or later the cross kernel twice; and the optimiser's history.
    let values = m * (7.0 * m).max(m + 2.0 * tests) + (40.0 * m + 3.0 * tests) * outputs;
    memory::require(8.0 * values, &format!("a gp certificate on {examples} examples"), "certify on a random subset")
}

fn describe(certificate: &GpCertificate, classes: usize, test_error: Option<f64>) -> Result<String> {
    let (bound, split) = (&certificate.guarantee.bound, &certificate.guarantee.delta);
    let (noise, grid) = (certificate.classifier.white_noise(), WHITE_NOISE_GRID.len());
    let mut text = statement(bound, split.total, classes);
    writeln!(text, "\n  examples         {}", bound.m)?;
    writeln!(text, "  empirical error  {}", round_up(bound.empirical_error, 6))?;
    writeln!(text, "  KL               {} nats", round_up(bound.kl, 2))?;
    let (confidence, form, tries) = (round_up(bound.confidence_term, 2), bound.form, split.tries);
    writeln!(text, "  confidence term  {confidence} nats ({form}; delta split over {tries} x {grid} priors)")?;
    writeln!(text, "  white noise      {noise:e}")?;
    writeln!(text, "  majority vote    at most {}", round_up(bound.majority_vote(), 6))?;
    if let Some(error) = test_error {
        writeln!(text, "  test error       {error:.6}")?;
    }
    writeln!(text, "This holds if {ASSUMPTION}.")?;
    Ok(text)
}
