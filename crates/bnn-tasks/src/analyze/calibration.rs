//! The Gaussian process's class probabilities, and whether they come true as often as they say.

use bnn_numerics::winning_chances;
use bnn_posterior::{ClassScores, Prediction};
use maud::{Markup, html};
use serde::Serialize;

use super::statistics::Estimate;
use crate::analyze::report::{Drawn, Plot, Scale, figure};
use crate::numbers::short;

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
        winning_chances(&means.iter().map(|mean| mean / (variance + noise_var).sqrt()).collect::<Vec<_>>())
    };
    prediction.mean.row_iter().zip(&prediction.variance).flat_map(example).collect()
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
