//! Descent from one start to a local optimum, by the steps
//!
//! Tₖ ← (1 − s)·Tₖ + s·λ·Pₖ
//!
//! of [`super::adjoint`], with a line search in their length s. The constants here change how fast a descent ends, and
//! whatever it leaves undone is recorded in the path's gap.

use super::adjoint::Linearisation;
use super::{Path, Search};
use crate::{RateError, Stop};

const FIRST_LENGTH: f64 = 0.7;
/// The length is multiplied by these after a trial whose numbers break down, and after one whose value is higher.
const AFTER_BREAKDOWN: f64 = 0.3;
const AFTER_REJECTION: f64 = 0.4;
/// A rise of this share of the value is rounding.
const ROUNDING: f64 = 1e-15;

/// A length that is predicted by a parabola stays within these multiples of the last, and below the third.
const LEAST_LENGTH_RATIO: f64 = 0.2;
const MOST_LENGTH_RATIO: f64 = 4.0;
const LONGEST: f64 = 20.0;

/// Noisy values fit no parabola. The length then grows while each step leaves less than this share of the gap.
const SHRINKING_GAP: f64 = 0.9;
const LENGTH_GROWTH: f64 = 1.2;
const LENGTH_DECAY: f64 = 0.6;
/// Noise in the adjoints sets a floor under the gap. It has been reached when so many steps in a row neither lower the
/// value significantly nor bring the gap below this share of its least.
const MOST_IDLE_STEPS: usize = 4;
const RECORD_GAP: f64 = 0.8;

/// A descent on closed forms has failed if its gap is above this share of 1 + value.
const UNSETTLED_GAP: f64 = 1e-7;

/// When a descent ends.
struct Tolerances {
    /// As a share of the value.
    gap: f64,
    shortest: f64,
}

const EXACT: Tolerances = Tolerances { gap: 1e-12, shortest: 1e-7 };
const SAMPLED: Tolerances = Tolerances { gap: 1e-3, shortest: 0.02 };

/// The state of one descent.
struct Descent {
    path: Path,
    model: Linearisation,
    /// s, for the next trial.
    length: f64,
    least_gap: f64,
    idle_steps: usize,
}

impl Descent {
    fn has_ended(&self, tolerances: &Tolerances) -> bool {
        let has_converged = self.path.is_complete() && self.model.gap <= tolerances.gap * self.path.value.abs();
        has_converged || self.length < tolerances.shortest || self.idle_steps >= MOST_IDLE_STEPS
    }

    /// How far a trial's value may differ from the path's by sampling and rounding alone.
    fn noise(&self, trial: &Path) -> f64 {
        self.path.noise_against(trial) + ROUNDING * self.path.value.abs()
    }

    /// An incomplete path's value says nothing, so any trial replaces it.
    fn accepts(&self, trial: &Path) -> bool {
        !self.path.is_complete() || (trial.is_complete() && trial.value <= self.path.value + self.noise(trial))
    }

    /// The best length along the last direction is a good guess for the next. It is the vertex of the parabola that has
    /// the path's value and slope, and passes through the trial.
    fn adapt_by_parabola(&mut self, trial: &Path) {
        let length = self.length;
        let slope = self.model.slope;
        let quadratic_term = slope * length - (self.path.value - trial.value);
        let vertex = if quadratic_term > 0.0 { 0.5 * slope * length * length / quadratic_term } else { f64::INFINITY };
        self.length = vertex.clamp(LEAST_LENGTH_RATIO * length, MOST_LENGTH_RATIO * length).min(LONGEST);
    }

    fn adapt_by_gap(&mut self, trial: &Path, trial_gap: f64) {
        self.length = if trial_gap > SHRINKING_GAP * self.model.gap {
            LENGTH_DECAY * self.length
        } else {
            (LENGTH_GROWTH * self.length).min(1.0)
        };
        let is_lower = trial.value < self.path.value - self.noise(trial);
        let has_progressed = trial_gap < RECORD_GAP * self.least_gap || is_lower;
        self.idle_steps = if has_progressed { 0 } else { self.idle_steps + 1 };
        self.least_gap = self.least_gap.min(trial_gap);
    }

    fn into_path(self, is_exact: bool) -> Path {
        let mut path = Path { gap: self.model.gap, ..self.path };
        if is_exact && path.is_complete() && path.gap > UNSETTLED_GAP * (1.0 + path.value.abs()) {
            path.stop = if self.length < EXACT.shortest { Stop::Stalled } else { Stop::StepLimit };
        }
        path
    }
}

impl Search<'_> {
    /// Descends from `path`, which must be the last one that [`Search::forward`] gave.
    pub(super) fn descend(&mut self, path: Path, most_steps: usize) -> Result<Path, RateError> {
        if self.layers.len() == 1 {
            return Ok(path);
        }
        if path.is_complete() && self.is_linear_before_last() {
            let found = self.descend_linear(&path)?;
            return Ok(found.unwrap_or(Path { gap: path.value, stop: Stop::Stalled, ..path }));
        }
        let tolerances = if self.is_exact() { EXACT } else { SAMPLED };
        let model = self.linearise(&path);
        let mut descent = Descent { path, model, length: FIRST_LENGTH, least_gap: f64::INFINITY, idle_steps: 0 };
        for _ in 0..most_steps {
            if descent.has_ended(&tolerances) {
                break;
            }
            self.try_step(&mut descent)?;
        }
        Ok(descent.into_path(self.is_exact()))
    }

    /// Takes one step, or shortens the next.
    fn try_step(&mut self, descent: &mut Descent) -> Result<(), RateError> {
        let controls = descent.model.controls_after(&descent.path, descent.length);
        let Some(trial) = self.forward(&controls)? else {
            descent.length *= AFTER_BREAKDOWN;
            return Ok(());
        };
        if !descent.accepts(&trial) {
            descent.length *= AFTER_REJECTION;
            return Ok(());
        }
        let model = self.linearise(&trial);
        if self.is_exact() && descent.path.is_complete() {
            descent.adapt_by_parabola(&trial);
        } else {
            descent.adapt_by_gap(&trial, model.gap);
        }
        descent.path = trial;
        descent.model = model;
        Ok(())
    }
}
