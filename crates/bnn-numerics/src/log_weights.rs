//! Sums and ratios of weights wᵢ = exp(xᵢ) that are kept as their logarithms xᵢ.
//!
//! Every routine measures the xᵢ from the largest of them, so that no exponential overflows.

use crate::linalg::dot;

fn largest(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

/// ln Σ exp(xᵢ − `shift`).
fn shifted_log_sum(values: &[f64], shift: f64) -> f64 {
    values.iter().map(|value| (value - shift).exp()).sum::<f64>().ln()
}

/// ln Σ exp(xᵢ). It is −∞ if there are no `values`, or all of them are −∞.
pub fn log_sum_exp(values: &[f64]) -> f64 {
    let shift = largest(values);
    if shift.is_finite() { shift + shifted_log_sum(values, shift) } else { shift }
}

/// The logarithm of the mean of exp(xᵢ).
pub fn log_mean_exp(values: &[f64]) -> f64 {
    log_sum_exp(values) - (values.len() as f64).ln()
}

/// Replaces each xᵢ by exp(xᵢ) / Σ exp(xⱼ), and gives ln Σ exp(xⱼ). The largest must be finite.
pub fn softmax(values: &mut [f64]) -> f64 {
    let shift = largest(values);
    values.iter_mut().for_each(|value| *value = (*value - shift).exp());
    let total: f64 = values.iter().sum();
    values.iter_mut().for_each(|value| *value /= total);
    shift + total.ln()
}

/// xᵢ − ln Σ exp(xⱼ) for i = `index`. It keeps its precision however large the `values` are.
///
/// # Panics
/// If `index` is out of range.
pub fn log_softmax(values: &[f64], index: usize) -> f64 {
    let shift = largest(values);
    values[index] - shift - shifted_log_sum(values, shift)
}

/// The effective sample size (Σ wᵢ)² / Σ wᵢ², from the logarithms of the weights. The largest must be finite.
pub fn effective_size(log_weights: &[f64]) -> f64 {
    let shift = largest(log_weights);
    let mut sum = 0.0;
    let mut sum_of_squares = 0.0;
    for log_weight in log_weights {
        let weight = (log_weight - shift).exp();
        sum += weight;
        sum_of_squares += weight * weight;
    }
    sum * sum / sum_of_squares
}

/// The effective sample size 1 / Σ wᵢ² of weights that sum to 1, as [`softmax`] leaves them.
pub fn effective_size_of_normalised(weights: &[f64]) -> f64 {
    dot(weights, weights).recip()
}
