//! Estimates that carry their errors.

use bnn_posterior::Score;
use serde::Serialize;

use crate::analyze::report::Point;
use crate::numbers::with_error;

/// A number with its error. It is shown to the digits that the error supports.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    /// The number.
    pub value: f64,
    /// Its standard error.
    pub std_error: f64,
}

impl Estimate {
    /// The mean of two or more independent samples.
    pub(super) fn mean(samples: &[f64]) -> Self {
        Score::mean(samples).into()
    }

    /// The root of the mean of `squares`, with its error by the delta method.
    pub(super) fn root_mean(squares: &[f64]) -> Self {
        let mean = Self::mean(squares);
        let value = mean.value.sqrt();
        Self { value, std_error: if value > 0.0 { 0.5 * mean.std_error / value } else { 0.0 } }
    }

    /// A point at `x` whose bar spans two standard errors on each side.
    pub(super) fn at(self, x: f64) -> Point {
        Point { x, y: self.value, error: 2.0 * self.std_error }
    }
}

impl std::fmt::Display for Estimate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&with_error(self.value, self.std_error))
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
    fn an_error_is_shown_to_the_place_of_its_value() {
        assert_eq!(Estimate { value: 56.83, std_error: 3.771 }.to_string(), "56.8 ± 3.8");
    }

    #[test]
    fn a_mean_has_the_textbook_standard_error() {
        let mean = Estimate::mean(&[1.0, 2.0, 3.0, 6.0]);
        assert_eq!((mean.value, mean.std_error), (3.0, (14.0f64 / 3.0 / 4.0).sqrt()));
    }
}
