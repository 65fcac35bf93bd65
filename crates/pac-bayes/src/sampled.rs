//! Certificates for classifiers whose empirical error must be estimated by drawing from them.

use std::num::NonZeroU64;

use bnn_numerics::stream;
use cnn_arch::Monitor;
use rand::Rng;
use rayon::prelude::*;

use crate::{CertifyError, DeltaSplit, Guarantee, Settings};

/// The share of δ that covers the Monte Carlo estimate.
const MONTE_CARLO_SHARE: f64 = 0.2;
/// Trials between two reports of progress.
const BATCH: u64 = 256;

/// A posterior Q over classifiers, tied to its prior P and to the sample that it is certified on.
pub trait StochasticClassifier: Sync {
    /// The number of certified examples, none of which P has seen.
    fn examples(&self) -> u64;

    /// KL(Q‖P) in nats, or an upper bound on it.
    fn kl(&self) -> f64;

    /// One trial: a number in [0, 1] whose expectation is Q's error on the sample. It may be the error of one
    /// fresh classifier on every example, or on one drawn at random. A tie or a NaN output counts as an error.
    fn sample_error(&self, rng: &mut dyn Rng) -> f64;

    /// P's weight in a grid of priors that was fixed beforehand, and whose weights sum to at most 1.
    fn prior_weight(&self) -> f64 {
        1.0
    }
}

/// Certifies `classifier` from `trials` independent calls of [`StochasticClassifier::sample_error`].
///
/// Neither `trials` nor `seed` may be chosen by looking at the result, and Q must not have been tuned on these draws.
///
/// # Errors
/// If the classifier reports a figure out of range, the sample is too small for the form, or `monitor` cancels.
pub fn certify_sampled(
    classifier: &dyn StochasticClassifier,
    trials: NonZeroU64,
    seed: u64,
    settings: &Settings,
    monitor: &dyn Monitor,
) -> Result<Guarantee, CertifyError> {
    let (trials, prior_weight) = (trials.get(), classifier.prior_weight());
    settings.form.check(classifier.examples())?;
    if !(prior_weight > 0.0 && prior_weight <= 1.0) {
        return Err(CertifyError::Parameters("its prior's weight is not in (0, 1]"));
    }
    let mut total = 0.0;
    for start in (0..trials).step_by(BATCH as usize) {
        monitor.progress("sampling the empirical error", start, trials)?;
        let errors: Vec<f64> = (start..trials.min(start + BATCH))
            .into_par_iter()
            .map(|trial| classifier.sample_error(&mut stream(seed, "certificate trials", trial)))
            .collect();
        if let Some(&error) = errors.iter().find(|error| !(0.0..=1.0).contains(*error)) {
            return Err(CertifyError::EmpiricalError(error));
        }
        total += errors.iter().sum::<f64>();
    }
    let mean = total / trials as f64;
    let rounded_up = mean * (1.0 + (BATCH + trials / BATCH) as f64 * f64::EPSILON);
    let split = DeltaSplit::new(settings, prior_weight, MONTE_CARLO_SHARE);
    let at_most = split.bound_trials(rounded_up, trials);
    Guarantee::new(mean, at_most, classifier.kl(), classifier.examples(), split, settings.form)
}
