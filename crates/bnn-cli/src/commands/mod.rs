//! The subcommands. Each module has its flags in `Args`, and a `run` that returns an [`Outcome`].

mod arch;
mod bound;
mod certify;
mod posterior;

use anyhow::Result;

use crate::outcome::Outcome;
use crate::session::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show a network's shapes and parameters, or list the presets
    Arch(arch::Args),
    /// Predict new inputs, with their uncertainty
    Posterior(posterior::Args),
    /// Turn an empirical error and a KL divergence into a PAC-Bayes bound
    Bound(bound::Args),
    /// Find a stochastic classifier and prove a bound on its error
    Certify(certify::Args),
}

impl Command {
    /// Checks the flags and the files, then does the work.
    pub fn run(&self, session: &Session) -> Result<Outcome> {
        match self {
            Self::Arch(args) => arch::run(args, session),
            Self::Posterior(args) => posterior::run(args, session),
            Self::Bound(args) => bound::run(args, session),
            Self::Certify(args) => certify::run(args, session),
        }
    }
}
