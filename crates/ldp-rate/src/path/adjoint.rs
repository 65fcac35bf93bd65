//! The backward pass: the condition for a path to be optimal, and a step towards meeting it.
//!
//! Since ∂Iₖ/∂Kₖ₊₁ = Tₖ and ∂Iₖ/∂Kₖ = −∂Λₖ/∂Kₖ, the sum Σ αₖ·Iₖ is stationary in Kₖ₊₁ when Tₖ equals the *adjoint tilt*
//!
//! Pₖ = (αₖ₊₁/αₖ)·∂Λₖ₊₁/∂Kₖ₊₁.
//!
//! Write ⟨A, B⟩ = Σ αₖ·Cov(tr(Aₖ G), tr(Bₖ G)) over the earlier layers, under their tilted laws. If every kernel were
//! linear in its tilt, those layers' rate would be ½⟨T, T⟩, and the optimum would be T = λ·P with the multiplier
//!
//! λ = (⟨T, P⟩ + 2αI) / (⟨P, P⟩ + 2αI),
//!
//! where αI is the last layer's rate. This is the update of Hasofer, Lind, Rackwitz and Fiessler. A step of length s
//! goes to (1 − s)·T + s·λ·P.

use bnn_numerics::linalg;
use faer::Mat;

use super::{Control, PROBE_ENTROPY, Path, Search};
use crate::law::{Covariances, Tilted};

/// Pₖ, for one of the earlier layers.
struct AdjointTilt {
    tilt: Mat<f64>,
    /// Those of tr(Tₖ G) and tr(Pₖ G), scaled so that the variance of the first is exactly 2·Iₖ.
    covariances: Covariances,
}

impl AdjointTilt {
    /// The control for the tilt a·Tₖ + b·Pₖ, whose relative entropy is taken to be half its variance.
    fn combined_with(&self, current: &Tilted, a: f64, b: f64) -> Control {
        let Covariances { own, cross, other } = self.covariances;
        let entropy = 0.5 * (a * a * own + 2.0 * a * b * cross + b * b * other);
        Control { direction: &current.tilt * a + &self.tilt * b, entropy: entropy.max(0.0) }
    }
}

/// The problem around one path, with every kernel taken to be linear in its tilt.
pub(super) struct Linearisation {
    adjoints: Vec<AdjointTilt>,
    /// λ. The last layer's tilt, and with it every Pₖ, shrinks by this factor once the others have moved.
    multiplier: f64,
    /// The rate at which the path's value falls with the step length, at length 0.
    pub slope: f64,
    /// How far the path's value lies above the optimum of this model.
    pub gap: f64,
}

impl Linearisation {
    /// The controls after a step of this length from `path`.
    pub fn controls_after(&self, path: &Path, length: f64) -> Vec<Control> {
        let layers = self.adjoints.iter().zip(&path.tilts);
        layers.map(|(adjoint, tilted)| adjoint.combined_with(tilted, 1.0 - length, length * self.multiplier)).collect()
    }
}

/// ⟨P − T, λ·P − T⟩: minus the gradient, against the step.
fn slope(totals: Covariances, multiplier: f64) -> f64 {
    multiplier * (totals.other - totals.cross) + totals.own - totals.cross
}

impl Search<'_> {
    /// The layers must still be as [`Search::forward`] left them for this path.
    pub(super) fn linearise(&mut self, path: &Path) -> Linearisation {
        let adjoints = self.adjoint_tilts(path);
        let totals = self.weighted_totals(&adjoints);
        let last_variance = 2.0 * self.alphas[self.last_index()] * path.last().rate();
        let mut multiplier = (totals.cross + last_variance) / (totals.other + last_variance).max(f64::MIN_POSITIVE);

        // A wide last layer makes P far larger than λ·P, which would magnify the sampling noise of the layers before
        // it.
        let gap_multiplier = if self.is_exact() || self.goal.is_penalty() { 1.0 } else { multiplier };
        let gap = 0.5 * slope(totals, gap_multiplier).max(0.0);

        // With λ = 1 the slope is ⟨P − T, P − T⟩, so that step always descends.
        if slope(totals, multiplier) <= 0.0 {
            multiplier = 1.0;
        }
        Linearisation { adjoints, multiplier, slope: slope(totals, multiplier), gap }
    }

    /// ⟨T, T⟩, ⟨T, P⟩ and ⟨P, P⟩.
    fn weighted_totals(&self, adjoints: &[AdjointTilt]) -> Covariances {
        let terms = adjoints.iter().zip(self.alphas).map(|(adjoint, &alpha)| adjoint.covariances.scaled(alpha));
        Covariances {
            own: terms.clone().map(|term| term.own).sum(),
            cross: terms.clone().map(|term| term.cross).sum(),
            other: terms.map(|term| term.other).sum(),
        }
    }

    /// Pₖ for each earlier layer, found from the last layer backwards.
    fn adjoint_tilts(&mut self, path: &Path) -> Vec<AdjointTilt> {
        let mut adjoints = Vec::new();
        let mut adjoint = self.adjoint_before(self.last_index(), path.last());
        for (index, tilted) in path.earlier().iter().enumerate().rev() {
            let covariances = self.layers[index].law_mut().covariances(tilted, adjoint.as_ref());
            let is_tilted = covariances.own > 0.0 && tilted.entropy > 0.0;
            let before = if index == 0 {
                Mat::new()
            } else if is_tilted {
                // What is passed back is the adjoint of Pₖ's projection onto Tₖ.
                self.adjoint_before(index, tilted) * (covariances.cross / covariances.own)
            } else {
                self.adjoint_before_untilted(index, &adjoint)
            };
            let scale = if is_tilted { 2.0 * tilted.entropy / covariances.own } else { 1.0 };
            adjoints.push(AdjointTilt { tilt: adjoint, covariances: covariances.scaled(scale) });
            adjoint = before;
        }
        adjoints.reverse();
        adjoints
    }

    /// Pₖ₋₁, if layer k = `index` has this tilt. With ξ = W·z, ∂Λ/∂K = ½·Wᵀ(E ξξᵀ − I)W.
    pub(super) fn adjoint_before(&mut self, index: usize, tilted: &Tilted) -> Mat<f64> {
        let scale = 0.5 * self.alphas[index] / self.alphas[index - 1];
        let layer = &mut self.layers[index];
        let excess = layer.law_mut().excess_covariance(tilted);
        linalg::congruence(layer.frame().inverse.transpose(), excess.as_ref()) * scale
    }

    /// Pₖ₋₁, if layer k = `index` has no tilt and this `adjoint`: a finite difference along that.
    fn adjoint_before_untilted(&mut self, index: usize, adjoint: &Mat<f64>) -> Mat<f64> {
        let rows = self.layers[index - 1].readout.rows();
        let law = self.layers[index].law_mut();
        if let Some(line) = law.along(adjoint.as_ref())
            && let strength = line.tilt_for_entropy(PROBE_ENTROPY).strength
            && strength > 0.0
            && let Some(tilted) = law.tilted_along(&line, adjoint.as_ref(), strength)
        {
            return self.adjoint_before(index, &tilted) / strength;
        }
        Mat::zeros(rows, rows)
    }
}
