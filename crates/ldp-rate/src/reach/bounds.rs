//! Intervals that hold a kernel's entries, and a statistic of it, at every width.
//!
//! A kernel is a mean of G = (w/M) Σₘ φₘφₘᵀ + b·11ᵀ over its channels, so it keeps any bound that G does. Those follow
//! by interval arithmetic from the ranges of the activations.

use std::iter::Sum;
use std::ops::Mul;

use cnn_arch::{Block, Op};
use faer::Mat;

use super::structure::{is_sign, may_vanish};
use crate::layer::Layer;
use crate::matrix::eigenvalues;
use crate::{BuiltinStatistic, Event};

/// An eigenvalue below this share of its matrix's norm is rounding.
const ROUNDING: f64 = 1e-14;

#[derive(Clone, Copy)]
pub(super) struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    const EVERYTHING: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    fn point(value: f64) -> Self {
        Self { low: value, high: value }
    }

    pub fn shifted(self, offset: f64) -> Self {
        Self { low: self.low + offset, high: self.high + offset }
    }
}

/// 0·∞ counts as 0: the infinite end is never attained.
fn times(a: f64, b: f64) -> f64 {
    if a == 0.0 || b == 0.0 { 0.0 } else { a * b }
}

impl Mul for Interval {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let corners = [
            times(self.low, other.low),
            times(self.low, other.high),
            times(self.high, other.low),
            times(self.high, other.high),
        ];
        Self {
            low: corners.into_iter().fold(f64::INFINITY, f64::min),
            high: corners.into_iter().fold(f64::NEG_INFINITY, f64::max),
        }
    }
}

impl Sum for Interval {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::point(0.0), |sum, term| Self { low: sum.low + term.low, high: sum.high + term.high })
    }
}

/// Bounds on each site after one step, from those before it.
fn after_step(op: &Op, sites: &[Interval]) -> Vec<Interval> {
    if let Some(activation) = op.activation() {
        let (low, high) = activation.range();
        return vec![Interval { low, high }; sites.len()];
    }
    let mut lows = Vec::new();
    let mut highs = Vec::new();
    op.apply(&sites.iter().map(|site| site.low).collect::<Vec<_>>(), 1, &mut lows);
    op.apply(&sites.iter().map(|site| site.high).collect::<Vec<_>>(), 1, &mut highs);
    // Only a monotone step takes the ends of the intervals to the ends of their images.
    if !op.is_monotone() {
        return vec![Interval::EVERYTHING; lows.len()];
    }
    lows.into_iter().zip(highs).map(|(low, high)| Interval { low, high }).collect()
}

/// Bounds on each site of a block's activated map.
fn site_bounds(block: &Block) -> Vec<Interval> {
    block.ops().iter().fold(vec![Interval::EVERYTHING; block.input_sites()], |sites, op| after_step(op, &sites))
}

/// Bounds on the cells of one layer's activated map.
struct MapBounds<'a> {
    layer: &'a Layer,
    sites: Vec<Interval>,
    /// Whether every cell that has any variance is ±1.
    squares_to_one: bool,
}

impl MapBounds<'_> {
    fn cell(&self, cell: usize) -> Interval {
        let readout = &self.layer.readout;
        self.sites.get(cell / readout.inputs).copied().unwrap_or(Interval::point(readout.block.pad_value()))
    }

    /// Bounds on the product of two cells.
    fn product(&self, a: usize, b: usize) -> Interval {
        let product = self.cell(a) * self.cell(b);
        if a != b {
            product
        } else if self.squares_to_one && self.layer.limit.factor.row(a).norm_max() > 0.0 {
            Interval::point(1.0)
        } else {
            Interval { low: product.low.max(0.0), ..product }
        }
    }

    /// Bounds on Gᵢⱼ − b.
    fn entry(&self, i: usize, j: usize) -> Interval {
        let readout = &self.layer.readout;
        let cells = readout.taps.iter().filter_map(|tap| tap[i].zip(tap[j]));
        let sum: Interval = cells.map(|(a, b)| self.product(a, b)).sum();
        Interval { low: readout.scale * sum.low, high: readout.scale * sum.high }
    }
}

/// Bounds on each entry of G − b·11ᵀ, row by row.
pub(super) fn entry_bounds(earlier: &[Layer], layer: &Layer) -> Vec<Interval> {
    let block = &layer.readout.block;
    let map = MapBounds { layer, sites: site_bounds(block), squares_to_one: is_sign(block) && !may_vanish(earlier) };
    let rows = layer.readout.rows();
    (0..rows * rows).map(|index| map.entry(index / rows, index % rows)).collect()
}

/// Bounds on the event's statistic, over every kernel that the last layer can make.
pub(super) fn statistic_bounds(earlier: &[Layer], layer: &Layer, event: &Event) -> Interval {
    let rows = layer.readout.rows();
    let bias = layer.readout.bias();
    let entries = entry_bounds(earlier, layer);
    let entry = |i: usize, j: usize| entries[i * rows + j];
    let builtin = event.statistic.builtin();
    if event.statistic.is_linear() {
        let weights = event.statistic.gradient(layer.limit_mean.as_ref());
        let indices = (0..rows).flat_map(|i| (0..rows).map(move |j| (i, j)));
        let mut bounds = indices.map(|(i, j)| Interval::point(weights[(i, j)]) * entry(i, j)).sum();
        if !matches!(builtin, Some(BuiltinStatistic::Trace)) {
            bounds = with_definite_sign(bounds, &weights);
        }
        return bounds.shifted(bias * weights.sum());
    }
    match builtin {
        Some(&BuiltinStatistic::Correlation(i, j)) => {
            Interval { low: if entry(i, j).low + bias >= 0.0 { 0.0 } else { -1.0 }, high: 1.0 }
        }
        // It lies between that of b·11ᵀ and the trace.
        Some(BuiltinStatistic::TopEigenvalue) => {
            Interval { low: rows as f64 * bias, high: (0..rows).map(|i| entry(i, i).high + bias).sum() }
        }
        _ => Interval::EVERYTHING,
    }
}

/// Narrows the `bounds` on tr(A·(G − b·11ᵀ)), which has the sign of A = `weights` if that is semidefinite.
fn with_definite_sign(mut bounds: Interval, weights: &Mat<f64>) -> Interval {
    let Some(values) = eigenvalues(weights.as_ref()) else { return bounds };
    let rounding = ROUNDING * weights.norm_l2();
    if values[0] >= -rounding {
        bounds.low = bounds.low.max(0.0);
    }
    if values[values.len() - 1] <= rounding {
        bounds.high = bounds.high.min(0.0);
    }
    bounds
}
