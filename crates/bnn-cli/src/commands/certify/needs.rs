//! The memory that each method takes.

use anyhow::Result;
use cnn_arch::{Architecture, Stage};
use pac_bayes::Method;

use crate::memory;
use crate::session::Session;

/// The examples that a thread runs through the network at once.
const BATCH: f64 = 64.0;
/// What a vote keeps of each input: some 300 classes, of two words each.
const VALUES_PER_VOTE: f64 = 620.0;

/// The sizes that decide the memory of finding, checking or running a certificate.
pub struct Job {
    /// The method.
    pub method: Method,
    /// The examples behind the bound.
    pub examples: usize,
    /// The further inputs to classify.
    pub others: usize,
    /// The size of the mixture, if the user chose it.
    pub prior_draws: Option<usize>,
}

impl Job {
    /// Refuses the job if it would not fit beside the data that are already read.
    pub fn require_memory(&self, arch: &Architecture, session: &Session) -> Result<()> {
        let (m, others, threads) = (self.examples as f64, self.others as f64, session.threads as f64);
        let (outputs, weights) = (arch.output().channels as f64, arch.parameter_count() as f64);
        let features = arch.last_stage().fan_in() as f64;
        let maps = |stage: &Stage| {
            stage.output().values() as f64 + stage.block().input_sites() as f64 * stage.input_channels() as f64
        };
        let network = threads * (2.0 * BATCH * arch.stages().iter().map(maps).sum::<f64>() + 3.0 * weights);
        let (values, fix) = match self.method {
            // The eigensolver's copies and workspace, or later the cross kernel twice; and the optimiser's history.
            Method::Gp => (m * (7.0 * m).max(m + 2.0 * others), "use fewer examples, or --method last-layer"),
            // The features, in single precision at the least, and the factors of their covariance.
            Method::LastLayer => (
                network + 0.5 * (m * features).min(5e8) + 16.0 * features * features.min(384.0),
                "use a smaller --width, more pooling or fewer examples",
            ),
            Method::Importance => (
                network + features * (m + 3.0 * features.min(m) + self.prior_draws.unwrap_or(1) as f64 * outputs),
                "use a smaller --width, fewer --prior-draws or fewer examples",
            ),
            // Means, deviations, the prior, their slopes and the optimiser's moments.
            _ => (network + 16.0 * weights, "use a smaller --width or fewer --threads"),
        };
        let split = m * arch.input().values() as f64;
        let values = values + split + (40.0 * m + 3.0 * others) * outputs + VALUES_PER_VOTE * others;
        memory::require(8.0 * values, &format!("this certificate, on {} inputs,", m + others), fix)
    }
}
