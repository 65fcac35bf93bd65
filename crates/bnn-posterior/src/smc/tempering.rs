//! From the prior to the posterior by raising the likelihood's power, which also gives the evidence.
//!
//! Each group resamples within itself. The groups share only the schedule and the step size.

use cnn_arch::Real;
use cnn_arch::support::{Stream, log_sum_exp, stream};
use rand::RngExt;

use super::Run;
use super::moves::Particle;
use crate::PosteriorError;

/// Each rise in the power spreads the log weights by this standard deviation.
const SPREAD: f64 = 0.6;

pub(super) struct Evidence {
    pub value: f64,
    pub std_error: f64,
}

pub(super) fn mean_and_variance(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let count = values.clone().count() as f64;
    let mean = values.clone().sum::<f64>() / count;
    (mean, values.map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0))
}

impl Evidence {
    /// Each group's estimate is unbiased for the evidence itself, so its logarithm is low by half its variance.
    fn of_groups(logs: &[f64]) -> Self {
        let count = logs.len() as f64;
        let (value, (mean, variance)) = (log_sum_exp(logs) - count.ln(), mean_and_variance(logs.iter().copied()));
        let unseen = (0.5 * variance - (value - mean)).max(0.0);
        Self { value, std_error: (variance / count).sqrt().hypot(unseen) }
    }
}

/// Systematic resampling.
fn resample<T: Clone>(group: &mut [Particle<T>], log_weights: &[f64], rng: &mut Stream) {
    let (total, old) = (log_sum_exp(log_weights), group.to_vec());
    let (mut reached, mut filled) = (rng.random::<f64>(), 0);
    for (particle, log_weight) in old.iter().zip(log_weights) {
        reached += old.len() as f64 * (log_weight - total).exp();
        let end = (reached as usize).min(old.len());
        group[filled..end].fill(particle.clone());
        filled = end;
    }
}

impl<T: Real> Run<'_, T> {
    pub(super) fn temper(&mut self) -> Result<Evidence, PosteriorError> {
        let mut logs = vec![0.0; self.budget.groups];
        self.mover.most_steps = self.budget.tempering_steps;
        for temperature in 0..self.budget.temperatures {
            let beta = self.mover.beta;
            let finite =
                self.particles.iter().map(|particle| particle.log_likelihood).filter(|value| value.is_finite());
            let spread = mean_and_variance(finite).1.sqrt();
            // If the temperatures are running out, rise geometrically so as to arrive with the last.
            let forced =
                if beta > 0.0 { beta.powf(1.0 - 1.0 / (self.budget.temperatures - temperature) as f64) } else { 0.0 };
            let next = (beta + SPREAD / spread).max(forced).clamp(1e-300, 1.0);
            let mut rng = stream(self.seed, "smc resampling", temperature as u64);
            for (group, log_evidence) in self.particles.chunks_exact_mut(self.budget.group_size).zip(&mut logs) {
                let log_weights: Vec<f64> =
                    group.iter().map(|particle| (next - beta) * particle.log_likelihood).collect();
                *log_evidence += log_sum_exp(&log_weights) - (group.len() as f64).ln();
                if !log_evidence.is_finite() {
                    return Err(PosteriorError::Breakdown);
                }
                resample(group, &log_weights, &mut rng);
            }
            self.mover.beta = next;
            if temperature % 4 == 3 {
                self.pace_stages();
            }
            for _ in 0..self.budget.tempering_moves {
                let report = self.move_all("tempering", (1000.0 * next) as u64, 1000)?;
                self.mover.tune(report, 1.2);
            }
            if next == 1.0 {
                break;
            }
        }
        Ok(Evidence::of_groups(&logs))
    }
}
