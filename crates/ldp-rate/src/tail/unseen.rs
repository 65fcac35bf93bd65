//! The probability that lies beyond the heaviest draws.
//!
//! If the event is wider than the sampler's draws along some direction, as a curved one is, a draw that lies z of its
//! deviations out has a weight of exp(κ·z²/2), where 1/(1 − κ) is the ratio of the two variances. So the weights have a
//! Pareto tail of index κ. N draws reach z = √(2 ln N), and miss the share 2Φ(−z·√(1 − κ)) of the probability. Their
//! spread does not show that.

use cnn_arch::linalg;
use cnn_arch::support::normal_cdf;
use faer::Mat;

use super::guide::LayerGuide;
use crate::layer::Layer;
use crate::{BuiltinStatistic, Event, Side};

/// The tail is the heaviest [`TAIL_SIZE`]·√N draws, but no more than this share of those in the event.
const TAIL_SIZE: f64 = 1.5;
const MOST_TAIL_SHARE: f64 = 0.2;
const FEWEST_IN_TAIL: usize = 10;
/// The tip is the heaviest quarter of the tail.
const TAILS_PER_TIP: usize = 4;
/// The mean excess of z²/2 over a level that one normal in 40 passes. Hill's estimate of κ is low by this factor.
const MEAN_EXCESS: f64 = 0.88;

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
        // The top eigenvector may turn towards the second. This is exact for one linear layer.
        (Some(BuiltinStatistic::TopEigenvalue), Side::Above) => {
            let eigenvalues =
                |kernel: &Mat<f64>| linalg::symmetric_eigen(kernel.as_ref()).map_or(Vec::new(), |(values, _)| values);
            match (&eigenvalues(&last.limit_kernel())[..], &eigenvalues(&guides[guides.len() - 1].kernel)[..]) {
                ([.., at_limit], [.., second, top]) if top > second => {
                    vec![(top - at_limit) / at_limit * second / (top - second)]
                }
                _ => Vec::new(),
            }
        }
        _ => Vec::new(),
    }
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
    let hill = |size: usize| tail[..size].iter().map(|weight| weight - tail[size]).sum::<f64>() / size as f64;
    // The weights of a mixture can fall steeply at first and then level off, which only the very heaviest show.
    let tip_size = (tail_size / TAILS_PER_TIP).max(FEWEST_IN_TAIL);
    share_beyond(draws, hill(tail_size).midpoint(hill(tip_size)) / MEAN_EXCESS)
}

#[cfg(test)]
mod tests {
    use cnn_arch::support::{fill_normal, log_sum_exp, stream};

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
