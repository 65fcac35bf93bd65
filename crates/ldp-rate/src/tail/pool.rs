//! Pools of candidate channels, and picking one from each.
//!
//! A channel is picked from its own small pool with probability proportional to its importance ratio times
//! exp(tr(T G)), after Rosenbluth. The chance of each pick is known exactly under every tilt, so a mixture of tilts has
//! an exact weight, and the estimate is unbiased however poor the proposal.

use cnn_arch::linalg::{self, Cholesky};
use cnn_arch::support::Stream;
use cnn_arch::{Real, Tape};
use faer::{Mat, MatRef};
use rand::RngExt;

use super::stage::Stage;
use crate::law::normal_matrix;
use crate::legendre::dot;
use crate::scalar_cumulant::normalise;

/// The search for a strength takes Newton's steps, which grow it by at most [`GROWTH`]. After [`NEWTON_STEPS`] without
/// passing the goal it grows by that much each time: a collapsing mean falls as 1/strength, and Newton only doubles.
const GROWTH: f64 = 4.0;
const NEWTON_STEPS: usize = 4;
const MOST_STEPS: usize = 40;
/// A strength will do once the square of its miss is this share of the picks' variance.
const NEAR_ENOUGH: f64 = 0.05;

/// Candidates for every channel of one layer, pool after pool.
pub(super) struct Pools {
    pub maps: Mat<f64>,
    /// ln(prior / proposal).
    pub log_ratios: Vec<f64>,
    pub size: usize,
}

impl Pools {
    /// Candidates z = Φθ. The proposal steers θ in the directions that move `projector`·z, and leaves it alone
    /// across them.
    pub fn draw(stage: &Stage, features: MatRef<f64>, rng: &mut Stream, tape: &mut Tape<f64>) -> Self {
        let Stage { readout, proposal, projector, .. } = stage;
        let size = stage.pool_size;
        let count = stage.channels * size;
        let steered = projector.nrows();
        let mut weights = normal_matrix(rng, count, features.ncols());
        let (mut change, mut log_ratios) = proposal.draw_coordinates(rng, count);
        let mut directions = linalg::product(projector.as_ref(), features);
        let overlaps = linalg::gram(directions.as_ref());
        let largest = overlaps.norm_max();
        let independent = |root: &Cholesky| (0..steered).all(|i| root.lower()[(i, i)].powi(2) > 1e-7 * largest);
        // A narrow network has fewer weights than the proposal has directions. Spare normals then make up the number.
        let (root, spare) = match Cholesky::new(overlaps.clone()).filter(independent) {
            Some(root) => (Some(root), 0.0),
            None => {
                (Cholesky::new(overlaps + Mat::<f64>::identity(steered, steered) * (1e-7 * largest)), 1e-7 * largest)
            }
        };
        match root {
            Some(root) if steered > 0 => {
                root.solve_lower(directions.as_mut());
                f64::matmul(change.as_mut(), true, weights.as_ref(), directions.transpose(), -1.0);
                if spare > 0.0 {
                    let normals = normal_matrix(rng, count, steered);
                    f64::matmul(
                        change.as_mut(),
                        true,
                        normals.as_ref(),
                        root.inverse_lower().transpose(),
                        -spare.sqrt(),
                    );
                }
                f64::matmul(weights.as_mut(), true, change.as_ref(), directions.as_ref(), 1.0);
            }
            _ => log_ratios.fill(0.0),
        }
        Self { maps: readout.maps(weights.as_ref(), features, tape), log_ratios, size }
    }

    pub fn channels(&self) -> usize {
        self.log_ratios.len() / self.size
    }

    /// The chances of each candidate within its pool, under the tilt `strength`·`values`.
    pub fn chances(&self, values: &[f64], strength: f64) -> Vec<f64> {
        let mut chances: Vec<f64> =
            self.log_ratios.iter().zip(values).map(|(ratio, value)| ratio + strength * value).collect();
        chances.chunks_exact_mut(self.size).for_each(|pool| _ = normalise(pool));
        chances
    }

    pub fn untilted_chances(&self) -> Vec<f64> {
        self.chances(&self.log_ratios, 0.0)
    }

    /// The expected mean of the picks' `values`.
    pub fn mean(&self, chances: &[f64], values: &[f64]) -> f64 {
        dot(chances, values) / self.channels() as f64
    }

    /// The standard deviation of the `values` under the prior, as all the candidates together estimate it.
    pub fn prior_deviation(&self, values: &[f64]) -> f64 {
        let mut weights = self.log_ratios.clone();
        normalise(&mut weights);
        let mean = dot(&weights, values);
        weights.iter().zip(values).map(|(weight, value)| weight * (value - mean).powi(2)).sum::<f64>().sqrt()
    }

    /// One candidate from each pool.
    pub fn pick(&self, chances: &[f64], rng: &mut Stream) -> Vec<usize> {
        chances
            .chunks_exact(self.size)
            .enumerate()
            .map(|(pool, chances)| pool * self.size + choose(chances, rng))
            .collect()
    }

    /// The log of the prior's weight on these picks, as the pools estimate it.
    pub fn log_prior(&self, picks: &[usize]) -> f64 {
        picks.iter().map(|&pick| self.log_ratios[pick]).sum::<f64>() - picks.len() as f64 * (self.size as f64).ln()
    }

    pub fn picked_maps(&self, picks: &[usize]) -> Mat<f64> {
        Mat::from_fn(picks.len(), self.maps.ncols(), |i, j| self.maps[(picks[i], j)])
    }

    /// The relative variance of the candidates' weights under a tilt.
    pub fn roughness(&self, values: &[f64], strength: f64) -> f64 {
        let mut weights: Vec<f64> =
            self.log_ratios.iter().zip(values).map(|(ratio, value)| ratio + strength * value).collect();
        normalise(&mut weights);
        weights.len() as f64 / crate::scalar_cumulant::effective_count(&weights) - 1.0
    }

    /// The variance of the sum of the picks' `values`.
    fn variance_of_sum(&self, chances: &[f64], values: &[f64]) -> f64 {
        let of_pool = |(chances, values): (&[f64], &[f64])| {
            let mean = dot(chances, values);
            chances.iter().zip(values).map(|(chance, value)| chance * (value - mean).powi(2)).sum::<f64>()
        };
        chances.chunks_exact(self.size).zip(values.chunks_exact(self.size)).map(of_pool).sum()
    }

    /// The strength at which the picks' values average `goal`, or 0 if they already exceed it.
    pub fn strength_for(&self, values: &[f64], goal: f64, guess: f64) -> f64 {
        let channels = self.channels() as f64;
        let largest = |pool: &[f64]| pool.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let is_reachable = values.chunks_exact(self.size).map(largest).sum::<f64>() >= goal * channels;
        let mut too_weak = 0.0;
        let mut too_strong = f64::INFINITY;
        let mut strength = guess;
        for step in 0..if is_reachable { MOST_STEPS } else { NEWTON_STEPS } {
            let chances = self.chances(values, strength);
            let shortfall = channels * (goal - self.mean(&chances, values));
            let variance = self.variance_of_sum(&chances, values);
            let is_exceeded_untilted = strength == 0.0 && shortfall < 0.0;
            if shortfall * shortfall <= NEAR_ENOUGH * variance || is_exceeded_untilted || variance == 0.0 {
                break;
            }
            *if shortfall > 0.0 { &mut too_weak } else { &mut too_strong } = strength;
            let furthest = GROWTH * strength.max(guess);
            let newton = (strength + shortfall / variance).clamp(0.0, furthest);
            let is_bracketed = (too_weak < newton || newton == 0.0 && too_weak == 0.0) && newton < too_strong;
            strength = match () {
                () if step >= NEWTON_STEPS && too_strong.is_infinite() => furthest,
                () if is_bracketed => newton,
                () => too_weak.midpoint(too_strong),
            };
        }
        if strength.is_finite() { strength } else { guess }
    }
}

/// An index, with these chances.
pub(super) fn choose(chances: &[f64], rng: &mut Stream) -> usize {
    let mut left: f64 = rng.random();
    let found = chances.iter().position(|chance| {
        left -= chance;
        left < 0.0
    });
    found.or_else(|| chances.iter().rposition(|&chance| chance > 0.0)).unwrap_or(0)
}

pub(super) fn log_chance(chances: &[f64], picks: &[usize]) -> f64 {
    picks.iter().map(|&pick| chances[pick].ln()).sum()
}
