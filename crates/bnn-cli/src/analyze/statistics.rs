//! Estimates that carry their errors.

use bnn_posterior::Score;
use serde::Serialize;

use crate::report::{Point, short};

/// The normal quantile of a two-sided 95% interval.
pub const Z_95: f64 = 1.959_963_984_540_054;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub std_error: f64,
}

impl Estimate {
    /// The mean of two or more independent samples.
    pub fn mean(samples: &[f64]) -> Self {
        Score::mean(samples).into()
    }

    /// The root of the mean of `squares`, with its error by the delta method.
    pub fn root_mean(squares: &[f64]) -> Self {
        let mean = Self::mean(squares);
        let value = mean.value.sqrt();
        Self { value, std_error: if value > 0.0 { 0.5 * mean.std_error / value } else { 0.0 } }
    }

    /// A point at `x` whose bar spans two standard errors on each side.
    pub fn at(self, x: f64) -> Point {
        Point { x, y: self.value, error: 2.0 * self.std_error }
    }
}

impl std::fmt::Display for Estimate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ± {}", short(self.value), short(self.std_error))
    }
}

impl From<Score> for Estimate {
    fn from(Score { value, std_error }: Score) -> Self {
        Self { value, std_error }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mean_has_the_textbook_standard_error() {
        let mean = Estimate::mean(&[1.0, 2.0, 3.0, 6.0]);
        assert_eq!((mean.value, mean.std_error), (3.0, (14.0f64 / 3.0 / 4.0).sqrt()));
    }
}
