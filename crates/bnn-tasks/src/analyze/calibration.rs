//! The Gaussian process's class probabilities, and whether they come true as often as they say.

use bnn_posterior::{ClassScores, Prediction};
use cnn_arch::support::{normal_cdf, normal_density};
use maud::{Markup, html};
use serde::Serialize;

use super::statistics::Estimate;
use crate::analyze::report::{Drawn, Plot, Scale, figure};
use crate::numbers::short;

/// The trapezoid rule over a normal variable: its step, and the steps on each side of 0.
const STEP: f64 = 0.25;
const STEPS: i32 = 48;

/// Whether the class probabilities come true as often as they say.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Calibration {
    /// The mean of −ln P(true class).
    pub log_loss: Estimate,
    /// The expected calibration error.
    pub calibration_error: Estimate,
    /// What exact probabilities would show for that, by chance alone.
    pub calibration_error_by_chance: f64,
    /// The test examples, binned by the probability of their predicted class.
    pub calibration_bins: Vec<Bin>,
}

/// The test examples whose predicted class has about one probability.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Bin {
    /// How many there are.
    pub count: usize,
    /// Their mean probability.
    pub confidence: f64,
    /// The share of them that is right.
    pub accuracy: Estimate,
}

/// For each test example and channel, the chance that this channel's noisy target is the largest.
/// With one channel, the chance that it is positive.
pub fn class_probabilities(prediction: &Prediction, noise_var: f64) -> Vec<f64> {
    let example = |(means, variance): (faer::RowRef<'_, f64>, &f64)| {
        chances_of_leading(&means.iter().map(|mean| mean / (variance + noise_var).sqrt()).collect::<Vec<_>>())
    };
    prediction.mean.row_iter().zip(&prediction.variance).flat_map(example).collect()
}

/// For independent normals of variance 1.
fn chances_of_leading(means: &[f64]) -> Vec<f64> {
    if let [only] = means {
        // Short of 1, so that the other class is never called impossible.
        return vec![normal_cdf(*only).clamp(f64::MIN_POSITIVE, 1.0 - f64::EPSILON)];
    }
    let top = means.iter().copied().fold(f64::MIN, f64::max);
    let mut chances = vec![f64::MIN_POSITIVE; means.len()];
    for level in (-STEPS..=STEPS).map(|step| top + STEP * f64::from(step)) {
        let below: Vec<f64> = means.iter().map(|mean| normal_cdf(level - mean)).collect();
        let all_below: f64 = below.iter().product();
        for ((chance, mean), below) in chances.iter_mut().zip(means).zip(&below) {
            *chance += STEP * normal_density(level - mean) * all_below / below.max(f64::MIN_POSITIVE);
        }
    }
    let total: f64 = chances.iter().sum();
    chances.iter().map(|chance| chance / total).collect()
}

impl Calibration {
    pub(super) fn of(scores: &ClassScores) -> Self {
        let bins = scores.bins.iter();
        Self {
            log_loss: scores.log_loss.into(),
            calibration_error: scores.calibration_error.into(),
            calibration_error_by_chance: scores.calibration_error_by_chance,
            calibration_bins: bins
                .map(|bin| Bin { count: bin.count, confidence: bin.confidence, accuracy: bin.accuracy.into() })
                .collect(),
        }
    }

    pub(super) fn describe(&self) -> Markup {
        html! {
            p {
                "A class's probability is the chance that its noisy target is the largest. The log loss is "
                (self.log_loss.to_string()) " nats. The expected calibration error is " (self.calibration_error.to_string())
                ", where exact probabilities would show about " (short(self.calibration_error_by_chance)) " by chance."
            }
        }
    }

    pub(super) fn figure(&self) -> Drawn {
        let plot = Plot::new(("probability of the predicted class", Scale::Linear), ("share right", Scale::Linear))
            .of_shares()
            .dots("test examples, binned", self.calibration_bins.iter().map(|bin| bin.accuracy.at(bin.confidence)))
            .guide("calibrated", [(0.0, 0.0), (1.0, 1.0)]);
        Ok(figure(
            plot.render()?,
            "Above the line, the process is too unsure. Bars span two standard errors on each side.",
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chance_of_leading_has_its_closed_forms() {
        for lead in [0.0, 0.7, 3.0, 9.0] {
            let expected = normal_cdf(-lead / 2f64.sqrt());
            assert!((chances_of_leading(&[5.0, 5.0 + lead, -90.0])[0] / expected - 1.0).abs() < 1e-8, "{lead}");
        }
        assert!(chances_of_leading(&[1.0; 10]).iter().all(|chance| (chance - 0.1).abs() < 1e-12));
    }
}
