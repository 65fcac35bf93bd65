//! Starts that lie beyond a barrier: for a fixed direction, the least over c of
//!
//! c·Σ αₖ + α_L·I_L(c),
//!
//! where each of the direction's layers has the relative entropy c, and the last layer does the rest.
//!
//! A bounded activation at a large variance forgets its input, so shrinking an earlier kernel lowers I_L by nothing at
//! first, and then by everything. No descent from the limit sees that. A scan raises c geometrically until the last
//! layer's tilt changes sign, and then bisects.

use bnn_numerics::linalg;
use faer::Mat;

use super::{Control, LayerDirection, Path, ScanDirection, Search};
use crate::RateError;

/// The first c. Less is the Gaussian regime, which has one optimum.
const FIRST_ENTROPY: f64 = 0.2;
const ENTROPY_GROWTH: f64 = 1.5;
/// The largest c, for each row of a kernel. This much shrinks it to rounding.
const MOST_ENTROPY_PER_ROW: f64 = 18.0;
/// A scan goes on until c·Σ αₖ is this many times the least value so far. A descent then shares that among the layers.
const MOST_OVER_CHEAPEST: f64 = 1.7;
/// A point is a start if it brings the last layer's rate below this share of what that is with no help.
const REDUCED: f64 = 0.75;
/// A smaller reduction will do on a path whose value is within this factor of the value with no help.
const NEARLY_AS_CHEAP: f64 = 1.03;
/// A direction that multiplies the last layer's rate by this is the wrong one.
const INCREASED: f64 = 1.3;
/// A layer that reaches less than this share of c has run out of samples.
const OUT_OF_SAMPLES: f64 = 0.95;
/// If every layer reaches less than this share, a larger c will change nothing.
const SATURATED: f64 = 0.6;
/// A layer that switches off shrinks its kernel by orders of magnitude within a hundredth of a nat. The bisections go
/// on to the second count while they have met no path that is cheaper than the cheapest, though the bracket may hold
/// one.
const BISECTIONS: usize = 5;
const MOST_BISECTIONS: usize = 14;
/// The samples of an earlier layer in a scan, which needs only rough values.
const SAMPLES: usize = 4096;

/// Values of c on either side of the one at which the last layer needs no tilt.
struct Bracket {
    /// The last layer still has to move its kernel towards the goal.
    short: f64,
    /// It has to move its kernel back, or the numbers broke down. Infinite until such a c is met.
    too_far: f64,
}

/// What a scan saw along one direction.
struct Profile {
    starts: Vec<Path>,
    bracket: Bracket,
    /// The last path on which the direction's first layer ran out of samples.
    deepest: Option<Path>,
}

impl Profile {
    /// Of the starts that are about as cheap, the furthest is the least likely to lead back to a known optimum.
    fn best_start(mut self, search: &Search) -> Option<Path> {
        let least = self.starts.iter().map(|start| start.value).fold(f64::INFINITY, f64::min);
        self.starts.retain(|start| start.value <= NEARLY_AS_CHEAP * least);
        self.starts.into_iter().max_by(|a, b| search.earlier_rate(a).total_cmp(&search.earlier_rate(b)))
    }
}

/// Where a scan stops raising c.
struct Limits {
    entropy: f64,
    last_rate: f64,
}

impl Search<'_> {
    /// The best start along each direction that has one, cheapest first. `cheapest` is the least value so far.
    pub(super) fn scan(&mut self, directions: &[ScanDirection], cheapest: f64) -> Result<Vec<Path>, RateError> {
        let is_in_range =
            |direction: &&ScanDirection| FIRST_ENTROPY * self.total_alpha(direction) < MOST_OVER_CHEAPEST * cheapest;
        let directions: Vec<&ScanDirection> = directions.iter().filter(is_in_range).collect();
        if directions.is_empty() {
            return Ok(Vec::new());
        }
        let last = self.last_index();
        let usual_samples: Vec<usize> = self.layers[..last].iter().map(|layer| layer.samples).collect();
        for layer in &mut self.layers[..last] {
            layer.resample(layer.samples.min(SAMPLES));
        }
        self.goal.restart(None);
        let mut starts: Vec<Path> = Vec::new();
        if let Some(last_alone) = self.forward(&self.zero_controls())? {
            for direction in directions {
                let cheapest = starts.iter().map(|start| start.value).fold(cheapest, f64::min);
                let profile = self.profile(direction, &last_alone, cheapest)?;
                self.follow_unsampled_collapse(direction, &profile)?;
                starts.extend(profile.best_start(self));
            }
        }
        for (layer, samples) in self.layers.iter_mut().zip(usual_samples) {
            layer.resample(samples);
        }
        starts.sort_by(|a, b| a.value.total_cmp(&b.value));
        Ok(starts)
    }

    /// Scans one direction. `last_alone` is the path on which no earlier layer is tilted.
    fn profile(&mut self, direction: &ScanDirection, last_alone: &Path, cheapest: f64) -> Result<Profile, RateError> {
        let deviation = &last_alone.last().mean - &self.layers[self.last_index()].limit_mean;
        let limits = self.limits(direction, last_alone, cheapest);
        let mut starts: Vec<Path> = Vec::new();
        let mut bracket = Bracket { short: 0.0, too_far: f64::INFINITY };
        let mut deepest = None;
        let mut entropy = FIRST_ENTROPY;
        let mut bisections = 0;
        loop {
            let has_cheaper_path = starts.iter().any(|start| start.value < cheapest);
            let may_hide_path = !has_cheaper_path && bracket.short * self.total_alpha(direction) < cheapest;
            let most_bisections = if may_hide_path { MOST_BISECTIONS } else { BISECTIONS };
            if bisections >= most_bisections {
                break;
            }

            let path = self.forward(&self.controls_along(direction, entropy))?.map(Path::without_samples);
            if path.as_ref().is_none_or(|path| is_tilted_against(path, &deviation)) {
                bracket.too_far = entropy;
            } else {
                bracket.short = entropy;
            }
            let mut is_dead_end = false;
            if let Some(path) = path {
                let reached = |part: &LayerDirection| path.tilts[part.layer].entropy;
                let is_saturated = direction.iter().all(|part| reached(part) < SATURATED * entropy);
                is_dead_end = is_saturated || self.last_rate(&path) > limits.last_rate;
                if reached(&direction[0]) < OUT_OF_SAMPLES * entropy {
                    deepest = Some(path.clone());
                }
                if self.is_start(&path, last_alone) {
                    starts.push(path);
                }
            }

            if bracket.too_far.is_finite() && bracket.short > 0.0 {
                entropy = 0.5 * (bracket.short + bracket.too_far);
                bisections += 1;
            } else if bracket.too_far.is_finite() || entropy >= limits.entropy || is_dead_end {
                break;
            } else {
                entropy = (ENTROPY_GROWTH * entropy).min(limits.entropy);
            }
        }
        Ok(Profile { starts, bracket, deepest })
    }

    fn limits(&self, direction: &ScanDirection, last_alone: &Path, cheapest: f64) -> Limits {
        let rows = direction.iter().map(|part| part.direction.nrows()).max().unwrap_or(1);
        // Growth before a collapse raises the last layer's rate until the collapse is deep enough, and a descent takes
        // back most of the growing layers' own.
        let is_fading = self.grows_before_fading(direction);
        let counted = if is_fading { &direction[direction.len() - 1..] } else { direction };
        Limits {
            entropy: (MOST_OVER_CHEAPEST * cheapest / self.total_alpha(counted))
                .min(MOST_ENTROPY_PER_ROW * rows as f64),
            last_rate: if is_fading { f64::INFINITY } else { INCREASED * self.last_rate(last_alone) },
        }
    }

    fn controls_along(&self, direction: &ScanDirection, entropy: f64) -> Vec<Control> {
        let mut controls = self.zero_controls();
        for part in direction {
            controls[part.layer] = Control { direction: part.direction.clone(), entropy };
        }
        controls
    }

    fn is_start(&self, path: &Path, last_alone: &Path) -> bool {
        let is_reduced = self.last_rate(path) < REDUCED * self.last_rate(last_alone);
        path.is_complete() && (is_reduced || path.value < NEARLY_AS_CHEAP * last_alone.value)
    }

    /// Goes on without samples, if one periodic layer's collapse ran out of them before it went too far.
    fn follow_unsampled_collapse(&mut self, direction: &ScanDirection, profile: &Profile) -> Result<(), RateError> {
        if let [part] = &direction[..]
            && let Some(deepest) = &profile.deepest
            && profile.bracket.too_far.is_infinite()
            && self.layers[part.layer].readout.is_periodic()
            && part.collapses()
        {
            self.look_beyond_samples(part, deepest)?;
        }
        Ok(())
    }

    /// Σ αₖ over these layers.
    fn total_alpha(&self, parts: &[LayerDirection]) -> f64 {
        parts.iter().map(|part| self.alphas[part.layer]).sum()
    }

    /// α_L·I_L, with the goal's penalty. Infinite if the last layer fell short of the goal.
    fn last_rate(&self, path: &Path) -> f64 {
        if path.is_complete() { path.value - self.earlier_rate(path) } else { f64::INFINITY }
    }
}

/// Whether the last layer's tilt works against this `deviation` of its kernel.
fn is_tilted_against(path: &Path, deviation: &Mat<f64>) -> bool {
    linalg::inner(path.last().tilt.as_ref(), deviation.as_ref()) < 0.0
}
