//! Paths that trade one layer's collapse for another's.
//!
//! Shrinking d directions of a kernel by the factor e^(−s) adds about C·d·s/2 to the exponent of C channels, once s is
//! large. That is linear in the *depth* s, so layers of similar widths can share a collapse in any proportion at nearly
//! one rate. The probability is then spread along that *valley*, and most of it is far from the optimal path.

use super::collapse::Collapse;
use super::guide::LayerGuide;
use crate::law::Proposal;

/// A path lies in a valley if one layer collapses to this depth, which leaves a sixth of its kernel, and another is at
/// least [`SHARING_DEPTH`] deep. Short of that, the valley is under twice as long as one tilt's own spread.
const COLLAPSED_DEPTH: f64 = 1.7;
const SHARING_DEPTH: f64 = 0.25;
/// At this depth a valley is 2.5 times as long as one tilt's spread, in each of more than this many directions.
const BROAD_DEPTH: f64 = 2.5;
const BROAD_DIMENSION: f64 = 1.5;
/// A layer may have to go this much deeper than all the layers of the path together, to undo the others' noise.
const DEPTH_MARGIN: f64 = 2.0;
/// A sweep covers this many standard deviations of the depth along the valley, and at least [`LEAST_REACH`] of those
/// under one tilt: a periodic activation makes a plateau that no curvature at the path foretells.
const VALLEY_REACH: f64 = 5.0;
const LEAST_REACH: f64 = 24.0;
/// Neighbouring tilts are this many standard deviations of the depth apart.
const TILT_SPACING: f64 = 2.0;
const MOST_TILTS: usize = 48;
/// Neighbouring Gaussians of the proposal are this far apart in depth, over √d. They then overlap by about half.
const COMPONENT_SPACING: f64 = 2.8;
const MOST_COMPONENTS: usize = 16;
/// The candidates in a pool for each of those Gaussians, and the fewest in all.
const CANDIDATES_PER_COMPONENT: usize = 16;
const FEWEST_CANDIDATES: usize = 64;

impl Collapse {
    /// The standard deviation of the depth that this many channels reach under one tilt.
    fn depth_deviation(&self, channels: usize) -> f64 {
        (2.0 / (channels as f64 * self.dimension())).sqrt()
    }

    fn is_broad(&self) -> bool {
        self.depth() > BROAD_DEPTH && self.dimension() > BROAD_DIMENSION
    }

    /// How far from the path the valley may lead. Its curvature falls as e^(−s).
    fn reach(&self, channels: usize) -> f64 {
        self.depth_deviation(channels) * (VALLEY_REACH * (0.5 * self.depth()).exp()).max(LEAST_REACH)
    }
}

/// The depths through which one layer is drawn.
pub(super) struct Sweep {
    pub collapse: Collapse,
    /// Evenly spaced, and rising.
    pub depths: Vec<f64>,
    /// The depths on the path of the later layers that have collapsed.
    pub later_depths: Vec<f64>,
    /// Covers every one of the `depths`.
    pub proposal: Proposal,
    pub pool_size: usize,
}

/// Points from `low` to `high` that are about `spacing` apart, and no more than `most`.
fn evenly_spaced(low: f64, high: f64, spacing: f64, most: usize) -> Vec<f64> {
    let intervals = (((high - low) / spacing).ceil() as usize).clamp(1, most - 1);
    (0..=intervals).map(|index| low + (high - low) * index as f64 / intervals as f64).collect()
}

/// For each layer, its collapse if it takes a share.
fn sharing(guides: &[LayerGuide]) -> Vec<Option<&Collapse>> {
    let takes_a_share = |collapse: &&Collapse| collapse.depth() > SHARING_DEPTH;
    guides.iter().map(|guide| guide.collapse.as_ref().filter(takes_a_share)).collect()
}

/// The depths of those of the layers that have collapsed.
fn collapsed_depths(layers: &[Option<&Collapse>]) -> Vec<f64> {
    layers.iter().flatten().map(|collapse| collapse.depth()).filter(|&depth| depth > COLLAPSED_DEPTH).collect()
}

/// How much of the probability lies away from a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    /// At most one layer has collapsed.
    Short,
    /// Several have, so the path alone is sure to miss much of it.
    Long,
    /// Several have collapsed deeply in several directions. Each direction has a valley of its own, and a sweep moves
    /// them only together.
    Broad,
}

impl Extent {
    pub fn of(guides: &[LayerGuide]) -> Self {
        let layers = sharing(guides);
        if layers.iter().flatten().filter(|collapse| collapse.is_broad()).count() > 1 {
            Self::Broad
        } else if collapsed_depths(&layers).len() > 1 {
            Self::Long
        } else {
            Self::Short
        }
    }
}

/// For each layer that takes a share, its sweep. `None` if the path lies in no valley.
pub(super) fn sweeps(guides: &[LayerGuide], channels: &[usize]) -> Option<Vec<Option<Sweep>>> {
    let layers = sharing(guides);
    if layers.iter().flatten().count() < 2 || collapsed_depths(&layers).is_empty() {
        return None;
    }
    let total_depth: f64 = layers.iter().flatten().map(|collapse| collapse.depth()).sum();
    // One layer must be able to undo what all the others do.
    let reaches = layers.iter().zip(channels).filter_map(|(collapse, &count)| Some(collapse.as_ref()?.reach(count)));
    let reach = reaches.fold(0.0, f64::hypot);
    let valley = Valley { layers, reach, total_depth };
    Some((0..guides.len()).map(|index| valley.sweep(index, &guides[index], channels[index])).collect())
}

/// The layers that share a collapse.
struct Valley<'a> {
    layers: Vec<Option<&'a Collapse>>,
    /// How far one layer's depth may go from the path's.
    reach: f64,
    /// The sum of the depths on the path.
    total_depth: f64,
}

impl Valley<'_> {
    /// `None` if the layer takes no share.
    fn sweep(&self, index: usize, guide: &LayerGuide, channels: usize) -> Option<Sweep> {
        let collapse = self.layers[index]?;
        let low = (collapse.depth() - self.reach).max(0.0);
        let high = (collapse.depth() + self.reach).min(self.total_depth + DEPTH_MARGIN);
        let component_spacing = COMPONENT_SPACING / collapse.dimension().sqrt();
        let component_depths = evenly_spaced(low, high, component_spacing, MOST_COMPONENTS);
        Some(Sweep {
            collapse: collapse.clone(),
            depths: evenly_spaced(low, high, TILT_SPACING * collapse.depth_deviation(channels), MOST_TILTS),
            later_depths: collapsed_depths(&self.layers[index + 1..]),
            proposal: Proposal::shrinking(guide.proposal.basis.nrows(), &collapse.directions, &component_depths),
            pool_size: (CANDIDATES_PER_COMPONENT * component_depths.len()).max(FEWEST_CANDIDATES),
        })
    }
}

/// What carrying a probability from a `stand_in` to the real `channels` may miss, in nats. Until a valley's curvature
/// tells, at about e^s channels, each further collapsed layer adds a factor of √C that the saddlepoint form lacks.
pub(super) fn extrapolation_error(guides: &[LayerGuide], stand_in: &[usize], channels: &[usize]) -> f64 {
    let mut log_growths = Vec::new();
    for (index, collapse) in sharing(guides).into_iter().enumerate() {
        let settled_at = collapse.map_or(0.0, |collapse| collapse.depth().exp());
        let growth = settled_at.min(channels[index] as f64) / stand_in[index] as f64;
        log_growths.push(growth.ln().max(0.0));
    }
    // One layer's depth is fixed by the others'.
    let largest = log_growths.iter().copied().fold(0.0, f64::max);
    0.5 * (log_growths.iter().sum::<f64>() - largest)
}
