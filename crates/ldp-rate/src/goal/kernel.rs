//! Reaching a whole target matrix Q: I(Q) = sup tr(T Q) − Λ(T), over the symmetric tilts T.
//!
//! The solver works on τ, with T = WᵀτW, in coordinates where the limit is the identity and the target is diagonal.

use std::cell::RefCell;

use bnn_numerics::linalg::{self, Cholesky, dot};
use faer::Mat;

use super::{Goal, tolerance, warm_start};
use crate::frame::{Frame, RANK_TOLERANCE};
use crate::law::{Law, Tilted};
use crate::layer::{Attempt, Layer};
use crate::packed::{covariance_fits, gaussian_covariance, pack, packed_len, unpack};
use crate::reach::TOLERANCE;
use crate::readout::Readout;
use crate::{Cumulant, RateError, Stop, legendre};

/// A sampled limit resolves no direction with less than this share of its variance.
const SAMPLED_RANK_TOLERANCE: f64 = 1e-11;
/// The variance of a squared standard normal, which stands in for a Hessian that is too large to form.
const WHITE_CURVATURE: f64 = 2.0;
/// The steps between Hessians, for samples and for closed forms. An exact Hessian with few parameters is made each
/// step.
const SAMPLED_STEPS_PER_HESSIAN: usize = 50;
const EXACT_STEPS_PER_HESSIAN: usize = 6;
const FEW_PARAMETERS: usize = 100;
/// The transform has diverged above this many times 1 + the whitened target's norm.
const DIVERGED: f64 = 1e6;

pub(crate) struct MatchKernel {
    readout: Readout,
    /// W, with W·limit·Wᵀ = I and W·target·Wᵀ diagonal. The tilt is Wᵀ·τ·W.
    whitener: Mat<f64>,
    /// W·target·Wᵀ, packed.
    target: Vec<f64>,
    /// The size of the target before it was whitened.
    target_norm: f64,
    /// τ, packed.
    tilt: Vec<f64>,
    /// The share of the target that lies where the limit has too little variance to be resolved.
    pub ignored: f64,
}

impl MatchKernel {
    /// `excess` is the target less the bias.
    pub fn new(layer: &mut Layer, excess: &Mat<f64>) -> Result<Self, RateError> {
        let limit = layer.semidefinite_limit();
        let rank_tolerance = if layer.is_exact() { RANK_TOLERANCE } else { SAMPLED_RANK_TOLERANCE };
        let frame = Frame::of_kernel(limit.as_ref(), rank_tolerance)?;
        let white = linalg::congruence(frame.inverse.as_ref(), excess.as_ref());
        let ignored = (linalg::congruence(frame.factor.as_ref(), white.as_ref()) - excess).norm_l2();
        let (_, rotation) = linalg::symmetric_eigen(white.as_ref()).ok_or(RateError::OutOfRange)?;
        let whitener = linalg::product(rotation.transpose(), frame.inverse.as_ref());
        let target = pack(linalg::congruence(whitener.as_ref(), excess.as_ref()).as_ref());
        let target_norm = excess.norm_l2();
        let ignored = ignored / target_norm.max(f64::MIN_POSITIVE);
        let tilt = vec![0.0; target.len()];
        Ok(Self { readout: layer.readout.clone(), whitener, target, target_norm, tilt, ignored })
    }

    fn tilt_of(&self, packed: &[f64]) -> Mat<f64> {
        linalg::congruence(self.whitener.transpose(), unpack(packed, self.whitener.nrows()).as_ref())
    }

    fn whitened(&self, matrix: &Mat<f64>) -> Mat<f64> {
        linalg::congruence(self.whitener.as_ref(), matrix.as_ref())
    }

    /// With one tap, a linear block's G is one Gaussian vector squared, and the tilt is half the change in precision.
    fn wishart_tilt(&self, law: &dyn Law) -> Option<Vec<f64>> {
        if law.is_sampled() || !self.readout.block.is_linear() || self.readout.taps.len() > 1 {
            return None;
        }
        let prior = self.whitened(&law.tilted(Mat::zeros(self.readout.rows(), self.readout.rows()))?.mean);
        let target = unpack(&self.target, self.whitener.nrows());
        Some(pack(((Cholesky::new(prior)?.inverse() - Cholesky::new(target)?.inverse()) * 0.5).as_ref()))
    }
}

/// Λ as a function of packed τ.
struct MatrixCumulant<'a> {
    goal: &'a MatchKernel,
    law: &'a dyn Law,
    fewest_effective: f64,
    /// The last evaluation, which the Hessian and the caller usually ask for again.
    latest: RefCell<Option<(Vec<f64>, Tilted)>>,
}

impl MatrixCumulant<'_> {
    fn tilted(&self, tilt: &[f64]) -> Option<Tilted> {
        let latest = self.latest.take().filter(|(packed, _)| packed == tilt);
        latest.map(|(_, tilted)| tilted).or_else(|| self.law.tilted(self.goal.tilt_of(tilt)))
    }
}

impl Cumulant for MatrixCumulant<'_> {
    fn evaluate(&self, tilt: &[f64]) -> Option<(f64, Vec<f64>)> {
        let tilted = self.tilted(tilt).filter(|tilted| tilted.effective >= self.fewest_effective)?;
        let found = (tilted.log_mgf, pack(self.goal.whitened(&tilted.mean).as_ref()));
        self.latest.replace(Some((tilt.to_vec(), tilted)));
        Some(found)
    }

    /// Exact for a linear block. For any other it captures the mask, which is what makes the problem ill-conditioned.
    fn hessian(&self, tilt: &[f64]) -> Mat<f64> {
        let MatchKernel { readout, whitener, .. } = self.goal;
        match self.tilted(tilt).filter(|_| covariance_fits(readout, whitener.nrows())) {
            Some(tilted) => gaussian_covariance(readout, self.law.map_factor(&tilted).as_ref(), whitener.as_ref()),
            None => Mat::full(1, 1, WHITE_CURVATURE),
        }
    }

    fn steps_per_hessian(&self) -> usize {
        if self.law.is_sampled() {
            SAMPLED_STEPS_PER_HESSIAN
        } else if self.goal.readout.block.is_linear() && self.goal.target.len() <= FEW_PARAMETERS {
            1
        } else {
            EXACT_STEPS_PER_HESSIAN
        }
    }

    fn is_sampled(&self) -> bool {
        self.law.is_sampled()
    }
}

impl Goal for MatchKernel {
    fn solve(&mut self, law: &mut dyn Law) -> Option<Attempt> {
        if let Some(tilt) = self.wishart_tilt(law) {
            let tilted = law.tilted(self.tilt_of(&tilt))?;
            return Some(Attempt { value: dot(&tilt, &self.target) - tilted.log_mgf, tilted, stop: Stop::Converged });
        }
        let mut start = self.tilt.clone();
        let fewest_effective = warm_start(law, &mut start, |packed| self.tilt_of(packed))?;
        let cumulant = MatrixCumulant { goal: self, law, fewest_effective, latest: RefCell::new(None) };
        let found = legendre(&cumulant, &self.target, &start, tolerance(law, start.len(), fewest_effective))?;
        let tilted = cumulant.tilted(&found.tilt)?;
        self.tilt = found.tilt;
        // Near the optimum of a concave function, the step not taken would add what it predicts.
        let value = found.value + if found.stop == Stop::Converged { found.shortfall } else { 0.0 };
        // At an optimum the value is the tilted law's relative entropy. If no sample lies towards the target, the value
        // runs away instead, until every further step looks small beside it.
        let ran_away = law.is_sampled() && found.stop == Stop::Converged && value > 1.0 + 2.0 * tilted.entropy;
        Some(Attempt { tilted, value, stop: if ran_away { Stop::OutOfSamples } else { found.stop } })
    }

    fn held_out_value(&self, law: &mut dyn Law) -> Option<f64> {
        let log_mgf = law.along(self.tilt_of(&self.tilt).as_ref())?.moments(1.0)?.log_mgf;
        Some(dot(&self.tilt, &self.target) - log_mgf)
    }

    fn parameters(&self) -> usize {
        packed_len(self.whitener.nrows())
    }

    fn restart(&mut self, _hint: Option<Mat<f64>>) {
        self.tilt.fill(0.0);
    }

    /// A tilt with this value has tr(T·target) > 0 while tr(T·G) ≤ 0 for every channel, by more than rounding.
    fn infeasible_value(&self, tilt: &Mat<f64>) -> f64 {
        let diverged = DIVERGED * (1.0 + dot(&self.target, &self.target).sqrt());
        diverged.max(TOLERANCE * tilt.norm_l2() * self.target_norm)
    }
}
