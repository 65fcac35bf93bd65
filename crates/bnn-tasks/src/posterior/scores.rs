//! Predicted classes, and how well they do on test labels.

use bnn_posterior::{CalibrationBin, ClassScores, PosteriorError, Score, predicted_classes};
use faer::Mat;
use serde::Serialize;

use crate::NdArray;

/// The predictions against the test labels.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TestScores {
    /// The share that is wrong.
    pub test_error: f64,
    /// Its standard error.
    pub test_error_std_error: f64,
    /// The share that is right.
    pub accuracy: f64,
    /// Its standard error.
    pub accuracy_std_error: f64,
    /// If the method gives class probabilities.
    #[serde(flatten)]
    pub probabilities: Option<ProbabilityScores>,
}

/// Whether class probabilities come true as often as they say.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProbabilityScores {
    /// The mean of −ln P(true class).
    pub log_loss: f64,
    /// Its standard error.
    pub log_loss_std_error: f64,
    /// The expected calibration error.
    pub calibration_error: f64,
    /// Its standard error.
    pub calibration_error_std_error: f64,
    /// What exact probabilities would show for that, by chance alone.
    pub calibration_error_by_chance: f64,
    /// The examples, binned by the probability of their predicted class.
    pub calibration: Vec<Bin>,
}

/// The test examples whose predicted class has about one probability.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Bin {
    /// The ends of the bin.
    pub range: [f64; 2],
    /// The examples in it.
    pub count: usize,
    /// Their mean probability.
    pub confidence: f64,
    /// The share of them that is right.
    pub accuracy: f64,
    /// Its standard error.
    pub accuracy_std_error: f64,
}

/// The class with the largest probability if there are any, and otherwise with the largest mean.
pub(super) fn classes(mean: &NdArray, probability: Option<&NdArray>) -> Vec<usize> {
    let Some(probability) = probability.map(NdArray::as_matrix) else { return predicted_classes(mean.as_matrix()) };
    // With one channel, the sign decides.
    let even = if probability.ncols() == 1 { 0.5 } else { 0.0 };
    predicted_classes(
        Mat::from_fn(probability.nrows(), probability.ncols(), |i, j| probability[(i, j)] - even).as_ref(),
    )
}

/// The share of `predicted` that differs from `truth`.
pub(super) fn misses(predicted: &[usize], truth: &[usize]) -> Score {
    Score::share(predicted.iter().zip(truth).filter(|(guess, class)| guess != class).count(), truth.len())
}

impl TestScores {
    pub(super) fn new(
        predicted: &[usize],
        probability: Option<&NdArray>,
        truth: &[usize],
    ) -> Result<Self, PosteriorError> {
        let error = misses(predicted, truth);
        let scores = |array: &NdArray| ClassScores::of(array.values(), array.as_matrix().ncols(), truth);
        Ok(Self {
            test_error: error.value,
            test_error_std_error: error.std_error,
            accuracy: 1.0 - error.value,
            accuracy_std_error: error.std_error,
            probabilities: probability.map(scores).transpose()?.as_ref().map(ProbabilityScores::new),
        })
    }
}

impl ProbabilityScores {
    fn new(scores: &ClassScores) -> Self {
        let bin = |bin: &CalibrationBin| Bin {
            range: bin.range,
            count: bin.count,
            confidence: bin.confidence,
            accuracy: bin.accuracy.value,
            accuracy_std_error: bin.accuracy.std_error,
        };
        Self {
            log_loss: scores.log_loss.value,
            log_loss_std_error: scores.log_loss.std_error,
            calibration_error: scores.calibration_error.value,
            calibration_error_std_error: scores.calibration_error.std_error,
            calibration_error_by_chance: scores.calibration_error_by_chance,
            calibration: scores.bins.iter().map(bin).collect(),
        }
    }
}
