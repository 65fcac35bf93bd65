//! Proofs that a kernel or an event is out of reach. Only these make a rate infinite; a solver giving up never does.

use cnn_arch::support::stream;
use cnn_arch::{Block, Builtin, Op, Tape, linalg};
use faer::{Mat, MatRef};

use crate::frame::{RANK_TOLERANCE, leading_eigen};
use crate::law::{ExactLaw, Proposal};
use crate::layer::Layer;
use crate::legendre::dot;
use crate::packed::{covariance_fits, gaussian_covariance, pack, unpack};
use crate::readout::shifted;
use crate::{BuiltinStatistic, Event, RateError, Side};

/// How far a target may lie from what can be reached, as a share of its norm.
const TOLERANCE: f64 = 1e-9;

type Interval = (f64, f64);

fn activations(block: &Block) -> impl Iterator<Item = &dyn cnn_arch::Activation> {
    block
        .ops()
        .iter()
        .filter_map(|op| if let Op::Activation(activation) = op { Some(activation.as_ref()) } else { None })
}

/// Whether an activation may be constant on an interval, so that exact zeros and extremes have positive probability.
pub(crate) fn may_be_flat(block: &Block) -> bool {
    activations(block).any(|activation| match activation.slopes() {
        Some((below, above)) => below * above == 0.0,
        None => matches!(activation.builtin(), None | Some(Builtin::Sign)),
    })
}

fn is_sign(block: &Block) -> bool {
    matches!(block.ops(), [Op::Activation(only)] if only.builtin() == Some(Builtin::Sign))
}

fn has_max_pool(block: &Block) -> bool {
    block.ops().iter().any(|op| matches!(op, Op::MaxPool(_)))
}

/// Whether a variance may be exactly 0 after these layers. A bias revives what an earlier layer switched off.
fn may_vanish(layers: &[Layer]) -> bool {
    layers
        .iter()
        .map(|layer| &layer.readout.block)
        .fold(false, |vanished, block| block.bias_var() == 0.0 && (vanished || (may_be_flat(block) && !is_sign(block))))
}

/// Whether the layer's kernel may have a lower rank than its limit, with positive probability. Overlapping windows
/// can share their maximum, and every channel of a singular input can fall on one side of a kink.
fn may_lose_rank(layer: &Layer) -> bool {
    let block = &layer.readout.block;
    let kinked = activations(block).any(|activation| activation.slopes().is_some_and(|(below, above)| below != above));
    may_be_flat(block) || has_max_pool(block) || (kinked && layer.limit.rank() < layer.limit.factor.nrows())
}

/// Whether the features are analytic in the channel. Then they lie in no smaller subspace with positive probability.
fn is_analytic(block: &Block) -> bool {
    !may_be_flat(block) && activations(block).all(|activation| activation.slopes().is_none()) && !has_max_pool(block)
}

/// 0·∞ counts as 0: the infinite end is never attained.
fn times(a: f64, b: f64) -> f64 {
    if a == 0.0 || b == 0.0 { 0.0 } else { a * b }
}

fn interval_product(a: Interval, b: Interval) -> Interval {
    let corners = [times(a.0, b.0), times(a.0, b.1), times(a.1, b.0), times(a.1, b.1)];
    (corners.into_iter().fold(f64::INFINITY, f64::min), corners.into_iter().fold(f64::NEG_INFINITY, f64::max))
}

/// Bounds on each entry of G − b·11ᵀ, row by row.
fn entry_bounds(earlier: &[Layer], layer: &Layer) -> Vec<Interval> {
    let (readout, block) = (&layer.readout, &layer.readout.block);
    let mut sites = vec![(f64::NEG_INFINITY, f64::INFINITY); block.input_sites()];
    for op in block.ops() {
        sites = match op {
            Op::Activation(activation) => vec![activation.range(); sites.len()],
            // Pooling is monotone, so it takes the ends of the intervals to their ends.
            _ => {
                let (mut lows, mut highs) = (Vec::new(), Vec::new());
                op.apply(&sites.iter().map(|site| site.0).collect::<Vec<_>>(), 1, &mut lows);
                op.apply(&sites.iter().map(|site| site.1).collect::<Vec<_>>(), 1, &mut highs);
                lows.into_iter().zip(highs).collect()
            }
        };
    }
    let squares_to_one = is_sign(block) && !may_vanish(earlier);
    let bounds =
        |cell: usize| sites.get(cell / readout.inputs).copied().unwrap_or((block.pad_value(), block.pad_value()));
    let product = |a: usize, b: usize| match interval_product(bounds(a), bounds(b)) {
        _ if a == b && squares_to_one && layer.limit.factor.row(a).norm_max() > 0.0 => (1.0, 1.0),
        (low, high) => (if a == b { low.max(0.0) } else { low }, high),
    };
    let rows = readout.rows();
    let entry = |index: usize| {
        let pairs = readout.taps.iter().filter_map(|tap| tap[index / rows].zip(tap[index % rows]));
        let (low, high) =
            pairs.map(|(a, b)| product(a, b)).fold((0.0, 0.0), |sum, term| (sum.0 + term.0, sum.1 + term.1));
        (readout.scale * low, readout.scale * high)
    };
    (0..rows * rows).map(entry).collect()
}

/// Draws from the prior, some moved to either side of each site's zero. Nearly parallel sites differ in sign only on
/// a sliver that plain draws miss.
fn probing_normals(layer: &Layer) -> Mat<f64> {
    let (factor, count) = (&layer.limit.factor, 4096 + 4 * layer.readout.cells);
    let mut normals = Proposal::prior(layer.limit.rank()).draw(&mut stream(0, "span of the maps", 0), count).0;
    for index in 0..(2 * factor.nrows()).min(count / 2) {
        let (site, side) = (factor.row(index / 2), if index % 2 == 0 { 1e-7 } else { -1e-7 });
        let length = site.norm_l2();
        if length > 0.0 {
            let along: f64 = site.iter().zip(normals.row(index).iter()).map(|(a, b)| a / length * b).sum();
            (0..site.ncols()).for_each(|j| normals[(index, j)] += (side - along) * site[j] / length);
        }
    }
    normals
}

/// Orthonormal rows that span the activated maps, and the share of a map's length that falls outside them.
fn map_span(layer: &Layer) -> Result<(Mat<f64>, f64), RateError> {
    let (readout, rank) = (&layer.readout, layer.limit.rank());
    let normals = match ExactLaw::exists(readout, &layer.limit) {
        true => Mat::from_fn(2 * rank, rank, |i, j| {
            if i / 2 != j {
                0.0
            } else if i % 2 == 0 {
                1.0
            } else {
                -1.0
            }
        }),
        false => probing_normals(layer),
    };
    let maps = readout.maps(normals.as_ref(), layer.limit.factor.as_ref(), &mut Tape::default());
    let frame = crate::frame::Frame::of_features(maps.transpose(), RANK_TOLERANCE)?;
    let columns = (0..frame.rank()).map(|column| frame.factor.col_as_slice(column).to_vec());
    let span = crate::law::orthonormal(readout.cells, columns, 1e-14);
    let inside = linalg::product(linalg::product(maps.as_ref(), span.as_ref()).as_ref(), span.transpose());
    Ok((span.transpose().to_owned(), (inside - &maps).norm_l2() / maps.norm_l2().max(f64::MIN_POSITIVE)))
}

/// The part of `excess` that lies off the span of G − b·11ᵀ, and how large rounding could have made that part,
/// as a share of the target.
fn off_subspace(layer: &Layer, excess: MatRef<f64>) -> Result<(Mat<f64>, f64), RateError> {
    let (readout, rows) = (&layer.readout, excess.nrows());
    if readout.taps.len() == 1 && readout.block.is_linear() {
        let frame = crate::frame::Frame::of_kernel(layer.limit_mean.as_ref(), RANK_TOLERANCE)?;
        let basis =
            crate::law::orthonormal(rows, (0..frame.rank()).map(|j| frame.factor.col_as_slice(j).to_vec()), 1e-14);
        return Ok((excess - linalg::congruence(linalg::gram(basis.as_ref()).as_ref(), excess), 0.0));
    }
    if !covariance_fits(readout, rows) {
        return Ok((Mat::zeros(rows, rows), 0.0));
    }
    // H has the span as its range, and ε(H + ε)⁻¹ leaves only what lies outside it.
    let (span, leak) = map_span(layer)?;
    let covariance = gaussian_covariance(readout, span.as_ref(), Mat::identity(rows, rows).as_ref());
    let mut ridged = covariance.clone();
    (0..ridged.nrows()).for_each(|i| ridged[(i, i)] += 1e-11 * covariance.norm_max().max(1e-200));
    let Some(factor) = linalg::Cholesky::new(ridged) else { return Ok((Mat::zeros(rows, rows), 0.0)) };
    let mut rest = MatRef::from_column_major_slice(&pack(excess), covariance.nrows(), 1).to_owned();
    let mut sizes = Vec::new();
    for _ in 0..12 {
        rest -= linalg::product(covariance.as_ref(), factor.solve(rest.as_ref()).as_ref());
        sizes.push(dot(rest.col_as_slice(0), rest.col_as_slice(0)).sqrt());
    }
    // A remainder that is still shrinking lies along a direction that is barely in the span, not outside it.
    let doubt = if sizes[11] < 0.99 * sizes[3] { 1e-4 } else { 0.0 };
    Ok((unpack(rest.col_as_slice(0), rows), doubt + 30.0 * leak))
}

/// The target less the bias, projected onto what the layer can reach; or why it cannot be reached.
pub(crate) fn reachable_part(
    earlier: &[Layer],
    layer: &Layer,
    target: MatRef<f64>,
) -> Result<Result<Mat<f64>, String>, RateError> {
    let (block, rows) = (&layer.readout.block, target.nrows());
    let (excess, slack) = (shifted(target, -block.bias_var()), TOLERANCE * target.norm_l2());
    let less_bias = if block.bias_var() > 0.0 { ", less the bias variance," } else { "" };
    let lowest = linalg::symmetric_eigen(excess.as_ref()).ok_or(RateError::OutOfRange)?.0[0];
    if lowest < -slack {
        return Ok(Err(format!(
            "the target{less_bias} is not positive semidefinite: it has the eigenvalue {lowest:.3e}"
        )));
    }
    for (index, (low, high)) in entry_bounds(earlier, layer).into_iter().enumerate() {
        let (i, j, bias) = (index / rows, index % rows, block.bias_var());
        let at_open_end = excess[(i, j)] >= high && high > 0.0 && !may_be_flat(block);
        if !(low - slack..=high + slack).contains(&excess[(i, j)]) || (at_open_end && layer.limit_mean[(i, j)] < high) {
            let (value, low, high) = (target[(i, j)], low + bias, high + bias);
            return Ok(Err(format!(
                "entry ({i}, {j}) is {value}, but the activation keeps it between {low} and {high}"
            )));
        }
    }
    let (outside, allowance) = off_subspace(layer, excess.as_ref())?;
    if outside.norm_l2() > slack + allowance * target.norm_l2() {
        let share = outside.norm_l2() / target.norm_l2().max(outside.norm_l2());
        return Ok(Err(format!(
            "the target lies off the subspace that this mask and these inputs can reach, by {share:.1e} of its norm"
        )));
    }
    let excess = excess - outside;
    if !may_be_flat(block) && loses_rank(earlier, layer, &excess, target)? {
        return Ok(Err(format!(
            "the target{less_bias} is singular in a direction where every network has some variance"
        )));
    }
    Ok(Ok(excess))
}

fn loses_rank(earlier: &[Layer], layer: &Layer, excess: &Mat<f64>, target: MatRef<f64>) -> Result<bool, RateError> {
    let (limit, rows) = (&layer.limit_mean, excess.nrows());
    let vanishes = |i: usize| excess[(i, i)] <= 4.0 * f64::EPSILON * target[(i, i)];
    if (0..rows).any(|i| limit[(i, i)] > 0.0 && vanishes(i)) {
        return Ok(!may_vanish(earlier));
    }
    if !is_analytic(&layer.readout.block) || earlier.iter().any(may_lose_rank) {
        return Ok(false);
    }
    // Both as correlations, so that a small variance is not taken for none.
    let scale = |i: usize| if vanishes(i) { 0.0 } else { excess[(i, i)].sqrt().recip() };
    let scaled = |matrix: &Mat<f64>| Mat::from_fn(rows, rows, |i, j| scale(i) * matrix[(i, j)] * scale(j));
    let (range, limit) = (leading_eigen(scaled(excess).as_ref(), 2e-15 * rows as f64)?.1, scaled(limit));
    let total = linalg::trace(limit.as_ref());
    Ok(total - linalg::trace(linalg::congruence(range.transpose(), limit.as_ref()).as_ref()) > 1e-7 * total)
}

/// Bounds on the event's statistic, over every kernel that the last layer can make.
fn statistic_bounds(earlier: &[Layer], layer: &Layer, event: &Event) -> Interval {
    let (rows, bias, bounds) = (layer.readout.rows(), layer.readout.bias(), entry_bounds(earlier, layer));
    if event.statistic.is_linear() {
        let weights = event.statistic.gradient(layer.limit_mean.as_ref());
        let (mut low, mut high) = (0.0_f64, 0.0_f64);
        for (index, &entry) in bounds.iter().enumerate() {
            let weight = weights[(index / rows, index % rows)];
            let term = interval_product((weight, weight), entry);
            (low, high) = (low + term.0, high + term.1);
        }
        let is_trace = matches!(event.statistic.builtin(), Some(BuiltinStatistic::Trace));
        if let Some((values, _)) = (!is_trace).then(|| linalg::symmetric_eigen(weights.as_ref())).flatten() {
            let rounding = 1e-14 * weights.norm_l2();
            low = if values[0] >= -rounding { low.max(0.0) } else { low };
            high = if values[rows - 1] <= rounding { high.min(0.0) } else { high };
        }
        return (low + bias * weights.sum(), high + bias * weights.sum());
    }
    match event.statistic.builtin() {
        Some(&BuiltinStatistic::Correlation(i, j)) => {
            (if bounds[i * rows + j].0 + bias >= 0.0 { 0.0 } else { -1.0 }, 1.0)
        }
        Some(BuiltinStatistic::TopEigenvalue) => {
            (rows as f64 * bias, (0..rows).map(|i| bounds[i * (rows + 1)].1 + bias).sum())
        }
        _ => (f64::NEG_INFINITY, f64::INFINITY),
    }
}

/// Why no network makes the event happen, if that can be shown.
pub(crate) fn impossibility(layers: &[Layer], event: &Event) -> Option<String> {
    let (last, earlier) = layers.split_last()?;
    let (low, high) = statistic_bounds(earlier, last, event);
    let (edge, word) = if event.side == Side::Above { (high, "above") } else { (low, "below") };
    if !event.includes(edge) {
        return Some(format!("the statistic is never {word} {edge}"));
    }
    let on_edge = (edge - event.threshold).abs() <= 1e-14 * event.threshold.abs();
    let attained = match event.statistic.builtin() {
        Some(BuiltinStatistic::Trace) => may_be_flat(&last.readout.block) || may_vanish(earlier),
        Some(BuiltinStatistic::TopEigenvalue) if edge == 0.0 => may_vanish(layers),
        _ => layers.iter().any(may_lose_rank),
    };
    (on_edge && !attained).then(|| format!("the statistic comes near {edge} but never reaches it"))
}
