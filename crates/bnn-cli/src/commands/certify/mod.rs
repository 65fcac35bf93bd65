//! `bnn certify`: a stochastic classifier, and a proven bound on its error.

mod limit;
mod needs;
mod summary;

use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::Result;
use pac_bayes::{Examples, Method, Optimiser, Request, Settings, certify};

pub use self::limit::{ExactKernel, check_gp_prior, gp_settings};
pub use self::needs::Job;
pub use self::summary::{GuaranteeFields, terms};
use super::bound::ConfidenceArgs;
use super::posterior::check_classifier;
use crate::certificate_file::{CertificateFile, Preparation};
use crate::data::Labels;
use crate::error::{Blame, refuse};
use crate::files::OutputFile;
use crate::flags::{ArchArgs, InputArgs, positive_count, positive_number};
use crate::outcome::Outcome;
use crate::session::Session;
use crate::{notes, weights};

const TRAINING: &str = "Training (sensitivity, optimized, and a learnt prior)";

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
#[command(after_help = "Example:\n  bnn certify --method gp --arch net.toml --x data.csv --y label --out cert.json")]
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
    method: MethodName,
    #[command(flatten)]
    confidence: ConfidenceArgs,
    /// How many methods, architectures, scalings or seeds you compared on these examples; each gets an equal share of delta
    #[arg(long, value_name = "K", default_value = "1")]
    tries: NonZeroU64,
    /// The share of the examples that trains the prior and is left out of the bound (optimized, last-layer)
    #[arg(long, value_name = "F", default_value = "0", value_parser = fraction)]
    prior_fraction: f64,
    /// The size of the mixture (importance) [default: from the size of the network]
    #[arg(long, value_name = "S", value_parser = positive_count)]
    prior_draws: Option<usize>,
    /// Monte Carlo trials for the empirical error [default: enough for a small slack]
    #[arg(long, value_name = "S")]
    draws: Option<NonZeroU64>,
    /// Other inputs, on which to measure the classifier's error; the bound does not use them
    #[arg(long, value_name = "FILE", requires = "y_test")]
    x_test: Option<PathBuf>,
    /// Their class labels
    #[arg(long, value_name = "FILE", requires = "x_test")]
    y_test: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
    /// Save the certificate, for `bnn verify` and `bnn predict`
    #[arg(long, value_name = "CERT")]
    out: Option<PathBuf>,
    /// Start the posterior from this network: safetensors in PyTorch's layout. It never enters the prior
    #[arg(long, value_name = "FILE", help_heading = TRAINING)]
    weights: Option<PathBuf>,
    /// Passes over the examples [default: from the sizes of the network and the data]
    #[arg(long, value_name = "N", value_parser = positive_count, help_heading = TRAINING)]
    epochs: Option<usize>,
    /// How gradients become steps [default: adam]
    #[arg(long, value_enum, alias = "optimizer", help_heading = TRAINING)]
    optimiser: Option<OptimiserName>,
    /// The first step size, which falls to 0 along a cosine [default: from the optimiser]
    #[arg(long, value_name = "R", value_parser = positive_number, help_heading = TRAINING)]
    learning_rate: Option<f64>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum MethodName {
    /// Train, then give each weight the noise it can bear (Langford and Caruana)
    Sensitivity,
    /// Descend on the bound, over every weight's mean and deviation
    Optimized,
    /// Fixed hidden stages, and a Gaussian last layer tuned for the bound
    LastLayer,
    /// The infinite-width network, with a Gaussian posterior tuned for the bound
    Gp,
    /// A mixture over draws of the hidden stages, each with a Gaussian last layer
    Importance,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OptimiserName {
    Sgd,
    Adam,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..1.0).contains(share))
        .ok_or("expected a share from 0 to below 1, so that the certified side of the split is not empty")
}

impl Args {
    /// Refuses a flag that the method would ignore.
    fn request(&self, seed: u64) -> Result<Request> {
        let method = match self.method {
            MethodName::Sensitivity => Method::Sensitivity,
            MethodName::Optimized => Method::Optimized,
            MethodName::LastLayer => Method::LastLayer,
            MethodName::Gp => Method::Gp,
            MethodName::Importance => Method::Importance,
        };
        let learns_prior = self.prior_fraction > 0.0;
        let over_weights = matches!(method, Method::Sensitivity | Method::Optimized);
        let can_learn = matches!(method, Method::Optimized | Method::LastLayer);
        let trains = learns_prior || method == Method::Optimized || over_weights && self.weights.is_none();
        let trainers = "optimized, sensitivity without --weights, or last-layer with --prior-fraction";
        let flags = [
            ("--prior-fraction", learns_prior, can_learn, "optimized or last-layer"),
            ("--prior-draws", self.prior_draws.is_some(), method == Method::Importance, "importance"),
            ("--weights", self.weights.is_some(), over_weights, "sensitivity or optimized"),
            ("--epochs", self.epochs.is_some(), trains, trainers),
            ("--optimiser", self.optimiser.is_some(), trains, trainers),
            ("--learning-rate", self.learning_rate.is_some(), trains, trainers),
        ];
        if let Some((flag, _, _, methods)) = flags.iter().find(|(_, is_given, applies, _)| *is_given && !applies) {
            refuse!("{flag} has no effect with this method; leave it out, or use --method {methods}");
        }
        let mut request = Request::new(method, Settings::new(self.confidence.delta, self.tries), seed);
        request.settings.form = self.confidence.form;
        (request.prior_fraction, request.prior_draws, request.draws) =
            (self.prior_fraction, self.prior_draws, self.draws);
        (request.training.epochs, request.training.learning_rate) = (self.epochs, self.learning_rate);
        if let Some(OptimiserName::Sgd) = self.optimiser {
            request.training.optimiser = Optimiser::Sgd;
        }
        Ok(request)
    }
}

pub fn run(args: &Args, session: &Session) -> Result<Outcome> {
    let mut request = args.request(session.seed)?;
    let out = OutputFile::check_optional("--out", args.out.as_deref(), &session.files)?;
    let (arch, arch_flag) = (args.arch.load()?, format!("--arch {}", args.arch.arch.display()));
    check_classifier(&arch).blame(&arch_flag)?;
    let kernel = (request.method == Method::Gp).then(|| ExactKernel::new(&arch, &arch_flag, session)).transpose()?;
    if kernel.is_some() {
        request.settings = gp_settings(&arch, request.settings)?;
    }
    let mut warnings = Vec::new();
    if let Some(path) = &args.weights {
        let start = weights::read(path, &arch)?;
        notes::add(format!("--weights {}: {}", path.display(), start.mapping()));
        request.start = Some(start.parameters);
        warnings = start.warnings;
    }
    let (mut reader, channels) = (args.input.reader(), arch.output().channels);
    let (x, y) = reader.examples(&args.x, &args.y)?;
    warnings.extend(args.weights.as_ref().and_then(|_| weights::class_order_warning(&y)));
    let reading = reader.reading(&x, arch.input());
    let columns = x.columns().to_vec();
    let inputs = args.input.fit(x, &arch)?;
    let labels = Labels::from_array(&y, inputs.count(), channels)?;
    let examples = Examples::new(&arch, inputs, labels.classes.clone()).blame(args.x.display())?;
    let read_test = |(x, y): (&PathBuf, &PathBuf)| {
        let (array, y) = reader.examples(x, y)?;
        let inputs = args.input.fit(array, &arch)?;
        // On a copy, so that the certificate owes nothing to the test data.
        let test = labels.clone().read_test(&y, inputs.count(), channels)?;
        Examples::new(&arch, inputs, test.classes).blame(x.display())
    };
    let test = args.x_test.as_ref().zip(args.y_test.as_ref()).map(read_test).transpose()?;
    let others = test.as_ref().map_or(0, Examples::count);
    let job = Job { method: request.method, examples: examples.count(), others, prior_draws: request.prior_draws };
    job.require_memory(&arch, session)?;

    let (kernel, progress) = (ExactKernel::as_limit(&kernel), session.progress("certificate"));
    let certified = certify(&arch, &examples, &request, kernel, &progress).blame(args.x.display())?;
    drop(examples);
    // Saved first, so that a failure on the test data does not cost the certificate.
    if let Some(out) = out {
        let preparation = Preparation { divide_by: args.input.divide_by.unwrap_or(1.0), columns, reading };
        CertificateFile::new(&arch, preparation, &labels, certified.certificate.clone())?.write(&out)?;
    }
    let errors = test.map(|test| certified.certificate.test(&arch, &test, kernel, &progress).blame("--x-test"));
    let unused_draws = args.draws.is_some() && certified.certificate.draws.is_none();
    let note = "--draws was not needed: this method computes its empirical error, with no Monte Carlo slack";
    warnings.extend(unused_draws.then(|| note.into()));
    Ok(summary::outcome(&certified, labels.count(), errors.transpose()?)?.with_warnings(warnings))
}
