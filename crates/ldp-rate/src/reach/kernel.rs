//! Target kernels and outputs that no network makes.
//!
//! K − b·11ᵀ is a mean of the matrices G − b·11ᵀ. So it is positive semidefinite, has its entries within their bounds,
//! and lies in their linear span. An output lies in the range of K.

use bnn_numerics::linalg;
use faer::{Mat, MatRef};

use super::bounds::{Interval, entry_bounds};
use super::structure::{is_analytic, may_be_flat, may_lose_rank, may_vanish};
use super::subspace::Subspace;
use super::{Span, TOLERANCE, Verdict, near_miss, put_to_networks};
use crate::chain::Chain;
use crate::frame::leading_eigen;
use crate::layer::Layer;
use crate::matrix::{eigenvalues, rescaled, shifted};
use crate::{Rate, RateError};

/// A few units in the last place.
const ROUNDING: f64 = 4.0 * f64::EPSILON;
/// A direction counts as one where every network has some variance if it holds this share of the limit's.
const LEAST_VARIANCE: f64 = 1e-7;

/// The ways to show that a kernel is out of reach.
#[derive(Clone, Copy, PartialEq)]
enum Argument {
    NotSemidefinite,
    OutOfRange,
    OffSubspace,
    AtOpenEnd,
    Singular,
}

/// Whether an argument about an edge is about the edge itself, or about what comes near it too.
#[derive(Clone, Copy, PartialEq)]
enum Edge {
    Exact,
    Near,
}

impl Edge {
    /// How far from an edge a value still counts as on it, given its `rounding` and the limit's `distance` from there.
    fn margin(self, rounding: f64, distance: f64) -> f64 {
        match self {
            Self::Exact => rounding,
            Self::Near => near_miss(rounding, distance),
        }
    }
}

/// What the last layer's kernel is held to.
struct Reach<'a> {
    earlier: &'a [Layer],
    layer: &'a Layer,
    bounds: Vec<Interval>,
    subspace: Subspace,
}

impl Reach<'_> {
    /// Why this argument puts the kernel out of reach, if it does.
    fn objection(&self, argument: Argument, kernel: MatRef<f64>, edge: Edge) -> Option<String> {
        let excess = shifted(kernel, -self.layer.readout.bias());
        let slack = TOLERANCE * kernel.norm_l2();
        let is_flat = may_be_flat(&self.layer.readout.block);
        match argument {
            Argument::NotSemidefinite => self.negative_eigenvalue(&excess, slack),
            Argument::OutOfRange => self.first_wrong_entry(kernel, |i, j| {
                let Interval { low, high } = self.bounds_of(i, j);
                !(low - slack..=high + slack).contains(&excess[(i, j)])
            }),
            Argument::OffSubspace => self.distance_off_subspace(&excess, kernel.norm_l2()),
            Argument::AtOpenEnd => {
                self.first_wrong_entry(kernel, |i, j| !is_flat && self.is_at_upper_end(&excess, i, j, edge))
            }
            Argument::Singular => (!is_flat && self.loses_rank(&excess, edge)).then(|| {
                format!("{} is singular in a direction where every network has some variance", self.subject())
            }),
        }
    }

    /// What a sentence calls K − b·11ᵀ.
    fn subject(&self) -> &'static str {
        if self.layer.readout.bias() > 0.0 { "the target, less the bias variance," } else { "the target" }
    }

    /// Those of Kᵢⱼ − b.
    fn bounds_of(&self, i: usize, j: usize) -> Interval {
        self.bounds[i * self.layer.readout.rows() + j]
    }

    fn negative_eigenvalue(&self, excess: &Mat<f64>, slack: f64) -> Option<String> {
        let lowest = eigenvalues(excess.as_ref())?[0];
        (lowest < -slack)
            .then(|| format!("{} is not positive semidefinite: it has the eigenvalue {lowest:.3e}", self.subject()))
    }

    fn first_wrong_entry(&self, kernel: MatRef<f64>, is_wrong: impl Fn(usize, usize) -> bool) -> Option<String> {
        let rows = kernel.nrows();
        let (i, j) = (0..rows * rows).map(|index| (index / rows, index % rows)).find(|&(i, j)| is_wrong(i, j))?;
        let Interval { low, high } = self.bounds_of(i, j).shifted(self.layer.readout.bias());
        Some(format!("entry ({i}, {j}) is {}, but the activation keeps it between {low} and {high}", kernel[(i, j)]))
    }

    fn distance_off_subspace(&self, excess: &Mat<f64>, kernel_norm: f64) -> Option<String> {
        let residual = self.subspace.residual(excess.as_ref());
        let distance = residual.matrix.norm_l2();
        let share = distance / kernel_norm.max(distance);
        (share > TOLERANCE + residual.allowance).then(|| {
            format!(
                "the target lies off the subspace that this mask and these inputs can reach, by {share:.1e} of its norm"
            )
        })
    }

    /// Whether an entry is at a finite upper bound that the limit stays below.
    fn is_at_upper_end(&self, excess: &Mat<f64>, i: usize, j: usize, edge: Edge) -> bool {
        let high = self.bounds_of(i, j).high;
        let room = high - self.layer.limit_mean[(i, j)];
        let margin = match edge {
            Edge::Exact => 0.0,
            Edge::Near => near_miss(ROUNDING * (high + self.layer.readout.bias()), room),
        };
        high > 0.0 && high.is_finite() && room > 0.0 && excess[(i, j)] >= high - margin
    }

    /// Whether K − b·11ᵀ has no variance in a direction where every network has some.
    fn loses_rank(&self, excess: &Mat<f64>, edge: Edge) -> bool {
        let limit = &self.layer.limit_mean;
        let rows = excess.nrows();
        let vanishes = |i: usize| excess[(i, i)] <= edge.margin(ROUNDING * self.layer.readout.bias(), limit[(i, i)]);
        if (0..rows).any(|i| limit[(i, i)] > 0.0 && vanishes(i)) {
            return !may_vanish(self.earlier);
        }
        if !is_analytic(&self.layer.readout.block) || self.earlier.iter().any(may_lose_rank) {
            return false;
        }
        // Both as correlations, so that a small variance is not taken for none.
        let scales: Vec<f64> =
            (0..rows).map(|i| if vanishes(i) { 0.0 } else { excess[(i, i)].sqrt().recip() }).collect();
        let cut = edge.margin(2.0 * ROUNDING * rows as f64, 1.0);
        let Ok((_, range)) = leading_eigen(rescaled(excess.as_ref(), &scales).as_ref(), cut) else { return false };
        let limit = rescaled(limit.as_ref(), &scales);
        let total = linalg::trace(limit.as_ref());
        let within_range = linalg::trace(linalg::congruence(range.transpose(), limit.as_ref()).as_ref());
        total - within_range > LEAST_VARIANCE * total
    }
}

/// A target that may be within reach.
pub(crate) struct OpenTarget {
    /// The target less the bias, projected onto what the last layer can reach.
    pub excess: Mat<f64>,
    /// Whether every layer's frame has the whole of its kernel's range, with no direction lost in rounding.
    pub is_resolved: bool,
}

/// Whether a chain whose first kernel has the range `first` can make this last kernel.
pub(crate) fn target_verdict(
    chain: &Chain,
    first: &Span,
    target: MatRef<f64>,
) -> Result<Verdict<OpenTarget>, RateError> {
    use Argument::*;
    let (layer, earlier) = chain.layers.split_last().expect("a chain has a layer");
    let before = first.through(earlier)?;
    let subspace = Subspace::new(&layer.readout, &before.of_maps(&layer.readout)?)?;
    let reach = Reach { earlier, layer, bounds: entry_bounds(earlier, layer), subspace };
    for argument in [NotSemidefinite, OutOfRange, OffSubspace, AtOpenEnd, Singular] {
        if let Some(reason) = reach.objection(argument, target, Edge::Exact) {
            let contradicts = |kernel: &Mat<f64>| reach.objection(argument, kernel.as_ref(), Edge::Near).is_some();
            let proof = put_to_networks(chain, &chain.channels, reason, contradicts)?;
            return Ok(Verdict::Settled(proof.unwrap_or_else(Rate::on_edge)));
        }
    }
    let excess = shifted(target, -layer.readout.bias());
    let outside = reach.subspace.residual(excess.as_ref()).matrix;
    Ok(Verdict::Open(OpenTarget { excess: excess - outside, is_resolved: before.dimension() == layer.limit.rank() }))
}

/// Whether a chain whose first kernel has the range `first` can make these outputs, one to a column.
pub(crate) fn output_verdict(chain: &Chain, first: &Span, output: MatRef<f64>) -> Result<Verdict<()>, RateError> {
    let range = first.through(&chain.layers)?;
    let share_outside = |columns: MatRef<f64>| range.outside(columns).norm_l2() / columns.norm_l2();
    let is_outside = |columns: MatRef<f64>| share_outside(columns) > TOLERANCE + range.allowance();
    if !is_outside(output) {
        return Ok(Verdict::Open(()));
    }
    let reason =
        format!("the output lies outside the range of every kernel, by {:.1e} of its norm", share_outside(output));
    let proof = put_to_networks(chain, &chain.channels, reason, |kernel| is_outside(kernel.as_ref()))?;
    Ok(Verdict::Settled(proof.unwrap_or_else(Rate::on_edge)))
}
