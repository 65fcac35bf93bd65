//! Target kernels and outputs that no network makes.

use cnn_arch::linalg::{self, Cholesky};
use faer::{Mat, MatRef};

use super::bounds::{Interval, entry_bounds};
use super::structure::{is_analytic, may_be_flat, may_lose_rank, may_vanish};
use super::{Span, TOLERANCE, Verdict, near_miss, put_to_networks};
use crate::chain::Chain;
use crate::frame::leading_eigen;
use crate::layer::Layer;
use crate::packed::{covariance_fits, gaussian_covariance, pack, unpack};
use crate::readout::shifted;
use crate::{Rate, RateError};

/// A span's blur is multiplied by this before anything is said to lie off it.
const BLUR_MARGIN: f64 = 30.0;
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

/// The linear span of G − b·11ᵀ.
enum Subspace {
    /// All symmetric matrices on this range.
    OnRange(Span),
    /// The range of this covariance H of packed matrices, with the factor of H + ε.
    Masked { covariance: Mat<f64>, ridged: Cholesky, blur: f64 },
}

impl Subspace {
    const RIDGE: f64 = 1e-11;

    fn new(layer: &Layer, maps: &Span) -> Result<Self, RateError> {
        let readout = &layer.readout;
        let rows = readout.rows();
        if readout.taps.len() > 1 && covariance_fits(readout, rows) {
            let covariance = gaussian_covariance(readout, maps.basis.transpose(), Mat::identity(rows, rows).as_ref());
            let ridge = Self::RIDGE * covariance.norm_max().max(1e-200);
            let mut ridged = covariance.clone();
            (0..ridged.nrows()).for_each(|i| ridged[(i, i)] += ridge);
            if let Some(ridged) = Cholesky::new(ridged) {
                return Ok(Self::Masked { covariance, ridged, blur: maps.blur });
            }
        }
        Ok(Self::OnRange(maps.of_features(readout, false)?))
    }

    /// The part of `excess` that lies off the subspace, and the share of a target that rounding could have put there.
    fn outside(&self, excess: MatRef<f64>) -> (Mat<f64>, f64) {
        match self {
            Self::OnRange(range) => {
                let projector = linalg::gram(range.basis.as_ref());
                (excess - linalg::congruence(projector.as_ref(), excess), BLUR_MARGIN * range.blur)
            }
            // ε(H + ε)⁻¹ leaves only what lies outside the range of H.
            Self::Masked { covariance, ridged, blur } => {
                let mut rest = MatRef::from_column_major_slice(&pack(excess), covariance.nrows(), 1).to_owned();
                let mut sizes = Vec::new();
                for _ in 0..12 {
                    rest -= linalg::product(covariance.as_ref(), ridged.solve(rest.as_ref()).as_ref());
                    sizes.push(rest.norm_l2());
                }
                // A remainder that is still shrinking lies along a direction that is barely in the span.
                let barely_inside = if sizes[11] < 0.99 * sizes[3] { 1e-4 } else { 0.0 };
                (unpack(rest.col_as_slice(0), excess.nrows()), barely_inside + BLUR_MARGIN * blur)
            }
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
        let bias = self.layer.readout.bias();
        let excess = shifted(kernel, -bias);
        let rows = excess.nrows();
        let slack = TOLERANCE * kernel.norm_l2();
        let less_bias = if bias > 0.0 { ", less the bias variance," } else { "" };
        let flat = may_be_flat(&self.layer.readout.block);
        let first_entry = |is_wrong: &dyn Fn(usize, usize, Interval) -> bool| {
            let index = (0..rows * rows).find(|&index| is_wrong(index / rows, index % rows, self.bounds[index]))?;
            let (i, j) = (index / rows, index % rows);
            let (low, high) = (self.bounds[index].0 + bias, self.bounds[index].1 + bias);
            Some(format!(
                "entry ({i}, {j}) is {}, but the activation keeps it between {low} and {high}",
                kernel[(i, j)]
            ))
        };
        match argument {
            Argument::NotSemidefinite => {
                let lowest = linalg::symmetric_eigen(excess.as_ref())?.0[0];
                (lowest < -slack).then(|| {
                    format!("the target{less_bias} is not positive semidefinite: it has the eigenvalue {lowest:.3e}")
                })
            }
            Argument::OutOfRange => {
                first_entry(&|i, j, (low, high)| !(low - slack..=high + slack).contains(&excess[(i, j)]))
            }
            Argument::OffSubspace => {
                let (outside, allowance) = self.subspace.outside(excess.as_ref());
                let share = outside.norm_l2() / kernel.norm_l2().max(outside.norm_l2());
                (share > TOLERANCE + allowance).then(|| {
                    format!(
                        "the target lies off the subspace that this mask and these inputs can reach, by {share:.1e} \
                         of its norm"
                    )
                })
            }
            Argument::AtOpenEnd => first_entry(&|i, j, (_, high)| {
                let room = high - self.layer.limit_mean[(i, j)];
                let margin = if edge == Edge::Near { near_miss(ROUNDING * (high + bias), room) } else { 0.0 };
                !flat && high > 0.0 && high.is_finite() && room > 0.0 && excess[(i, j)] >= high - margin
            }),
            Argument::Singular => (!flat && self.loses_rank(&excess, edge)).then(|| {
                format!("the target{less_bias} is singular in a direction where every network has some variance")
            }),
        }
    }

    fn loses_rank(&self, excess: &Mat<f64>, edge: Edge) -> bool {
        let limit = &self.layer.limit_mean;
        let rows = excess.nrows();
        let widened = |rounding: f64, size: f64| if edge == Edge::Near { near_miss(rounding, size) } else { rounding };
        let vanishes = |i: usize| excess[(i, i)] <= widened(ROUNDING * self.layer.readout.bias(), limit[(i, i)]);
        if (0..rows).any(|i| limit[(i, i)] > 0.0 && vanishes(i)) {
            return !may_vanish(self.earlier);
        }
        if !is_analytic(&self.layer.readout.block) || self.earlier.iter().any(may_lose_rank) {
            return false;
        }
        // Both as correlations, so that a small variance is not taken for none.
        let scale = |i: usize| if vanishes(i) { 0.0 } else { excess[(i, i)].sqrt().recip() };
        let scaled = |matrix: &Mat<f64>| Mat::from_fn(rows, rows, |i, j| scale(i) * matrix[(i, j)] * scale(j));
        let cut = widened(2.0 * ROUNDING * rows as f64, 1.0);
        let Ok((_, range)) = leading_eigen(scaled(excess).as_ref(), cut) else { return false };
        let limit = scaled(limit);
        let total = linalg::trace(limit.as_ref());
        total - linalg::trace(linalg::congruence(range.transpose(), limit.as_ref()).as_ref()) > LEAST_VARIANCE * total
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
    let subspace = Subspace::new(layer, &before.of_maps(&layer.readout)?)?;
    let reach = Reach { earlier, layer, bounds: entry_bounds(earlier, layer), subspace };
    for argument in [NotSemidefinite, OutOfRange, OffSubspace, AtOpenEnd, Singular] {
        if let Some(reason) = reach.objection(argument, target, Edge::Exact) {
            let contradicts = |kernel: &Mat<f64>| reach.objection(argument, kernel.as_ref(), Edge::Near).is_some();
            let proof = put_to_networks(chain, &chain.channels, reason, contradicts)?;
            return Ok(Verdict::Settled(proof.unwrap_or_else(Rate::on_edge)));
        }
    }
    let excess = shifted(target, -layer.readout.bias());
    let outside = reach.subspace.outside(excess.as_ref()).0;
    Ok(Verdict::Open(OpenTarget { excess: excess - outside, is_resolved: before.dimension() == layer.limit.rank() }))
}

/// Whether a chain whose first kernel has the range `first` can make these outputs, one to a column.
pub(crate) fn output_verdict(chain: &Chain, first: &Span, output: MatRef<f64>) -> Result<Verdict<()>, RateError> {
    let range = first.through(&chain.layers)?;
    let share_outside = |columns: MatRef<f64>| range.outside(columns).norm_l2() / columns.norm_l2();
    let is_outside = |columns: MatRef<f64>| share_outside(columns) > TOLERANCE + BLUR_MARGIN * range.blur;
    if !is_outside(output) {
        return Ok(Verdict::Open(()));
    }
    let reason =
        format!("the output lies outside the range of every kernel, by {:.1e} of its norm", share_outside(output));
    let proof = put_to_networks(chain, &chain.channels, reason, |kernel| is_outside(kernel.as_ref()))?;
    Ok(Verdict::Settled(proof.unwrap_or_else(Rate::on_edge)))
}
