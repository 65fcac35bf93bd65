//! Pools of candidate channels, and picking one from each.
//!
//! Each channel has a pool of m candidates from a proposal, with the ratios rⱼ = prior / proposal. After Rosenbluth,
//! the tilt T picks candidate j with
//!
//! chanceⱼ = rⱼ·exp tr(T Gⱼ) / Σᵢ rᵢ·exp tr(T Gᵢ),
//!
//! and the prior's weight on that pick is rⱼ/m. Both are exact under every tilt, so a mixture of tilts has an exact
//! weight, and the estimate is unbiased however poor the proposal.

use bnn_numerics::linalg::{self, Cholesky, dot};
use bnn_numerics::{Real, Stream, effective_size_of_normalised, normal_matrix, softmax, weighted_variance};
use cnn_arch::Tape;
use faer::{Mat, MatRef};

use super::stage::Stage;
use crate::law::{Weighted, draw_index};

/// A steered direction with less than this share of the largest variance is dependent on the others.
const DEPENDENT: f64 = 1e-7;

/// The search for a strength takes Newton's steps, which grow it by at most [`GROWTH`]. After [`NEWTON_STEPS`] without
/// passing the goal it grows by that much each time: a collapsing mean falls as 1/strength, and Newton only doubles.
const GROWTH: f64 = 4.0;
const NEWTON_STEPS: usize = 4;
const MOST_STEPS: usize = 40;
/// A strength will do once the square of its miss is this share of the picks' variance.
const NEAR_ENOUGH: f64 = 0.05;

/// Candidates for every channel of one layer, pool after pool.
pub(super) struct Pools {
    /// One candidate's map to a row.
    pub maps: Mat<f64>,
    /// ln(prior / proposal).
    pub log_ratios: Vec<f64>,
    /// m.
    pub size: usize,
}

/// The whitening of the steered coordinates Aθ, where θ is standard normal.
struct Whitening {
    /// L, with L Lᵀ = A Aᵀ + ridge·I.
    root: Cholesky,
    /// 0, unless the network is so narrow that θ has fewer entries than there are coordinates.
    ridge: f64,
}

impl Whitening {
    /// For A = `directions`. `None` if there is nothing to steer.
    fn of(directions: &Mat<f64>) -> Option<Self> {
        let count = directions.nrows();
        if count == 0 {
            return None;
        }
        let covariance = linalg::gram(directions.as_ref());
        let ridge = DEPENDENT * covariance.norm_max();
        if let Some(root) = Cholesky::new(covariance.clone())
            && (0..count).all(|i| root.lower()[(i, i)].powi(2) > ridge)
        {
            return Some(Self { root, ridge: 0.0 });
        }
        Some(Self { root: Cholesky::new(covariance + Mat::<f64>::identity(count, count) * ridge)?, ridge })
    }

    /// Conditions each row θ of `weights` on having the coordinates x in the same row of `targets`. With U = L⁻¹A,
    /// θ ← θ + Uᵀ(x − Uθ − √ridge·L⁻¹η), where the spare normals η make up the variance that Uθ lacks.
    fn steer(&self, weights: &mut Mat<f64>, mut directions: Mat<f64>, targets: Mat<f64>, rng: &mut Stream) {
        self.root.solve_lower(directions.as_mut());
        let mut change = targets;
        f64::matmul(change.as_mut(), true, weights.as_ref(), directions.transpose(), -1.0);
        if self.ridge > 0.0 {
            let spare = normal_matrix(rng, change.nrows(), change.ncols());
            let inverse = self.root.inverse_lower();
            f64::matmul(change.as_mut(), true, spare.as_ref(), inverse.transpose(), -self.ridge.sqrt());
        }
        f64::matmul(weights.as_mut(), true, change.as_ref(), directions.as_ref(), 1.0);
    }
}

impl Pools {
    /// Candidates z = Φθ, for Φ = `features`. The stage's proposal steers θ in the directions that move its
    /// `projector`·z, and leaves it standard normal across them.
    pub fn draw(stage: &Stage, features: MatRef<f64>, rng: &mut Stream, tape: &mut Tape<f64>) -> Self {
        let count = stage.channels * stage.pool_size;
        let mut weights = normal_matrix(rng, count, features.ncols());
        let Weighted { points: coordinates, mut log_ratios } = stage.proposal.draw_coordinates(rng, count);
        let directions = linalg::product(stage.projector.as_ref(), features);
        match Whitening::of(&directions) {
            Some(whitening) => whitening.steer(&mut weights, directions, coordinates, rng),
            None => log_ratios.fill(0.0),
        }
        Self { maps: stage.readout.maps(weights.as_ref(), features, tape), log_ratios, size: stage.pool_size }
    }

    pub fn channels(&self) -> usize {
        self.log_ratios.len() / self.size
    }

    /// ln rⱼ + `strength`·valueⱼ for each candidate.
    fn log_weights(&self, values: &[f64], strength: f64) -> Vec<f64> {
        self.log_ratios.iter().zip(values).map(|(log_ratio, value)| log_ratio + strength * value).collect()
    }

    /// The chance of each candidate within its pool, if tr(T G) is `strength`·`values`.
    pub fn chances(&self, values: &[f64], strength: f64) -> Vec<f64> {
        let mut chances = self.log_weights(values, strength);
        for pool in chances.chunks_exact_mut(self.size) {
            softmax(pool);
        }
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
        softmax(&mut weights);
        weighted_variance(&weights, values).sqrt()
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
    pub fn weight_variance(&self, values: &[f64], strength: f64) -> f64 {
        let mut weights = self.log_weights(values, strength);
        softmax(&mut weights);
        weights.len() as f64 / effective_size_of_normalised(&weights) - 1.0
    }

    /// The variance of the sum of the picks' `values`, which is the slope of its mean in the strength.
    fn variance_of_sum(&self, chances: &[f64], values: &[f64]) -> f64 {
        let pools = chances.chunks_exact(self.size).zip(values.chunks_exact(self.size));
        pools.map(|(chances, values)| weighted_variance(chances, values)).sum()
    }

    /// The largest sum of `values` that any picks have.
    fn largest_sum(&self, values: &[f64]) -> f64 {
        values.chunks_exact(self.size).map(|pool| pool.iter().copied().fold(f64::NEG_INFINITY, f64::max)).sum()
    }

    /// The strength at which the picks' values average `goal`, or 0 if they already exceed it.
    pub fn strength_for(&self, values: &[f64], goal: f64, guess: f64) -> f64 {
        let channels = self.channels() as f64;
        let is_reachable = self.largest_sum(values) >= goal * channels;
        let most_steps = if is_reachable { MOST_STEPS } else { NEWTON_STEPS };
        let mut too_weak = 0.0;
        let mut too_strong = f64::INFINITY;
        let mut strength = guess;
        for step in 0..most_steps {
            let chances = self.chances(values, strength);
            let shortfall = channels * (goal - self.mean(&chances, values));
            let variance = self.variance_of_sum(&chances, values);
            let is_exceeded_untilted = strength == 0.0 && shortfall < 0.0;
            if shortfall * shortfall <= NEAR_ENOUGH * variance || is_exceeded_untilted || variance == 0.0 {
                break;
            }
            if shortfall > 0.0 {
                too_weak = strength;
            } else {
                too_strong = strength;
            }

            let furthest = GROWTH * strength.max(guess);
            let newton = (strength + shortfall / variance).clamp(0.0, furthest);
            let is_above_floor = too_weak < newton || (newton == 0.0 && too_weak == 0.0);
            strength = if step >= NEWTON_STEPS && too_strong.is_infinite() {
                furthest
            } else if is_above_floor && newton < too_strong {
                newton
            } else {
                too_weak.midpoint(too_strong)
            };
        }
        if strength.is_finite() { strength } else { guess }
    }
}

/// An index, with these chances. What rounding leaves over goes to the last that is possible.
pub(super) fn choose(chances: &[f64], rng: &mut Stream) -> usize {
    let drawn = draw_index(chances.iter().copied(), rng);
    drawn.or_else(|| chances.iter().rposition(|&chance| chance > 0.0)).unwrap_or(0)
}
