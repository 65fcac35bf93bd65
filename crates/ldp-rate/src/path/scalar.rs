//! Chains of closed forms on 1 × 1 kernels. The unknowns are the kernels' logarithms, which still resolve a layer that
//! has all but collapsed. At most one layer of a local optimum can be on the concave part of its rate, so one start
//! for each layer, and an even one, find the global optimum.

use std::cell::RefCell;

use faer::Mat;

use super::{Path, Search};
use crate::layer::Attempt;
use crate::{Cumulant, RateError, Stop, legendre};

struct Cost<'a, 'b>(RefCell<&'a mut Search<'b>>);

impl Cumulant for Cost<'_, '_> {
    fn evaluate(&self, logs: &[f64]) -> Option<(f64, Vec<f64>)> {
        self.0
            .borrow_mut()
            .through(logs)
            .filter(|(path, _)| path.is_complete())
            .map(|(path, slopes)| (path.value, slopes))
    }

    fn hessian(&self, _logs: &[f64]) -> Mat<f64> {
        Mat::full(1, 1, 1.0)
    }

    fn steps_per_hessian(&self) -> usize {
        200
    }
}

impl Search<'_> {
    pub(crate) fn is_scalar(&self) -> bool {
        let moves = |layer: &crate::layer::Layer| layer.readout.rows() == 1 && layer.limit_mean[(0, 0)] > 0.0;
        self.is_exact() && self.layers.iter().all(moves)
    }

    /// The path on which each earlier kernel, less its bias, has this logarithm, and the cost's slopes in them.
    fn through(&mut self, logs: &[f64]) -> Option<(Path, Vec<f64>)> {
        let mut path = Path::empty();
        let (one, mut slopes) = (Mat::full(1, 1, 1.0), Vec::new());
        for index in 0..self.layers.len() {
            if let Some(before) = index.checked_sub(1) {
                let kernel = logs[before].exp() + self.layers[before].readout.bias();
                self.layers[index].move_to((&one * kernel).as_ref())?;
            }
            let Attempt { tilted, value, stop } = match logs.get(index) {
                Some(log) => self.layers[index].reach_mean(one.as_ref(), log.exp())?,
                None => self.goal.solve(self.layers[index].law_mut())?,
            };
            if let Some(before) = index.checked_sub(1) {
                let own: &crate::law::Tilted = &path.tilts[before];
                let wanted = self.wanted_before(index, &tilted)[(0, 0)];
                slopes.push(self.alphas[before] * (own.tilt[(0, 0)] * own.mean[(0, 0)] - wanted * logs[before].exp()));
            }
            path.value += self.alphas[index] * value;
            path.stop = if stop == Stop::Converged { path.stop } else { stop };
            path.tilts.push(tilted);
        }
        Some((path, slopes))
    }

    pub(super) fn scalar_paths(&mut self) -> Result<Vec<Path>, RateError> {
        let last = self.layers.len() - 1;
        let limits: Vec<f64> = self.layers.iter().map(|layer| layer.limit_mean[(0, 0)].ln()).collect();
        let Some((alone, _)) = self.through(&limits[..last]) else { return Ok(Vec::new()) };
        // A goal that the last layer met only to within rounding may lie further out than its mean shows.
        let distance = match alone.tilts[last].mean[(0, 0)].ln() - limits[last] {
            far if far < -75.0 => crate::chain::NEARLY_ZERO.ln(),
            distance => distance,
        };
        if last == 0 || !distance.is_finite() || self.is_hopeless(&alone) {
            return Ok(vec![alone]);
        }
        let mut paths = Vec::new();
        for payer in [None].into_iter().chain((0..=last).filter(|_| distance < 0.0).map(Some)) {
            self.monitor.progress("cheapest path", paths.len() as u64, last as u64 + 2)?;
            let (mut start, mut scale) = (Vec::new(), 0.0);
            for (index, layer) in self.layers[..last].iter().enumerate() {
                let own =
                    payer.map_or(distance / (last + 1) as f64, |payer| if payer == index { distance } else { 0.0 });
                start.push(limits[index] + scale + own);
                scale = ((start[index].exp() + layer.readout.bias()) / layer.limit_kernel()[(0, 0)]).ln();
            }
            let Some(found) = legendre(&Cost(RefCell::new(self)), &vec![0.0; last], &start, 1e-15) else { continue };
            let stop = if found.shortfall < 1e-9 { Stop::Converged } else { found.stop };
            paths.extend(self.through(&found.tilt).map(|(path, _)| Path {
                stop,
                gap: found.shortfall.max(0.0),
                ..path
            }));
        }
        paths.extend(paths.is_empty().then_some(Path { stop: Stop::Stalled, ..alone }));
        Ok(paths)
    }
}
