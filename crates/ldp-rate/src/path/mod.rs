//! The cheapest path of kernels that meets a goal.
//!
//! Every layer but the last is given a *push*: a direction for its tilt, and a relative entropy to spend along it. The
//! last layer then meets the goal exactly, so each trial is a real path and its cost an upper bound. Working back
//! gives each layer the tilt that the layers after it would pay for, and the pushes move towards those. Holding what a
//! layer spends, and not its tilt, keeps the problem well conditioned at any depth.

mod comb;
mod descent;
mod estimate;
mod linear;
mod pricing;
mod scalar;
mod scan;
mod starts;

use cnn_arch::{Monitor, linalg};
use faer::Mat;

use self::comb::Unsampled;
pub(crate) use self::scan::Lead;
use crate::goal::Goal;
use crate::law::Tilted;
use crate::layer::{Attempt, Layer};
use crate::{RateError, RateOptions, Stop};

/// A relative entropy small enough for a layer to answer linearly.
const PROBE: f64 = 0.004;

/// A direction for a tilt, and the relative entropy to spend along it.
pub(crate) type Push = (Mat<f64>, f64);

/// What a search is given beyond its own starts. With any, it is a second search, and tries harder.
#[derive(Clone, Default)]
pub(crate) struct Hints {
    pub leads: Vec<Lead>,
    pub starts: Vec<Vec<Push>>,
}

#[derive(Clone)]
pub(crate) struct Path {
    /// Each hidden layer's law.
    pub tilts: Vec<Tilted>,
    /// Σ αₖ·Iₖ, plus the goal's penalty.
    pub value: f64,
    /// The sampling variance of the value.
    variance: f64,
    /// Whether every layer did what it was asked, and if not, why.
    pub stop: Stop,
    /// Roughly how much a better path nearby would save.
    gap: f64,
    /// How much of the value the goal gained by fitting the noise of its own samples.
    overfit: f64,
}

impl Path {
    /// Through no layer yet.
    fn empty() -> Self {
        Self { tilts: Vec::new(), value: 0.0, variance: 0.0, stop: Stop::Converged, gap: 0.0, overfit: 0.0 }
    }

    fn is_complete(&self) -> bool {
        self.stop == Stop::Converged
    }

    fn without_samples(mut self) -> Self {
        self.tilts.iter_mut().for_each(Tilted::drop_samples);
        self
    }

    pub fn pushes(&self) -> Vec<Push> {
        self.tilts[..self.tilts.len() - 1].iter().map(|tilted| (tilted.tilt.clone(), tilted.cost)).collect()
    }
}

pub(crate) struct Search<'a> {
    pub layers: &'a mut [Layer],
    pub alphas: &'a [f64],
    pub goal: &'a mut dyn Goal,
    pub options: RateOptions,
    pub monitor: &'a dyn Monitor,
    /// The cheapest path that a scan saw beyond the reach of its samples.
    pub unsampled: Option<Unsampled>,
}

impl Search<'_> {
    fn is_exact(&self) -> bool {
        self.layers.iter().all(Layer::is_exact)
    }

    /// The pushes that leave every earlier layer at its prior.
    fn idle_pushes(&self) -> Vec<Push> {
        let idle = |layer: &Layer| (Mat::zeros(layer.readout.rows(), layer.readout.rows()), 0.0);
        self.layers[..self.layers.len() - 1].iter().map(idle).collect()
    }

    /// Σ αₖ·Iₖ over the earlier layers.
    fn spent_before_last(&self, path: &Path) -> f64 {
        let earlier = &path.tilts[..path.tilts.len() - 1];
        earlier.iter().zip(self.alphas).map(|(tilted, alpha)| alpha * tilted.cost.max(0.0)).sum()
    }

    /// Sends the pushes through the layers. `Ok(None)` if the numbers break down on the way.
    fn forward(&mut self, pushes: &[Push], assess: bool) -> Result<Option<Path>, RateError> {
        self.forward_from(Path::empty(), pushes, assess)
    }

    /// The same, for the layers that `path` has not been through.
    fn forward_from(&mut self, mut path: Path, pushes: &[Push], assess: bool) -> Result<Option<Path>, RateError> {
        let done = path.tilts.len();
        let mut kernel = path.tilts.last().map(|tilted| self.layers[done - 1].kernel(tilted));
        for (index, (layer, &alpha)) in self.layers.iter_mut().zip(self.alphas).enumerate().skip(done) {
            self.monitor.progress("cheapest path", index as u64, self.alphas.len() as u64)?;
            if kernel.is_some_and(|kernel| layer.move_to(kernel.as_ref()).is_none()) {
                return Ok(None);
            }
            let (goal, monitor, mut fresh, mut cancelled) = (&mut *self.goal, self.monitor, None, Ok(()));
            let attempt = match pushes.get(index) {
                Some((direction, cost)) => layer.spend(direction.as_ref(), *cost),
                None => layer.solve(&mut |law| {
                    cancelled = monitor.progress("cheapest path", index as u64, index as u64 + 1);
                    cancelled.ok()?;
                    fresh = (assess && law.is_sampled()).then(|| goal.assess(law)).flatten();
                    goal.solve(law)
                }),
            };
            cancelled?;
            let Some(Attempt { tilted, value, stop }) = attempt else { return Ok(None) };
            path.value += alpha * value;
            path.variance += alpha * alpha * layer.law_mut().log_mgf_variance(&tilted);
            path.overfit += fresh.map_or(0.0, |fresh| 0.5 * alpha * (value - fresh));
            // A layer that spent less than it was asked to has still made a real path.
            if index == pushes.len() {
                path.stop = stop;
            }
            kernel = Some(layer.kernel(&tilted));
            path.tilts.push(tilted);
        }
        Ok(Some(path))
    }

    /// ∂Λ/∂K of a layer, scaled to be the tilt that it asks of the layer before it.
    fn wanted_before(&mut self, index: usize, tilted: &Tilted) -> Mat<f64> {
        let layer = &mut self.layers[index];
        let excess = layer.law_mut().excess(tilted);
        linalg::congruence(layer.frame().inverse.transpose(), excess.as_ref())
            * (0.5 * self.alphas[index] / self.alphas[index - 1])
    }
}
