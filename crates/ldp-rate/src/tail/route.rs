//! One part qᵣ of the sampler's mixture: a path, or the valley around it.
//!
//! qᵣ(network) = Πₖ qᵣₖ(picks of layer k | Kₖ), where each factor is a [`TiltMixture`].

use faer::MatRef;

use super::guide::LayerGuide;
use super::pool::Pools;
use super::tilt_mixture::TiltMixture;
use super::valley::{self, Sweep};
use crate::law::Proposal;
use crate::readout::Readout;

/// The part of a path's share that goes to its valley, if it has one.
const VALLEY_SHARE: f64 = 0.7;

pub(super) struct Route<'a> {
    pub guides: &'a [LayerGuide],
    /// For each layer, if the route is a valley.
    sweeps: Vec<Option<Sweep>>,
    /// The chance of following it.
    pub share: f64,
}

impl<'a> Route<'a> {
    /// The routes that divide one path's `share` in a network with these channels, the path itself first.
    pub fn of_path(guides: &'a [LayerGuide], share: f64, channels: &[usize]) -> Vec<Self> {
        let path = |share| Self { guides, sweeps: Vec::new(), share };
        match valley::sweeps(guides, channels) {
            Some(sweeps) => {
                vec![path((1.0 - VALLEY_SHARE) * share), Self { guides, sweeps, share: VALLEY_SHARE * share }]
            }
            None => vec![path(share)],
        }
    }

    pub fn is_swept(&self) -> bool {
        !self.sweeps.is_empty()
    }

    pub fn sweep(&self, layer: usize) -> Option<&Sweep> {
        self.sweeps.get(layer)?.as_ref()
    }

    /// Where a layer's candidates should come from.
    pub fn proposal(&self, layer: usize) -> &Proposal {
        self.sweep(layer).map_or(&self.guides[layer].proposal, |sweep| &sweep.proposal)
    }

    /// The tilts of a layer whose `pools` were drawn from these `features`.
    pub fn tilts(&self, layer: usize, readout: &Readout, pools: &Pools, features: MatRef<f64>) -> TiltMixture {
        let guide = &self.guides[layer];
        let values = guide.steering.values(readout, &pools.maps);
        match self.sweep(layer) {
            Some(sweep) => TiltMixture::along_valley(pools, guide, &values, sweep),
            None => TiltMixture::near_path(pools, guide, &values, guide.strength_at(features)),
        }
    }
}
