//! One hidden layer as the sampler draws it, and the time that takes:
//!
//! work = channels × pool size × work per candidate + the next layer's features + overhead.

use bnn_numerics::linalg;
use faer::Mat;

use super::route::Route;
use crate::law::{MixturePart, Proposal};
use crate::layer::Layer;
use crate::readout::Readout;
use crate::simulation::{FEATURE_WORK, is_worth_factoring, most_unfactored_columns};

/// A layer with this many channels is drawn plainly if its tilt would give the log weight less than
/// [`NEGLIGIBLE_VARIANCE`] on every route.
const WIDE: usize = 64;
const NEGLIGIBLE_VARIANCE: f64 = 0.05;
/// The candidates in a pool before any pilot has been drawn.
const FIRST_POOL_SIZE: usize = 8;

// Times, in multiply-adds.
const NORMAL_WORK: usize = 110;
const COORDINATE_WORK: usize = 130;
const ACTIVATION_WORK: usize = 45;
const MIXTURE_WORK: usize = 2500;
const TILT_WORK: usize = 200;
const CANDIDATE_OVERHEAD: usize = 1000;
const STAGE_OVERHEAD: f64 = 2e5;

pub(super) struct Stage<'a> {
    pub readout: &'a Readout,
    pub proposal: Proposal,
    /// From a channel to the coordinates that the proposal steers.
    pub projector: Mat<f64>,
    pub channels: usize,
    /// Whether its channels come straight from the prior, in pools of one.
    pub is_plain: bool,
    pub pool_size: usize,
    /// What the sweeps through it need.
    least_pool_size: usize,
    /// The columns of the features that the channels are drawn from.
    fan_in: usize,
    /// Multiply-adds, or their equal in time.
    pub work_per_candidate: f64,
}

/// About how many columns the features have that layer `index` is drawn from.
fn fan_in(layers: &[Layer], channels: &[usize], index: usize) -> usize {
    let Some(before) = index.checked_sub(1) else { return layers[0].limit.rank() };
    let readout = &layers[before].readout;
    (channels[before] * readout.taps.len()).min(most_unfactored_columns(readout))
}

/// The time to find one candidate's chances on one route.
fn tilting_work(route: &Route, index: usize, readout: &Readout) -> usize {
    let swept_tilts = route.sweep(index).map_or(0, |sweep| sweep.depths.len());
    route.guides[index].steering.work(readout) + MIXTURE_WORK + TILT_WORK * swept_tilts
}

impl<'a> Stage<'a> {
    /// One for each layer.
    pub fn chain(layers: &'a [Layer], channels: &[usize], routes: &[Route]) -> Vec<Self> {
        let stage = |index| Self::new(&layers[index], index, channels[index], fan_in(layers, channels, index), routes);
        (0..layers.len()).map(stage).collect()
    }

    fn new(layer: &'a Layer, index: usize, channels: usize, fan_in: usize, routes: &[Route]) -> Self {
        let is_hardly_tilted =
            |route: &Route| channels >= WIDE && channels as f64 * route.guides[index].variance < NEGLIGIBLE_VARIANCE;
        let is_plain = routes.iter().all(is_hardly_tilted);
        let steering = if is_plain { &[] } else { routes };
        let parts: Vec<MixturePart> =
            steering.iter().map(|route| MixturePart { proposal: route.proposal(index), share: route.share }).collect();
        let proposal = Proposal::mixture(&parts, layer.limit.rank());
        let whitener = routes.first().map_or(&layer.limit.inverse, |route| &route.guides[index].whitener);
        let projector = linalg::product(proposal.basis.transpose(), whitener.as_ref());

        let (steered, size) = projector.shape();
        let drawing = fan_in * (size + 2 * steered + NORMAL_WORK) + steered * (proposal.work() + COORDINATE_WORK);
        let tilting: usize = routes.iter().map(|route| tilting_work(route, index, &layer.readout)).sum();
        let work = drawing + ACTIVATION_WORK * size + tilting + CANDIDATE_OVERHEAD;

        let sweeps = routes.iter().filter_map(|route| route.sweep(index));
        let mut stage = Self {
            readout: &layer.readout,
            proposal,
            projector,
            channels,
            is_plain,
            pool_size: 1,
            least_pool_size: sweeps.map(|sweep| sweep.pool_size).max().unwrap_or(1),
            fan_in,
            work_per_candidate: work as f64,
        };
        stage.resize_pools(FIRST_POOL_SIZE);
        stage
    }

    pub fn resize_pools(&mut self, size: usize) {
        if !self.is_plain {
            self.pool_size = size.max(self.least_pool_size);
        }
    }

    /// Multiply-adds to draw the layer once, or their equal in time.
    pub fn work(&self) -> f64 {
        let (steered, size) = self.projector.shape();
        let rows = self.readout.rows() as f64;
        let channels = self.channels as f64;
        let next_features = if is_worth_factoring(self.readout, self.channels) {
            channels * self.readout.work() as f64 + rows.powi(3)
        } else {
            FEATURE_WORK * rows * channels * self.readout.taps.len() as f64
        };
        let candidates = channels * self.pool_size as f64 * self.work_per_candidate;
        candidates + next_features + STAGE_OVERHEAD + (steered * size * self.fan_in) as f64
    }
}
