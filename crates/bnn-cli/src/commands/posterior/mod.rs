//! `bnn posterior`: the network's Bayesian prediction on new inputs.

mod findings;
mod gp;
mod gp_flags;
mod iterative;
mod mean_field;
mod mean_field_error;
mod sampled;
mod target_size;
mod task;

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;

pub use self::gp::Prior;
use self::gp_flags::GpArgs;
use self::task::Task;
pub use self::task::check_classifier;
use crate::error::refuse;
use crate::flags::{ArchArgs, InputArgs, positive_count, positive_number, spelling};
use crate::outcome::Outcome;
use crate::session::Session;

const SAMPLING: &str = "Options of importance and smc";

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    bnn posterior --method gp --arch net.toml --x data.csv --y label --labels --x-test new.csv\n  \
    bnn posterior --method smc --arch net.toml --x x.npy --y y.npy --x-test new.npy --noise-var 0.01")]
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
    /// Their class labels, for the test error, log loss and calibration
    #[arg(long, value_name = "FILE")]
    y_test: Option<PathBuf>,
    /// Read the targets as class labels, and predict a label for each test input
    #[arg(long)]
    labels: bool,
    /// The variance of the noise on each target (for student-t, its scale squared); gp can choose it by the evidence
    #[arg(long, value_name = "V", allow_hyphen_values = true)]
    noise_var: Option<f64>,
    /// How to find the posterior
    #[arg(long, value_enum)]
    method: Method,
    /// How a target depends on the output; all but gaussian need importance or smc
    #[arg(long, value_enum, default_value = "gaussian")]
    likelihood: LikelihoodName,
    /// With mean-field, save the learnt last kernel of the training inputs as .npy
    #[arg(long, value_name = "FILE")]
    kernel_out: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
    /// The degrees of freedom of student-t [default: 4]
    #[arg(long, value_name = "NU", value_parser = positive_number, allow_negative_numbers = true, help_heading = SAMPLING)]
    degrees_of_freedom: Option<f64>,
    /// Sample until the effective sample size reaches E [default: 2000]
    #[arg(long, value_name = "E", value_parser = positive_number, allow_negative_numbers = true, help_heading = SAMPLING)]
    target_ess: Option<f64>,
    /// Stop after about S draws, converged or not
    #[arg(long, value_name = "S", value_parser = positive_count, help_heading = SAMPLING)]
    draws: Option<usize>,
    /// Stop after about this long, converged or not
    #[arg(long, value_name = "SECONDS", value_parser = positive_number, allow_negative_numbers = true, help_heading = SAMPLING)]
    time_limit: Option<f64>,
    /// Save draws of the test outputs as .npz, laid out (chain, draw, ...)
    #[arg(long, value_name = "FILE", help_heading = SAMPLING)]
    out: Option<PathBuf>,
    /// Save at most N draws of each chain [default: 1000]
    #[arg(long, value_name = "N", value_parser = positive_count, requires = "out", help_heading = SAMPLING)]
    keep_draws: Option<usize>,
    /// Save one network from the posterior as safetensors, in PyTorch's layout
    #[arg(long, value_name = "FILE", help_heading = SAMPLING)]
    save_network: Option<PathBuf>,
    #[command(flatten)]
    gp: GpArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Method {
    /// The infinite-width network, conditioned exactly
    Gp,
    /// The finite network, by weighting draws from the prior: for a few examples
    Importance,
    /// The finite network, by tempering and gradient moves
    Smc,
    /// The very wide network whose output is scaled down, so that it learns its kernel
    MeanField,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LikelihoodName {
    /// Gaussian noise
    Gaussian,
    /// Heavy-tailed noise, for targets with outliers
    StudentT,
    /// Two classes, by the logistic function of one output
    Bernoulli,
    /// One class for each output
    Softmax,
}

impl LikelihoodName {
    fn is_for_classes(self) -> bool {
        matches!(self, Self::Bernoulli | Self::Softmax)
    }
}

impl Args {
    fn reads_labels(&self) -> bool {
        self.labels || self.likelihood.is_for_classes()
    }

    fn required_noise_var(&self) -> Result<f64> {
        let Some(variance) = self.noise_var else {
            refuse!("--method {} needs --noise-var; --method gp without it suggests a value", spelling(self.method));
        };
        Ok(variance)
    }

    /// Refuses a flag that would have no effect.
    fn check(&self) -> Result<()> {
        let (method, likelihood) = (spelling(self.method), spelling(self.likelihood));
        let named_likelihood = format!("--likelihood {likelihood}");
        let sampling_flags = [
            (named_likelihood.as_str(), self.likelihood != LikelihoodName::Gaussian),
            ("--target-ess", self.target_ess.is_some()),
            ("--draws", self.draws.is_some()),
            ("--time-limit", self.time_limit.is_some()),
            ("--out", self.out.is_some()),
            ("--save-network", self.save_network.is_some()),
        ];
        if matches!(self.method, Method::Gp | Method::MeanField)
            && let Some((flag, _)) = sampling_flags.iter().find(|(_, is_given)| *is_given)
        {
            refuse!("{flag} does not apply to --method {method}; leave it out, or use --method importance or smc");
        }
        if let Some(flag) = self.gp.given().filter(|_| self.method != Method::Gp) {
            refuse!("{flag} does not apply to --method {method}; leave it out, or use --method gp");
        }
        if self.kernel_out.is_some() && self.method != Method::MeanField {
            refuse!("--kernel-out does not apply to --method {method}; leave it out, or use --method mean-field");
        }
        if self.degrees_of_freedom.is_some() && self.likelihood != LikelihoodName::StudentT {
            refuse!("--degrees-of-freedom does not apply to {named_likelihood}; add --likelihood student-t");
        }
        if self.y_test.is_some() && !self.reads_labels() {
            refuse!("--y-test holds class labels; add --labels, or --likelihood bernoulli or softmax");
        }
        Ok(())
    }
}

pub fn run(args: &Args, session: &Session) -> Result<Outcome> {
    args.check()?;
    let task = Task::read(args)?;
    let mut findings = match args.method {
        Method::Gp => gp::run(args, &task, session),
        Method::Importance => sampled::run(bnn_posterior::importance, args, &task, session),
        Method::Smc => sampled::run(bnn_posterior::smc, args, &task, session),
        Method::MeanField => mean_field::run(args, &task, session),
    }?;
    if args.noise_var.is_some() && args.likelihood.is_for_classes() {
        findings.warnings.push("--noise-var was not used: this likelihood has no noise".into());
    }
    findings.into_outcome(args, &task)
}
