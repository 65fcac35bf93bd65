//! The mean, the variance and the median of a sample.

use crate::linalg::dot;

/// The mean and the variance of a sample x₁, …, xₙ.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Moments {
    /// n.
    pub count: usize,
    /// x̄ = Σ xᵢ / n. NaN if the sample is empty.
    pub mean: f64,
    /// The unbiased estimate Σ (xᵢ − x̄)² / (n − 1). It needs two values, and is NaN for one.
    pub variance: f64,
}

impl Moments {
    /// Takes the mean first and the squares about it afterwards, so that a large mean costs no precision.
    pub fn of(sample: impl Iterator<Item = f64> + Clone) -> Self {
        let count = sample.clone().count();
        let mean = sample.clone().sum::<f64>() / count as f64;
        let sum_of_squares: f64 = sample.map(|value| (value - mean).powi(2)).sum();
        Self { count, mean, variance: sum_of_squares / (count as f64 - 1.0) }
    }

    /// The variance of x̄, if the values are independent.
    pub fn variance_of_mean(&self) -> f64 {
        self.variance / self.count as f64
    }

    /// The standard error of x̄, if the values are independent.
    pub fn std_error(&self) -> f64 {
        self.variance_of_mean().sqrt()
    }
}

/// Σ wᵢ·(xᵢ − x̄)(yᵢ − ȳ), for weights w that sum to 1.
pub fn weighted_covariance(weights: &[f64], xs: &[f64], ys: &[f64]) -> f64 {
    let (x_mean, y_mean) = (dot(xs, weights), dot(ys, weights));
    weights.iter().zip(xs.iter().zip(ys)).map(|(weight, (x, y))| weight * (x - x_mean) * (y - y_mean)).sum()
}

/// Σ wᵢ·(xᵢ − x̄)², for weights w that sum to 1. A value of weight 0 is left out, so it may be infinite.
pub fn weighted_variance(weights: &[f64], values: &[f64]) -> f64 {
    let sample = || weights.iter().zip(values).filter(|(weight, _)| **weight != 0.0);
    let mean: f64 = sample().map(|(weight, value)| weight * value).sum();
    sample().map(|(weight, value)| weight * (value - mean).powi(2)).sum()
}

/// The middle value, or the mean of the middle two. `None` if the sample is empty.
pub fn median(mut sample: Vec<f64>) -> Option<f64> {
    sample.sort_by(f64::total_cmp);
    let upper = sample.get(sample.len() / 2)?;
    let lower = sample[(sample.len() - 1) / 2];
    Some(0.5 * (upper + lower))
}
