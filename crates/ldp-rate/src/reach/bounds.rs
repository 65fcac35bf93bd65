//! Intervals that hold a kernel's entries, and a statistic of it, at every width.

use cnn_arch::{Op, linalg};

use super::structure::{is_sign, may_vanish};
use crate::layer::Layer;
use crate::{BuiltinStatistic, Event};

pub(super) type Interval = (f64, f64);

/// 0·∞ counts as 0: the infinite end is never attained.
fn times(a: f64, b: f64) -> f64 {
    if a == 0.0 || b == 0.0 { 0.0 } else { a * b }
}

fn interval_product(a: Interval, b: Interval) -> Interval {
    let corners = [times(a.0, b.0), times(a.0, b.1), times(a.1, b.0), times(a.1, b.1)];
    (corners.into_iter().fold(f64::INFINITY, f64::min), corners.into_iter().fold(f64::NEG_INFINITY, f64::max))
}

/// Bounds on each entry of G − b·11ᵀ, row by row.
pub(super) fn entry_bounds(earlier: &[Layer], layer: &Layer) -> Vec<Interval> {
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

/// Bounds on the event's statistic, over every kernel that the last layer can make.
pub(super) fn statistic_bounds(earlier: &[Layer], layer: &Layer, event: &Event) -> Interval {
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
