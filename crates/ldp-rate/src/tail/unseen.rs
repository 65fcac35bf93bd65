//! The probability that lies beyond the heaviest draws.
//!
//! If the event is wider than the sampler's draws along some direction, as a curved one is, a draw that lies z of its
//! deviations out has a weight of exp(κ·z²/2), where 1/(1 − κ) is the ratio of the two variances. So the weights have a
//! Pareto tail of index κ. N draws reach z = √(2 ln N), and miss the share 2Φ(−z·√(1 − κ)) of the probability. Their
//! spread does not show that.

use bnn_numerics::normal_cdf;

use super::guide::LayerGuide;
use crate::layer::Layer;
use crate::matrix::eigenvalues;
use crate::{BuiltinStatistic, Event, Side};

/// The tail is the heaviest [`TAIL_SIZE`]·√N draws, but no more than this share of those in the event. These sizes
/// are empirical choices, whose effect `cargo xtask audit` checks.
const TAIL_SIZE: f64 = 1.5;
const MOST_TAIL_SHARE: f64 = 0.2;
const FEWEST_IN_TAIL: usize = 10;
/// The tip is the heaviest quarter of the tail.
const TAILS_PER_TIP: usize = 4;
/// The mean excess of z²/2 over a level that one normal in 40 passes. Hill's estimate of κ is low by this factor.
const MEAN_EXCESS: f64 = 0.88;

/// 2Φ(−z·√(1 − κ)), for κ = `index`.
fn share_beyond(draws: f64, index: f64) -> f64 {
    2.0 * normal_cdf(-(2.0 * draws.max(1.0).ln() * (1.0 - index).max(0.0)).sqrt())
}

/// κ for each direction in which the event is known to curve around a path.
pub(super) fn curvatures(event: &Event, guides: &[LayerGuide], last: &Layer) -> Vec<f64> {
    match (event.statistic.builtin(), event.side) {
        // A layer that brings two inputs into line may do so at any ratio of their sizes.
        (Some(BuiltinStatistic::Correlation(..)), _) => {
            guides.iter().filter_map(|guide| Some((0.5 * guide.collapse.as_ref()?.depth()).tanh())).collect()
        }
        (Some(BuiltinStatistic::TopEigenvalue), Side::Above) => {
            turning_curvature(&guides[guides.len() - 1], last).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

/// κ for the top eigenvector's turning towards the second. This is exact for one linear layer.
fn turning_curvature(guide: &LayerGuide, last: &Layer) -> Option<f64> {
    let top_at_limit = eigenvalues(last.limit_kernel().as_ref())?.pop()?;
    let mut on_path = eigenvalues(guide.kernel.as_ref())?;
    let top = on_path.pop()?;
    let second = on_path.pop()?;
    (top > second).then(|| (top - top_at_limit) / top_at_limit * second / (top - second))
}

/// Hill's estimate of a Pareto index, from the first `size` of these log weights, which are in falling order.
fn hill_index(log_weights: &[f64], size: usize) -> f64 {
    log_weights[..size].iter().map(|log_weight| log_weight - log_weights[size]).sum::<f64>() / size as f64
}

/// The share of the probability that has been missed along these `curvatures`. Only draws that land near the threshold
/// can show them, and those are about as many as are `effective`.
pub(super) fn share_behind_curves(curvatures: &[f64], effective: f64) -> f64 {
    1.0 - curvatures.iter().map(|&index| 1.0 - share_beyond(effective, index)).product::<f64>()
}

/// The share that draws with these log weights have missed, to judge by their tail. It is 1 if nothing bounds it.
pub(super) fn share_beyond_tail(log_weights: &[f64]) -> f64 {
    let draws = log_weights.len() as f64;
    let mut hits: Vec<f64> = log_weights.iter().copied().filter(|weight| weight.is_finite()).collect();
    let tail_size = (TAIL_SIZE * draws.sqrt()).min(MOST_TAIL_SHARE * hits.len() as f64) as usize;
    if tail_size < FEWEST_IN_TAIL {
        return 0.0;
    }
    hits.select_nth_unstable_by(tail_size, |a, b| b.total_cmp(a));
    let tail = &mut hits[..=tail_size];
    tail.sort_by(|a, b| b.total_cmp(a));
    // The weights of a mixture can fall steeply at first and then level off, which only the very heaviest show.
    let tip_size = (tail_size / TAILS_PER_TIP).max(FEWEST_IN_TAIL);
    share_beyond(draws, hill_index(tail, tail_size).midpoint(hill_index(tail, tip_size)) / MEAN_EXCESS)
}

#[cfg(test)]
mod tests {
    use bnn_numerics::{fill_normal, log_sum_exp, stream};

    use super::*;

    #[test]
    fn the_share_that_a_narrow_gaussian_misses_of_a_wide_one_is_foreseen() {
        let mut normals = vec![0.0; 100_000];
        fill_normal(&mut stream(0, "unseen", 0), &mut normals);
        let log_weights = |ratio: f64| -> Vec<f64> {
            normals.iter().map(|z| 0.5 * z * z * (1.0 - ratio.powi(-2)) - ratio.ln()).collect()
        };
        assert!(share_beyond_tail(&log_weights(1.2)) < 1e-3);
        let missed = 1.0 - log_sum_exp(&log_weights(8.0)).exp() / normals.len() as f64;
        assert!(missed > 0.3 && share_beyond_tail(&log_weights(8.0)) > 0.5 * missed);
    }
}
