//! A sampled rate and its standard error, from the rounds of [`super::reestimate`]:
//!
//! Î = mean over the rounds of (value − overfit − decrease/2) − domain bias,
//!
//! error² = sampling² + fit² + optimisation² + domain² + limit².
//!
//! Each correction goes to the midpoint of a value that errs high and one that errs low. [`ErrorBudget`] describes the
//! five errors. Only the first is a standard error in the strict sense: the others are allowances for bias.

use faer::Mat;

use super::estimate::MORE_EFFORT;
use super::{Path, SIGNIFICANT_ERRORS, Search};
use crate::scalar_cumulant::FEWEST_EFFECTIVE;
use crate::{Rate, Stop};

/// The sampling error is at least this share of the error that the spread between the rounds gives. That spread sees
/// noise that the samples' own variance does not, but is itself noisy with few rounds.
/// An empirical safety factor, which `cargo xtask audit` checks.
const SPREAD_SHARE: f64 = 0.8;
/// The relative error of the overfit is this over √(parameters·rounds), and at least [`LEAST_FIT_ERROR`]. The form is
/// that of a mean of χ² variables. Both numbers are empirical safety factors. `cargo xtask audit` fits only one
/// parameter, so for more they rest on the crate's tests of calibration.
const FIT_ERROR: f64 = 1.5;
const LEAST_FIT_ERROR: f64 = 0.2;

// The levels at which a rate is doubted. These are conventions, whose effect `cargo xtask audit` checks.

/// A path has not settled if this share of the rate is still in question.
const UNSETTLED: f64 = 0.05;
/// The same for the part of the rate that comes from beyond the cumulant's domain.
const BEYOND_DOMAIN: f64 = 0.02;
/// The effective samples that the last layer needs for each free parameter of its tilt.
const EFFECTIVE_PER_PARAMETER: f64 = 4.0;

/// The path on one set of samples.
pub(super) struct Round {
    pub path: Path,
    /// How far a descent on these samples lowers the value. Part of that is real, and part is a fit to their noise.
    pub decrease: f64,
    /// The linearisation's gap after that descent.
    pub gap: f64,
    /// The part of the earlier layers' rate that may be due to noise in the adjoints that chose the path. A descent on
    /// other noisy adjoints does not remove it.
    pub adjoint_noise: f64,
}

impl Round {
    fn estimate(&self) -> f64 {
        self.path.value - self.path.overfit - 0.5 * self.decrease
    }
}

/// Independent evaluations of one path.
#[derive(Default)]
pub(super) struct Rounds(Vec<Round>);

impl Rounds {
    pub fn push(&mut self, round: Round) {
        self.0.push(round);
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The standard error of the mean value, from the samples' own variance.
    pub fn noise(&self) -> f64 {
        (self.mean(|round| round.path.variance) / self.count() as f64).sqrt()
    }

    /// The same from the spread between the rounds.
    fn spread(&self) -> f64 {
        let mean = self.mean(Round::estimate);
        let mean_square = self.mean(|round| (round.estimate() - mean).powi(2));
        (mean_square / (self.count() - 1) as f64).sqrt()
    }

    fn overfit(&self) -> f64 {
        self.mean(|round| round.path.overfit)
    }

    /// Half of what a better path nearby might take off the value.
    fn unsettled(&self) -> f64 {
        0.5 * self.mean(|round| round.decrease + round.gap)
    }

    /// The least effective sample size that a layer had in any round.
    fn least_effective(&self, layer: usize) -> f64 {
        self.paths().map(|path| path.tilts[layer].effective).fold(f64::INFINITY, f64::min)
    }

    fn mean(&self, of: impl Fn(&Round) -> f64) -> f64 {
        self.0.iter().map(of).sum::<f64>() / self.count() as f64
    }

    fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|round| &round.path)
    }

    fn latest(&self) -> &Path {
        &self.0[self.count() - 1].path
    }
}

/// The parts of a rate's error, which are taken to be independent.
struct ErrorBudget {
    /// The noise of the samples.
    sampling: f64,
    /// The error of the correction for the last tilt's fit to its own samples.
    fit: f64,
    /// What a better path nearby might take off.
    optimisation: f64,
    /// The whole correction for tilts that lie where the cumulant is infinite.
    domain: f64,
    /// What the error of a sampled limit kernel passes on through the control variates.
    limit: f64,
}

impl ErrorBudget {
    fn total(&self) -> f64 {
        self.sampling.hypot(self.fit).hypot(self.optimisation).hypot(self.domain).hypot(self.limit)
    }
}

impl Search<'_> {
    pub(super) fn rate_from_rounds(&self, rounds: &Rounds, domain_bias: f64) -> Rate {
        let last = self.last_index();
        let value = rounds.mean(Round::estimate);
        let mut rate = self.rate_of(rounds.latest());
        rate.value = (value - domain_bias).max(0.0);
        rate.std_error = self.error_budget(rounds, domain_bias).total();
        for (index, kernel) in rate.kernels.iter_mut().enumerate() {
            let total = self.kernels_of(rounds, index).fold(&*kernel * 0.0, |sum, kernel| sum + kernel);
            *kernel = total / rounds.count() as f64;
        }
        rate.round_kernels = self.kernels_of(rounds, last).collect();
        // The overfit lies wholly in the last layer's relative entropy.
        let last_entropy = rounds.mean(|round| round.path.last().entropy);
        rate.layer_rates[last] = (self.alphas[last] * last_entropy - rounds.overfit()).max(0.0);

        rate.doubts.extend(self.doubt_of_few_samples(rounds));
        if rounds.unsettled() > UNSETTLED * value && rounds.unsettled() > SIGNIFICANT_ERRORS * rounds.noise() {
            rate.stop = Stop::Stalled;
            rate.doubts.push(format!("the search for the optimal path did not settle; {MORE_EFFORT}"));
        }
        if domain_bias > BEYOND_DOMAIN * value {
            rate.doubts.push(format!(
                "the tilt reaches where a few huge channels carry the deviation, which samples cannot see; {MORE_EFFORT}"
            ));
        }
        rate
    }

    fn error_budget(&self, rounds: &Rounds, domain_bias: f64) -> ErrorBudget {
        let degrees_of_freedom = (self.goal.parameters() * rounds.count()) as f64;
        let relative_fit_error = (FIT_ERROR / degrees_of_freedom.sqrt()).clamp(LEAST_FIT_ERROR, 1.0);
        ErrorBudget {
            sampling: rounds.noise().max(SPREAD_SHARE * rounds.spread()),
            fit: rounds.overfit().abs() * relative_fit_error,
            optimisation: rounds.unsettled().max(0.5 * rounds.mean(|round| round.adjoint_noise)),
            domain: domain_bias,
            limit: self.limit_error(rounds.latest()),
        }
    }

    /// Σ αₖ·|Tₖ|·|δK|, where each kernel K has the same relative error as its limit.
    fn limit_error(&self, path: &Path) -> f64 {
        let mut total = 0.0;
        for ((layer, tilted), alpha) in self.layers.iter().zip(&path.tilts).zip(self.alphas) {
            let relative_error = layer.limit_error / layer.limit_mean.norm_l2().max(f64::MIN_POSITIVE);
            total += alpha * relative_error * tilted.mean.norm_l2() * tilted.tilt.norm_l2();
        }
        total
    }

    /// The kernel that one layer made in each round.
    fn kernels_of(&self, rounds: &Rounds, layer: usize) -> impl Iterator<Item = Mat<f64>> {
        rounds.paths().map(move |path| self.layers[layer].kernel(&path.tilts[layer]))
    }

    fn doubt_of_few_samples(&self, rounds: &Rounds) -> Option<String> {
        let index =
            (0..self.layers.len()).find(|&index| rounds.least_effective(index) < self.needed_effective(index))?;
        let found = rounds.least_effective(index);
        Some(format!("only {found:.0} samples of hidden layer {} were effective; {MORE_EFFORT}", index + 1))
    }

    fn needed_effective(&self, layer: usize) -> f64 {
        let parameters = if layer == self.last_index() { self.goal.parameters() } else { 0 };
        FEWEST_EFFECTIVE.max(EFFECTIVE_PER_PARAMETER * parameters as f64)
    }
}
