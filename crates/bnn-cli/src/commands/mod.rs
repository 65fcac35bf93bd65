//! The subcommands. Each module has its flags in `Args`, and a `run` that returns an [`Outcome`].

mod analyze;
mod arch;
pub mod bound;
pub mod certify;
mod completions;
mod forward;
mod kernel;
mod posterior;
mod predict;
mod rate;
mod simulate;
mod slurm;
mod tail;
mod verify;
mod width;

use anyhow::Result;

use crate::outcome::Outcome;
use crate::session::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Study a network on a data set, and write a report
    Analyze(analyze::Args),
    /// Show a network's shapes and parameters, or list the presets
    Arch(arch::Args),
    /// Run one network with given weights
    Forward(forward::Args),
    /// Compute the kernel of the infinitely wide network
    Kernel(kernel::Args),
    /// Write the Slurm jobs that compute a kernel on a cluster, and submit them
    Slurm(slurm::Args),
    /// Draw finite networks from the prior
    Simulate(simulate::Args),
    /// Compute the large-deviation rate of kernels, or of an output
    Rate(rate::Args),
    /// Estimate the chance that a statistic of the last kernel passes a threshold
    Tail(tail::Args),
    /// Find the least width that keeps a statistic near its limit
    Width(width::Args),
    /// Predict new inputs, with their uncertainty
    Posterior(posterior::Args),
    /// Turn an empirical error and a KL divergence into a PAC-Bayes bound
    Bound(bound::Args),
    /// Find a stochastic classifier and prove a bound on its error
    Certify(certify::Args),
    /// Recompute a certificate's bound from the data
    Verify(verify::Args),
    /// Classify inputs with the classifier in a certificate
    Predict(predict::Args),
    /// Print a script that lets your shell complete commands and flags
    Completions(completions::Args),
}

impl Command {
    /// Checks the flags and the files, then does the work.
    pub fn run(&self, session: &Session) -> Result<Outcome> {
        match self {
            Self::Analyze(args) => analyze::run(args, session),
            Self::Arch(args) => arch::run(args, session),
            Self::Forward(args) => forward::run(args, session),
            Self::Kernel(args) => kernel::run(args, session),
            Self::Slurm(args) => slurm::run(args, session),
            Self::Simulate(args) => simulate::run(args, session),
            Self::Rate(args) => rate::run(args, session),
            Self::Tail(args) => tail::run(args, session),
            Self::Width(args) => width::run(args, session),
            Self::Posterior(args) => posterior::run(args, session),
            Self::Bound(args) => bound::run(args, session),
            Self::Certify(args) => certify::run(args, session),
            Self::Verify(args) => verify::run(args, session),
            Self::Predict(args) => predict::run(args, session),
            Self::Completions(args) => completions::run(args),
        }
    }
}
