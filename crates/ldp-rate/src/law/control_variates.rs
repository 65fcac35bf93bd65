//! Weights for N importance samples that give chosen statistics their exact means.
//!
//! Near the limit, the noise in a sample's plain mean of G would swamp a small deviation. Let r be the ratio
//! prior / proposal, and f a statistic whose mean under the prior is 0. Then r − 1 and r·f have mean 0 under the
//! proposal. If the unit vectors eⱼ are these two after centring and orthogonalising, and mⱼ the means that were taken
//! off, regression gives sample i the weight
//!
//! wᵢ ∝ rᵢ·(1 − N·Σⱼ mⱼ·eⱼᵢ).

use bnn_numerics::linalg::{add_scaled, dot};
use bnn_numerics::log_sum_exp;

/// A variate that keeps less than this share of its length is constant, or repeats an earlier one.
const DEPENDENT: f64 = 1e-7;
/// A mean this many standard errors from 0 shows a sample too poor for a small correction to mend.
const MOST_ERRORS: f64 = 8.0;
/// No weight is corrected to less than this share of itself, so that all stay positive.
const LEAST_CORRECTION: f64 = 0.05;

struct ControlVariate {
    /// eⱼ.
    unit: Vec<f64>,
    /// mⱼ.
    mean: f64,
}

/// The weights of the samples with no tilt.
pub(super) struct PriorWeights {
    /// ln wᵢ. The wᵢ sum to 1.
    pub logs: Vec<f64>,
    variates: Vec<ControlVariate>,
}

impl PriorWeights {
    /// From ln r, and f if there is one.
    pub fn new(log_ratios: &[f64], centred_statistic: Option<&[f64]>) -> Self {
        let count = log_ratios.len() as f64;
        let ratios: Vec<f64> = log_ratios.iter().map(|log_ratio| log_ratio.exp()).collect();
        let mut candidates: Vec<Vec<f64>> = vec![ratios.iter().map(|ratio| ratio - 1.0).collect()];
        if let Some(statistic) = centred_statistic {
            candidates.push(statistic.iter().zip(&ratios).map(|(value, ratio)| value * ratio).collect());
        }

        let mut corrections = vec![1.0; ratios.len()];
        let mut variates = Vec::new();
        for mut values in candidates {
            let length = dot(&values, &values).sqrt();
            let mean = centre_and_orthogonalise(&mut values, &variates);
            let norm = dot(&values, &values).sqrt();
            if norm > DEPENDENT * length && mean.abs() * count < MOST_ERRORS * norm {
                values.iter_mut().for_each(|value| *value /= norm);
                add_scaled(&mut corrections, -(count * mean / norm), &values);
                variates.push(ControlVariate { unit: values, mean: mean / norm });
            }
        }

        let mut logs = log_ratios.to_vec();
        for (log, correction) in logs.iter_mut().zip(corrections) {
            *log += (correction.max(LEAST_CORRECTION) / count).ln();
        }
        let total = log_sum_exp(&logs);
        logs.iter_mut().for_each(|log| *log -= total);
        Self { logs, variates }
    }

    /// |`vector`|², less the part that the control variates explain.
    pub fn residual_square(&self, vector: &[f64]) -> f64 {
        let explained: f64 = self.variates.iter().map(|variate| dot(&variate.unit, vector).powi(2)).sum();
        (dot(vector, vector) - explained).max(0.0)
    }
}

/// Takes the mean and the `earlier` variates out of `values`. Returns the mean that the result had before centring.
fn centre_and_orthogonalise(values: &mut [f64], earlier: &[ControlVariate]) -> f64 {
    let mut mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter_mut().for_each(|value| *value -= mean);
    for variate in earlier {
        let overlap = dot(values, &variate.unit);
        add_scaled(values, -overlap, &variate.unit);
        mean -= overlap * variate.mean;
    }
    mean
}
