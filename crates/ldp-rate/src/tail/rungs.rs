//! The tilts that one layer's channels may be picked under.
//!
//! A path gives a layer one tilt T. The sampler draws a multiple of it from a ladder, and weighs the picks by their
//! chance under the whole ladder, Σ share · Π chance.

use cnn_arch::support::{Stream, log_sum_exp};

use super::guide::LayerGuide;
use super::pool::{Pools, choose, log_chance};
use super::valley::Sweep;

/// The rungs around a path, in standard deviations of the layer's kernel, and their shares. They guard against a path
/// that is a little off at this width.
const NEAR_PATH: [(f64, f64); 5] = [(-3.0, 0.02), (-1.5, 0.08), (0.0, 0.77), (1.5, 0.08), (3.0, 0.02)];
/// The rest goes to no tilt at all, in case the tilt was fitted to noise.
const UNTILTED_SHARE: f64 = 0.03;
/// One standard deviation changes the tilt by at most this share, so that no rung reverses it.
const LARGEST_STEP: f64 = 0.25;
/// This share of a sweep is spread evenly over its depths, whatever the later layers can make up for.
const EVEN_SHARE: f64 = 0.25;

struct Rung {
    share: f64,
    /// Of each candidate within its pool.
    chances: Vec<f64>,
}

/// A mixture of tilts of one layer's pools.
pub(super) struct Ladder(Vec<Rung>);

impl Ladder {
    /// Tilts given as their shares and their candidates' chances.
    pub fn of(tilts: impl IntoIterator<Item = (f64, Vec<f64>)>) -> Self {
        Self(tilts.into_iter().map(|(share, chances)| Rung { share, chances }).collect())
    }

    pub fn untilted(pools: &Pools) -> Self {
        Self::of([(1.0, pools.untilted_chances())])
    }

    /// Around `strength` times the guide's tilt, whose tr(T G) are the `values`.
    pub fn near_path(pools: &Pools, guide: &LayerGuide, values: &[f64], strength: f64) -> Self {
        let step = (pools.channels() as f64 * guide.variance).sqrt().recip().min(LARGEST_STEP);
        let tilted = NEAR_PATH.map(|(offset, share)| (share, pools.chances(values, strength * (1.0 + offset * step))));
        Self::of(tilted.into_iter().chain([(UNTILTED_SHARE, pools.untilted_chances())]))
    }

    /// Through the depths of a valley.
    pub fn along_valley(pools: &Pools, guide: &LayerGuide, values: &[f64], sweep: &Sweep) -> Self {
        // The earlier layers may have left the path by many orders, so the tilt's scale is read from the pools.
        let prior_deviation = pools.prior_deviation(values);
        if !prior_deviation.is_normal() {
            return Self::untilted(pools);
        }
        let chances_at =
            |&depth: &f64| pools.chances(values, sweep.collapse.prior_deviation_at(depth) / prior_deviation);
        let chances: Vec<Vec<f64>> = sweep.depths.iter().map(chances_at).collect();
        let back_on_path = chances.partition_point(|chances| pools.mean(chances, values) < guide.mean);
        Self::of(valley_shares(sweep, back_on_path).into_iter().zip(chances))
    }

    /// One candidate from each pool, under a rung that is drawn by its share.
    pub fn pick(&self, pools: &Pools, rng: &mut Stream) -> Vec<usize> {
        let shares: Vec<f64> = self.0.iter().map(|rung| rung.share).collect();
        pools.pick(&self.0[choose(&shares, rng)].chances, rng)
    }

    /// The log of the chance that [`Ladder::pick`] gives these picks.
    pub fn log_chance(&self, picks: &[usize]) -> f64 {
        let by_rung: Vec<f64> = self.0.iter().map(|rung| rung.share.ln() + log_chance(&rung.chances, picks)).collect();
        log_sum_exp(&by_rung)
    }
}

/// The share of each depth, if the rung `back_on_path` is the first that brings the kernel down to the path's.
///
/// On a flat valley, m later layers have D^(m − 1) ways to share the depth D that is left to them. With no such layers,
/// this one must return to the path.
fn valley_shares(sweep: &Sweep, back_on_path: usize) -> Vec<f64> {
    let rungs = sweep.depths.len();
    let back_on_path = back_on_path.min(rungs - 1);
    let spacing = sweep.depths[1] - sweep.depths[0];
    let whole_depth = sweep.depths[back_on_path] + sweep.later_depths.iter().sum::<f64>();
    let ways = |rung: usize| match sweep.later_depths.len() {
        0 => f64::from(rung == back_on_path || rung + 1 == back_on_path),
        later => {
            let left = whole_depth + spacing - sweep.depths[rung];
            if left > 0.0 { left.powi(later as i32 - 1) } else { 0.0 }
        }
    };
    let total: f64 = (0..rungs).map(ways).sum();
    (0..rungs).map(|rung| (1.0 - EVEN_SHARE) * ways(rung) / total + EVEN_SHARE / rungs as f64).collect()
}
