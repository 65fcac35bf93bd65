//! Improving a path from one start, by the iteration of Hasofer, Lind, Rackwitz and Fiessler with a line search.

use faer::Mat;

use super::{PROBE, Path, Push, Search};
use crate::law::Tilted;
use crate::{RateError, Stop};

/// How one layer's tilt T compares with the tilt P that the later layers ask of it.
struct Wish {
    wanted: Mat<f64>,
    /// ⟨T, T⟩, ⟨T, P⟩ and ⟨P, P⟩: covariances under the layer's law, scaled so that the first is twice its cost.
    products: [f64; 3],
}

pub(super) struct Wishes {
    layers: Vec<Wish>,
    /// The last layer asks for less once the others help. This is the share of its wishes that would remain.
    relief: f64,
    /// The rate at which the cost falls on moving towards the wishes.
    slope: f64,
    /// What the best path nearby would save, if every layer answered linearly.
    pub gap: f64,
}

impl Wishes {
    /// The pushes that go this share of the way.
    pub fn pushes(&self, path: &Path, share: f64) -> Vec<Push> {
        let (kept, taken) = (1.0 - share, share * self.relief);
        let push = |(wish, tilted): (&Wish, &Tilted)| {
            let [own, mixed, wanted] = wish.products;
            let cost = 0.5 * (kept * kept * own + 2.0 * kept * taken * mixed + taken * taken * wanted);
            (&tilted.tilt * kept + &wish.wanted * taken, cost.max(0.0))
        };
        self.layers.iter().zip(&path.tilts).map(push).collect()
    }
}

impl Search<'_> {
    /// The layers must still be as [`Search::forward`] left them for this path.
    pub(super) fn wishes(&mut self, path: &Path) -> Wishes {
        let last = self.layers.len() - 1;
        let mut layers = Vec::new();
        let mut wanted = self.wanted_before(last, &path.tilts[last]);
        for index in (0..last).rev() {
            let tilted = &path.tilts[index];
            let products = self.layers[index].law_mut().covariances(tilted, wanted.as_ref());
            let tilts = products[0] > 0.0 && tilted.cost > 0.0;
            let scale = if tilts { 2.0 * tilted.cost / products[0] } else { 1.0 };
            let before = match index {
                0 => Mat::new(),
                // Scaled by what a little more of this layer's tilt is worth downstream, against what it costs here.
                _ if tilts => self.wanted_before(index, tilted) * (products[1] / products[0]),
                _ => self.wanted_through_idle(index, &wanted),
            };
            let wanted = std::mem::replace(&mut wanted, before);
            layers.insert(0, Wish { wanted, products: products.map(|product| scale * product) });
        }
        let sum = |k: usize| layers.iter().zip(self.alphas).map(|(wish, alpha)| alpha * wish.products[k]).sum::<f64>();
        let ([own, mixed, wanted], spent) =
            ([0, 1, 2].map(sum), 2.0 * self.alphas[last] * path.tilts[last].cost.max(0.0));
        let mut relief = (mixed + spent) / (wanted + spent).max(f64::MIN_POSITIVE);
        let slope = |relief: f64| relief * (wanted - mixed) + own - mixed;
        // A wide last layer asks for far more than it needs, and magnifies the noise of the layers before it.
        let gap = 0.5 * if self.is_exact() || self.goal.is_penalty() { slope(1.0) } else { slope(relief) }.max(0.0);
        if slope(relief) <= 0.0 {
            relief = 1.0;
        }
        Wishes { layers, relief, slope: slope(relief), gap }
    }

    /// What a layer with no tilt passes back of what is `wanted` of it. A small tilt in that direction shows it.
    fn wanted_through_idle(&mut self, index: usize, wanted: &Mat<f64>) -> Mat<f64> {
        let law = self.layers[index].law_mut();
        let probe = law.along(wanted.as_ref()).and_then(|line| {
            let strength = Some(line.tilt_for_cost(PROBE).0).filter(|&strength| strength > 0.0)?;
            Some((law.tilted_along(&line, wanted.as_ref(), strength)?, strength))
        });
        let rows = self.layers[index - 1].readout.rows();
        probe.map_or(Mat::zeros(rows, rows), |(tilted, strength)| self.wanted_before(index, &tilted) / strength)
    }

    /// Descends from `path`, which must be the last one that [`Search::forward`] gave.
    pub(super) fn descend(&mut self, mut path: Path, most_steps: usize) -> Result<Path, RateError> {
        if self.layers.len() == 1 {
            return Ok(path);
        }
        if path.is_complete() && self.is_linear_before_last() {
            return Ok(self.descend_linear(&path)?.unwrap_or(Path { gap: path.value, stop: Stop::Stalled, ..path }));
        }
        let exact = self.is_exact();
        let mut wishes = self.wishes(&path);
        let (mut share, mut least_gap, mut idle): (f64, _, _) = (0.7, f64::INFINITY, 0);
        for _ in 0..most_steps {
            let enough = if exact { 1e-12 * path.value.abs() } else { 1e-3 * path.value.abs() };
            if (path.is_complete() && wishes.gap <= enough) || share < if exact { 1e-7 } else { 0.02 } || idle >= 4 {
                break;
            }
            let Some(trial) = self.forward(&wishes.pushes(&path, share), false)? else {
                share *= 0.3;
                continue;
            };
            let noise = 3.0 * (path.variance + trial.variance).sqrt() + 1e-15 * path.value.abs();
            // An incomplete path's value says nothing, so anything replaces it.
            if path.is_complete() && !(trial.is_complete() && trial.value <= path.value + noise) {
                share *= 0.4;
                continue;
            }
            let next = self.wishes(&trial);
            if exact && path.is_complete() {
                // The best share along the last direction, by a parabola, is a good guess for the next.
                let curvature = wishes.slope * share - (path.value - trial.value);
                let best = if curvature > 0.0 { 0.5 * wishes.slope * share * share / curvature } else { f64::INFINITY };
                share = best.clamp(0.2 * share, 4.0 * share).min(20.0);
            } else {
                share = if next.gap > 0.9 * wishes.gap { 0.6 * share } else { (1.2 * share).min(1.0) };
                // Noise in the wishes sets a floor under the gap.
                let progress = next.gap < 0.8 * least_gap || trial.value < path.value - noise;
                (idle, least_gap) = (if progress { 0 } else { idle + 1 }, least_gap.min(next.gap));
            }
            (path, wishes) = (trial, next);
        }
        path.gap = wishes.gap;
        if exact && path.is_complete() && path.gap > 1e-7 * (1.0 + path.value.abs()) {
            path.stop = if share < 1e-7 { Stop::Stalled } else { Stop::StepLimit };
        }
        Ok(path)
    }
}
