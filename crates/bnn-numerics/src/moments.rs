//! The mean, the variance and the median of a sample.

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

/// The middle value, or the mean of the middle two. `None` if the sample is empty.
pub fn median(mut sample: Vec<f64>) -> Option<f64> {
    sample.sort_by(f64::total_cmp);
    let upper = sample.get(sample.len() / 2)?;
    let lower = sample[(sample.len() - 1) / 2];
    Some(0.5 * (upper + lower))
}
