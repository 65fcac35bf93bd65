//! Estimates that carry their errors.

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
        let count = samples.len() as f64;
        let value = samples.iter().sum::<f64>() / count;
        let variance = samples.iter().map(|sample| (sample - value).powi(2)).sum::<f64>() / (count - 1.0);
        Self { value, std_error: (variance / count).sqrt() }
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

/// Wilson's 95% interval for a share, which stays honest when there are no failures.
pub fn share_interval(successes: usize, trials: usize) -> [f64; 2] {
    let (successes, trials, z2) = (successes as f64, trials as f64, Z_95 * Z_95);
    let half_width = Z_95 * (successes * (trials - successes) / trials + z2 / 4.0).sqrt();
    [-half_width, half_width].map(|offset| ((successes + z2 / 2.0 + offset) / (trials + z2)).clamp(0.0, 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_the_interval_solve_the_score_equation() {
        for (successes, trials) in [(0, 20), (7, 30), (360, 360)] {
            let [low, high] = share_interval(successes, trials);
            assert!(low < high);
            for end in [low, high] {
                let gap = successes as f64 / trials as f64 - end;
                assert!((gap * gap - Z_95 * Z_95 * end * (1.0 - end) / trials as f64).abs() < 1e-14);
            }
        }
    }

    #[test]
    fn a_mean_has_the_textbook_standard_error() {
        let mean = Estimate::mean(&[1.0, 2.0, 3.0, 6.0]);
        assert_eq!((mean.value, mean.std_error), (3.0, (14.0f64 / 3.0 / 4.0).sqrt()));
    }
}
