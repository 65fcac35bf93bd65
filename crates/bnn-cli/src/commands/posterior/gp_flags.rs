//! The flags of `--method gp`, two of which `ntk` shares.

use std::path::PathBuf;

use bnn_tasks::posterior::GpOptions;
use bnn_tasks::spelling::{PRECISIONS, bytes};
use gp_kernel::Precision;

use crate::flags::{one_of, positive_count};

#[derive(clap::Args)]
#[command(next_help_heading = "Options of gp")]
pub struct GpArgs {
    /// Keep the training kernel's tiles in this folder, as `bnn kernel --store` does, and use those already there;
    /// with ntk, those of the tangent kernel
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    /// Let the evidence choose a scale for the network's output as well as the noise; pooled networks need it most
    #[arg(long, conflicts_with = "noise_var")]
    fit_scale: bool,
    /// The type that the kernel is computed in; the solve is always in f64. It serves ntk too [default: f64]
    #[arg(long, value_parser = one_of(PRECISIONS))]
    precision: Option<Precision>,
    /// Plan for this much memory beyond the inputs, such as 500M or 8G [default: all that is available]
    #[arg(long, value_name = "SIZE", value_parser = bytes, allow_hyphen_values = true)]
    max_memory: Option<f64>,
    /// If the kernel does not fit in memory, iterate until the relative residual is R [default: 1e-8]
    #[arg(long, value_name = "R", value_parser = tolerance, allow_hyphen_values = true, requires = "store")]
    tolerance: Option<f64>,
    /// If the kernel does not fit in memory, stop after N steps, converged or not [default: 1000]
    #[arg(long, value_name = "N", value_parser = positive_count, requires = "store")]
    max_iterations: Option<usize>,
}

impl GpArgs {
    pub fn options(&self) -> GpOptions {
        let mut options = GpOptions::default();
        options.store = self.store.clone();
        options.fit_scale = self.fit_scale;
        options.precision = self.precision;
        options.max_memory = self.max_memory;
        options.tolerance = self.tolerance;
        options.max_iterations = self.max_iterations;
        options
    }
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| *share > 0.0 && *share < 1.0).ok_or("expected a number between 0 and 1")
}
