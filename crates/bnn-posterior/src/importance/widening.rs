//! A law that is wider than the prior, but only where the data can tell.
//!
//! The likelihood depends on a first-stage unit's weights only along the directions that the inputs span. Widening any
//! other direction finds nothing, and takes from the weight of every draw that does find something.

use bnn_numerics::{Stream, linalg, log_mean_exp};
use cnn_arch::Architecture;
use faer::MatRef;
use rand::RngExt;

use crate::problem::{FEW_WEIGHTS, WIDE_PRIOR};

/// The inputs' directions are found only if a Gram matrix of at most this size gives them.
const LARGEST_GRAM: usize = 256;
/// A direction of less strength is not counted as spanned.
const LEAST_STRENGTH: f64 = 1e-4;
/// Below this share of the largest eigenvalue, rounding spoils a direction.
const LEAST_EIGENVALUE_SHARE: f64 = 1e-8;

/// A principal direction of the inputs, among the weights of one first-stage unit.
struct Axis {
    direction: Vec<f64>,
    /// The variance that it gives the unit, against 1 or the strongest axis if that is less. At most 1.
    strength: f64,
}

impl Axis {
    fn coordinate(&self, unit: &[f64]) -> f64 {
        linalg::dot(&self.direction, unit)
    }
}

/// The strongest first.
fn spanned_axes(features: MatRef<f64>) -> Option<Vec<Axis>> {
    let is_wide = features.nrows() < features.ncols();
    let short = if is_wide { features } else { features.transpose() };
    if short.nrows() > LARGEST_GRAM {
        return None;
    }
    let (values, vectors) = linalg::symmetric_eigen(linalg::gram(short).as_ref())?;
    let directions = if is_wide { linalg::product(features.transpose(), vectors.as_ref()) } else { vectors };
    let largest = values.iter().copied().fold(0.0, f64::max);
    let full_strength = largest.min(features.nrows() as f64);
    let least = (LEAST_STRENGTH * full_strength).max(LEAST_EIGENVALUE_SHARE * largest);
    let mut spanned: Vec<usize> = (0..values.len()).filter(|&index| values[index] > least).collect();
    spanned.sort_by(|&one, &other| values[other].total_cmp(&values[one]));
    let axis = |index: usize| {
        let length = directions.col(index).norm_l2();
        let direction = directions.col(index).iter().map(|entry| entry / length).collect();
        Axis { direction, strength: (values[index] / full_strength).min(1.0) }
    };
    Some(spanned.into_iter().map(axis).collect())
}

/// ln N(value; 0, scale²) − ln N(value; 0, 1).
fn log_ratio(value: f64, scale: f64) -> f64 {
    0.5 * value * value * (1.0 - scale.powi(-2)) - scale.ln()
}

pub(super) struct Widening {
    axes: Vec<Axis>,
    /// The first stage's channels, and the weights of each.
    units: usize,
    fan_in: usize,
    /// Whether the data see so few weights that all are widened at once. If not, one first-stage unit is, at random.
    pub is_whole: bool,
}

impl Widening {
    /// For `dimension` sampled weights and the first stage's `features`. `None` if there is nothing to widen, or the
    /// inputs' directions cannot be had cheaply.
    pub fn new(arch: &Architecture, features: MatRef<f64>, dimension: usize) -> Option<Self> {
        let first = &arch.stages()[0];
        // Behind a residual, the features are not the first stage's.
        if !matches!(arch.entry().0, cnn_arch::Part::Stage(_)) {
            return None;
        }
        let later_weights = dimension.checked_sub(first.parameters().len())?;
        let mut axes = spanned_axes(features)?;
        let is_whole = first.channels() * axes.len() + later_weights <= FEW_WEIGHTS;
        axes.truncate(FEW_WEIGHTS);
        Some(Self { axes, units: first.channels(), fan_in: first.fan_in(), is_whole })
    }

    fn scale(&self, axis: &Axis) -> f64 {
        if self.is_whole { WIDE_PRIOR } else { (1.0 + (WIDE_PRIOR.powi(2) - 1.0) * axis.strength).sqrt() }
    }

    fn widen_unit(&self, unit: &mut [f64]) {
        for axis in &self.axes {
            let shift = (self.scale(axis) - 1.0) * axis.coordinate(unit);
            linalg::add_scaled(unit, shift, &axis.direction);
        }
    }

    /// Turns a draw from the prior into one from this law.
    pub fn apply(&self, weights: &mut [f64], rng: &mut Stream) {
        let (first, later) = weights.split_at_mut(self.units * self.fan_in);
        if self.is_whole {
            first.chunks_exact_mut(self.fan_in).for_each(|unit| self.widen_unit(unit));
            later.iter_mut().for_each(|weight| *weight *= WIDE_PRIOR);
        } else {
            let unit = rng.random_range(0..self.units);
            self.widen_unit(&mut first[unit * self.fan_in..][..self.fan_in]);
        }
    }

    /// The logarithm of this law's density over the prior's.
    pub fn log_over_prior(&self, weights: &[f64]) -> f64 {
        let (first, later) = weights.split_at(self.units * self.fan_in);
        let of_unit =
            |unit: &[f64]| self.axes.iter().map(|axis| log_ratio(axis.coordinate(unit), self.scale(axis))).sum();
        let units: Vec<f64> = first.chunks_exact(self.fan_in).map(of_unit).collect();
        if self.is_whole {
            units.iter().sum::<f64>() + later.iter().map(|&weight| log_ratio(weight, WIDE_PRIOR)).sum::<f64>()
        } else {
            log_mean_exp(&units)
        }
    }
}
