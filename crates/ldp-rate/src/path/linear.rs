//! Paths whose earlier layers are all linear. Their tilted channels are Gaussian, so the unknowns can be the channels'
//! covariances themselves. Those have no domain to leave, and stay well scaled when the eigenvalues of the target
//! move by very different factors.

use std::cell::RefCell;

use cnn_arch::Tape;
use cnn_arch::linalg::{self, Cholesky};
use faer::{Mat, MatRef};

use super::{Path, Push, Search};
use crate::readout::shifted;
use crate::{Cumulant, RateError, Stop, legendre};

/// A channel of layer k has covariance B·NᵀN·Bᵀ, where B is a fixed base and N is unknown.
struct Cost<'a, 'b> {
    search: RefCell<&'a mut Search<'b>>,
    bases: Vec<Mat<f64>>,
}

struct Priced {
    value: f64,
    gradient: Vec<f64>,
    /// The tilts and costs that give the same path.
    pushes: Vec<Push>,
}

impl Cost<'_, '_> {
    fn unknowns<'v>(&self, mut values: &'v [f64]) -> Vec<MatRef<'v, f64>> {
        let take = |base: &Mat<f64>| {
            let own;
            (own, values) = values.split_at(base.ncols() * base.ncols());
            MatRef::from_column_major_slice(own, base.ncols(), base.ncols())
        };
        self.bases.iter().map(take).collect()
    }

    fn price(&self, values: &[f64]) -> Option<Priced> {
        let (search, last) = (&mut **self.search.borrow_mut(), self.bases.len());
        search.monitor.progress("cheapest path", 0, 1).ok()?;
        let (mut value, mut passes) = (0.0, Vec::new());
        for (index, (base, unknown)) in self.bases.iter().zip(self.unknowns(values)).enumerate() {
            let (layer, mut tape) = (&search.layers[index], Tape::default());
            let to_white = linalg::product(layer.frame().inverse.as_ref(), base.as_ref());
            let white = linalg::product(unknown, to_white.transpose());
            let covariance = linalg::gram(white.transpose());
            let root = Cholesky::new(covariance.clone())?;
            let cost = 0.5 * (linalg::trace(covariance.as_ref()) - base.ncols() as f64 - root.log_det());
            let slope =
                linalg::product((&white - root.solve(white.transpose()).transpose()).as_ref(), to_white.as_ref());
            let excess = covariance - Mat::<f64>::identity(base.ncols(), base.ncols());
            let pull =
                linalg::congruence(layer.frame().inverse.transpose(), excess.as_ref()) * (0.5 * search.alphas[index]);
            let maps = layer.readout.maps(unknown, base.as_ref(), &mut tape);
            let kernel = shifted(layer.readout.total(maps.as_ref()).as_ref(), layer.readout.bias());
            search.layers[index + 1].move_to(kernel.as_ref())?;
            value += search.alphas[index] * cost;
            passes.push((cost, slope, pull, maps, tape));
        }
        let attempt =
            search.goal.solve(search.layers[last].law_mut()).filter(|attempt| attempt.stop == Stop::Converged)?;
        let mut wanted = search.wanted_before(last, &attempt.tilted);
        let mut priced =
            Priced { value: value + search.alphas[last] * attempt.value, gradient: Vec::new(), pushes: Vec::new() };
        for (index, (cost, slope, pull, maps, mut tape)) in passes.into_iter().enumerate().rev() {
            let readout = &search.layers[index].readout;
            let acted = readout.act(&readout.action(wanted.as_ref()), maps.as_ref());
            let slope =
                (slope - readout.gradients(&acted, self.bases[index].as_ref(), &mut tape)) * search.alphas[index];
            priced.gradient.splice(0..0, (0..slope.ncols()).flat_map(|column| slope.col_as_slice(column)).copied());
            let before = pull / search.alphas[index.saturating_sub(1)];
            priced.pushes.insert(0, (std::mem::replace(&mut wanted, before), cost));
        }
        Some(priced)
    }
}

impl Cumulant for Cost<'_, '_> {
    fn evaluate(&self, values: &[f64]) -> Option<(f64, Vec<f64>)> {
        self.price(values).map(|priced| (priced.value, priced.gradient))
    }

    fn hessian(&self, _values: &[f64]) -> Mat<f64> {
        Mat::full(1, 1, 8.0)
    }

    fn steps_per_hessian(&self) -> usize {
        usize::MAX
    }
}

impl Search<'_> {
    pub(super) fn is_linear_before_last(&self) -> bool {
        let earlier = &self.layers[..self.layers.len() - 1];
        self.is_exact() && earlier.iter().all(|layer| layer.readout.block.is_linear() && layer.limit.rank() > 0)
    }

    /// Descends from `path`, which must be the last one that [`Search::forward`] gave.
    pub(super) fn descend_linear(&mut self, path: &Path) -> Result<Option<Path>, RateError> {
        let last = self.layers.len() - 1;
        let base = |(layer, tilted): (&mut crate::layer::Layer, _)| {
            let rank = layer.limit.rank();
            let root = Cholesky::new(layer.law_mut().excess(tilted) + Mat::<f64>::identity(rank, rank))?;
            Some(linalg::product(layer.frame().factor.as_ref(), root.lower()))
        };
        let Some(bases) = self.layers[..last].iter_mut().zip(&path.tilts).map(base).collect() else { return Ok(None) };
        let mut cost = Cost { search: RefCell::new(self), bases };
        let identity = |base: &Mat<f64>| {
            let rank = base.ncols();
            (0..rank * rank).map(move |entry| f64::from(entry % (rank + 1) == 0))
        };
        let start: Vec<f64> = cost.bases.iter().flat_map(identity).collect();
        // Each round makes the answer so far the new base, which rescales the problem.
        let (mut shortfall, mut stop) = (f64::INFINITY, Stop::Stalled);
        for tolerance in [1e-3, 1e-7, 1e-14, 1e-15] {
            let Some(found) = legendre(&cost, &vec![0.0; start.len()], &start, tolerance) else { break };
            let moved = |(base, unknown): (&Mat<f64>, MatRef<f64>)| linalg::product(base.as_ref(), unknown.transpose());
            cost.bases = cost.bases.iter().zip(cost.unknowns(&found.tilt)).map(moved).collect();
            shortfall = found.shortfall.max(0.0);
            stop = if shortfall < 1e-10 * (1.0 + found.value.abs()) { Stop::Converged } else { found.stop };
        }
        let Some(priced) = cost.price(&start) else { return Ok(None) };
        let found = self.forward(&priced.pushes, false)?.filter(Path::is_complete);
        Ok(found.map(|path| Path { value: priced.value.min(path.value), gap: shortfall, stop, ..path }))
    }
}
