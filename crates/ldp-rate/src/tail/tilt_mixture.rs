//! The tilts that one layer's channels may be picked under.
//!
//! A path gives a layer one tilt T. The sampler draws one of several multiples θⱼ·T, and weighs the picks by their
//! chance under the whole mixture:
//!
//! q(picks) = Σⱼ shareⱼ·Π over the channels of chanceⱼ(pick).

use bnn_numerics::{Stream, log_sum_exp};

use super::guide::LayerGuide;
use super::pool::{Pools, choose};
use super::valley::Sweep;

/// One of the tilts around a path.
struct Offset {
    /// In standard deviations of the layer's kernel.
    deviations: f64,
    share: f64,
}

/// These guard against a path that is a little off at this width.
const NEAR_PATH: [Offset; 5] = [
    Offset { deviations: -3.0, share: 0.02 },
    Offset { deviations: -1.5, share: 0.08 },
    Offset { deviations: 0.0, share: 0.77 },
    Offset { deviations: 1.5, share: 0.08 },
    Offset { deviations: 3.0, share: 0.02 },
];
/// The rest goes to no tilt at all, in case the tilt was fitted to noise.
const UNTILTED_SHARE: f64 = 0.03;
/// One standard deviation changes the tilt by at most this share, so that no offset reverses it.
const LARGEST_STEP: f64 = 0.25;
/// This share of a sweep is spread evenly over its depths, whatever the later layers can make up for.
const EVEN_SHARE: f64 = 0.25;

/// A mixture of tilts of one layer's pools.
#[derive(Default)]
pub(super) struct TiltMixture {
    shares: Vec<f64>,
    /// For each tilt, the chance of each candidate within its pool.
    chances: Vec<Vec<f64>>,
}

impl TiltMixture {
    /// Adds a tilt, given by its candidates' chances.
    pub fn push(&mut self, share: f64, chances: Vec<f64>) {
        self.shares.push(share);
        self.chances.push(chances);
    }

    pub fn total_share(&self) -> f64 {
        self.shares.iter().sum()
    }

    pub fn single(chances: Vec<f64>) -> Self {
        Self { shares: vec![1.0], chances: vec![chances] }
    }

    pub fn untilted(pools: &Pools) -> Self {
        Self::single(pools.untilted_chances())
    }

    /// Around `strength` times the guide's tilt, whose tr(T G) are the `values`.
    pub fn near_path(pools: &Pools, guide: &LayerGuide, values: &[f64], strength: f64) -> Self {
        let step = (pools.channels() as f64 * guide.variance).sqrt().recip().min(LARGEST_STEP);
        let mut mixture = Self::default();
        for Offset { deviations, share } in NEAR_PATH {
            mixture.push(share, pools.chances(values, strength * (1.0 + deviations * step)));
        }
        mixture.push(UNTILTED_SHARE, pools.untilted_chances());
        mixture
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
        Self { shares: valley_shares(sweep, back_on_path), chances }
    }

    /// One candidate from each pool, under a tilt that is drawn by its share.
    pub fn pick(&self, pools: &Pools, rng: &mut Stream) -> Vec<usize> {
        pools.pick(&self.chances[choose(&self.shares, rng)], rng)
    }

    /// ln q(`picks`).
    pub fn log_chance(&self, picks: &[usize]) -> f64 {
        let tilts = self.shares.iter().zip(&self.chances);
        let by_tilt: Vec<f64> = tilts.map(|(share, chances)| share.ln() + log_product(chances, picks)).collect();
        log_sum_exp(&by_tilt)
    }
}

fn log_product(chances: &[f64], picks: &[usize]) -> f64 {
    picks.iter().map(|&pick| chances[pick].ln()).sum()
}

/// The share of each depth, if the one numbered `back_on_path` is the first that brings the kernel down to the path's.
fn valley_shares(sweep: &Sweep, back_on_path: usize) -> Vec<f64> {
    let count = sweep.depths.len();
    let volumes = remaining_volumes(sweep, back_on_path.min(count - 1));
    let total: f64 = volumes.iter().sum();
    volumes.iter().map(|volume| (1.0 - EVEN_SHARE) * volume / total + EVEN_SHARE / count as f64).collect()
}

/// For each depth, the volume of the valley that remains. On a flat valley, m later layers share the depth D that is
/// left to them in a simplex of volume ∝ D^(m − 1). With no such layers, this one must return to the path.
fn remaining_volumes(sweep: &Sweep, back_on_path: usize) -> Vec<f64> {
    let Sweep { depths, later_depths, .. } = sweep;
    if later_depths.is_empty() {
        return (0..depths.len()).map(|index| f64::from(index == back_on_path || index + 1 == back_on_path)).collect();
    }
    let spacing = depths[1] - depths[0];
    let whole_depth = depths[back_on_path] + later_depths.iter().sum::<f64>();
    let volume = |depth: &f64| {
        let left = whole_depth + spacing - depth;
        if left > 0.0 { left.powi(later_depths.len() as i32 - 1) } else { 0.0 }
    };
    depths.iter().map(volume).collect()
}
