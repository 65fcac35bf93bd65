//! How the constant c of the saddlepoint form moves between a stand-in and the real width n.
//!
//! If P ∝ n^(−γ)·exp(−nI), then c = (γ − ½)·ln n + c₀ + c₁/n. One optimal path to a smooth boundary has γ = ½. A cap
//! on m eigenvalues is a corner of m(m + 1)/2 constraints, with γ = m(m + 1)/4. Each direction of a continuous family
//! of optimal paths takes ½ off γ, and only the stand-ins can show that.

use std::f64::consts::LN_2;

use faer::MatRef;

use super::saddlepoint::Saddlepoint;
use crate::Event;
use crate::matrix::eigenvalues;

/// An eigenvalue within this share of a cap counts as capped. A sampled path meets the cap to about a tenth of this.
const CAPPED: f64 = 0.01;
/// Below this exponent, a corner lies within the kernel's ordinary spread, and has hardly moved c.
const LEAST_CORNER_EXPONENT: f64 = 0.1;
/// A term that was not modelled counts as this many standard errors.
/// An empirical safety factor.
const ERRORS_PER_TERM: f64 = 2.0;
/// A corner that leaves more nats than this in doubt makes the probability no more than a rough guide.
const MOST_CORNER_ERROR: f64 = 1.5;

/// γ − ½, for an event whose optimal path ends in this `kernel`.
pub(super) fn corner_power(event: &Event, kernel: MatRef<f64>) -> f64 {
    if !event.caps_eigenvalues() {
        return 0.0;
    }
    let values = eigenvalues(kernel).unwrap_or_default();
    let capped = values.iter().filter(|&&value| value > (1.0 - CAPPED) * event.threshold).count() as f64;
    (0.25 * capped * (capped + 1.0) - 0.5).max(0.0)
}

/// What a corner may add to c.
struct CornerRise {
    /// If its step stays as it was measured.
    least: f64,
    /// If it takes its full size at once.
    most: f64,
}

/// The way from two stand-ins to the real network.
pub(super) struct Drift {
    /// The form at the wider stand-in.
    pub wide: Saddlepoint,
    /// The form at the other, with half the channels.
    pub narrow: Saddlepoint,
    /// The change in 1/C from the wider stand-in to the real network, over that between the two stand-ins.
    pub distance_ratio: f64,
    /// The real network's exponent.
    pub exponent: f64,
    /// From [`corner_power`].
    pub corner_power: f64,
}

impl Drift {
    /// The form that holds at the real width.
    pub fn form(&self) -> Saddlepoint {
        let Self { wide, narrow, distance_ratio, .. } = *self;
        let smooth_step = self.step() - self.corner_step();
        // Richardson extrapolation of the term c₁/n.
        let settling = distance_ratio * smooth_step;
        let noise = ((1.0 + distance_ratio) * wide.constant_error).hypot(distance_ratio * narrow.constant_error);
        // The step may not die away as 1/n at all, and one within the noise cannot be ruled out.
        let step_noise = wide.constant_error.hypot(narrow.constant_error);
        let lasting = smooth_step.hypot(step_noise) * self.doublings_from(wide.exponent);
        let CornerRise { least, most } = self.corner_rise();
        let unmodelled = settling.hypot(lasting).hypot(most - least) / ERRORS_PER_TERM;
        Saddlepoint {
            constant: wide.constant + settling + least.midpoint(most),
            constant_error: noise.hypot(unmodelled),
            ..wide
        }
    }

    pub fn doubt(&self) -> Option<String> {
        let CornerRise { least, most } = self.corner_rise();
        ((most - least) / ERRORS_PER_TERM > MOST_CORNER_ERROR).then(|| {
            "several eigenvalues meet the threshold, and the networks that could be drawn are too narrow to show how \
             much that lowers the probability; raise the effort, or ask at a smaller width"
                .into()
        })
    }

    /// The rise in c from the narrower stand-in to the wider.
    fn step(&self) -> f64 {
        self.wide.constant - self.narrow.constant
    }

    /// The part of that which a corner explains.
    fn corner_step(&self) -> f64 {
        self.step().clamp(0.0, self.corner_power * LN_2)
    }

    fn corner_rise(&self) -> CornerRise {
        let doublings = self.doublings_from(self.wide.exponent.max(LEAST_CORNER_EXPONENT));
        CornerRise { least: self.corner_step() * doublings, most: self.corner_power * LN_2 * doublings }
    }

    /// How often the width doubles between a network with this exponent and the real one.
    fn doublings_from(&self, exponent: f64) -> f64 {
        (self.exponent / exponent).log2().max(0.0)
    }
}
