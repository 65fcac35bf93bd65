//! The Legendre transform sup_t t·x − Λ(t) of a cumulant generating function.
//!
//! The objective is concave, with the gradient x − ∇Λ(t). Each step goes along H⁻¹·gradient, where H is the Hessian of
//! Λ or an older one that L-BFGS has corrected, and a line search keeps it inside the domain of Λ.

use std::fmt;

use bnn_numerics::lbfgs::{InverseHessian, Secant};
use bnn_numerics::linalg::{Cholesky, add_scaled, dot};
use faer::{Mat, MatRef};

use crate::matrix::{columns_of, ridged_cholesky};

/// Λ(t) = ln E exp(t·X) for a random vector X.
pub trait Cumulant {
    /// Λ and its gradient, which is the mean of X under the tilt. `None` where Λ is infinite or cannot be trusted.
    fn evaluate(&self, tilt: &[f64]) -> Option<(f64, Vec<f64>)>;

    /// The Hessian of Λ, which is the covariance of X under the tilt, or a positive semidefinite approximation.
    /// Only its lower triangle is read. If it is smaller than the tilt, it is repeated along the diagonal.
    fn hessian(&self, tilt: &[f64]) -> Mat<f64>;

    /// How many steps to take before asking for a new Hessian. L-BFGS corrects the old one meanwhile, which helps when
    /// the Hessian is expensive or only approximate.
    fn steps_per_hessian(&self) -> usize {
        1
    }

    /// Whether `evaluate` gives `None` at the edge of what a sample can tell, not of a true domain.
    /// The optimiser then stops there, for the caller to draw a better sample.
    fn is_sampled(&self) -> bool {
        false
    }
}

/// Why a solver stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// No solver was needed.
    NotNeeded,
    /// Another step would gain less than the tolerance.
    Converged,
    /// The optimum lies beyond what the samples can tell.
    OutOfSamples,
    /// No step improved the value, though the gradient had not vanished.
    Stalled,
    /// The value grew without bound.
    Diverged,
    /// The allowed number of steps ran out.
    StepLimit,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotNeeded => "no solver needed",
            Self::Converged => "converged",
            Self::OutOfSamples => "out of samples",
            Self::Stalled => "stalled",
            Self::Diverged => "diverged",
            Self::StepLimit => "step limit",
        })
    }
}

/// sup_t t·x − Λ(t), as far as it was found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Transform {
    /// The best value found. Unless the solver converged, it is only a lower bound.
    pub value: f64,
    /// Where it was found.
    pub tilt: Vec<f64>,
    /// What one more Newton step was predicted to add.
    pub shortfall: f64,
    /// Why the solver stopped.
    pub stop: Stop,
}

const MOST_STEPS: usize = 600;
/// A value above this has diverged.
const MOST_VALUE: f64 = 1e60;
/// A solver that can find no better point has converged if its shortfall is below this share of 1 + value.
const NEGLIGIBLE_SHORTFALL: f64 = 1e-10;
/// A sampled cumulant has run out of samples once this many steps in a row meet its edge.
const MOST_STEPS_AT_EDGE: usize = 3;

const FIRST_RIDGE: f64 = 1e-13;
/// The secants that L-BFGS keeps. One whose curvature is below this share of its step's slope is rounding.
const MEMORY: usize = 25;
const LEAST_CURVATURE: f64 = 1e-8;

/// The share of the predicted rise that a step must deliver (Armijo's rule).
const SUFFICIENT_RISE: f64 = 1e-4;
/// A step that fails is multiplied by this, down to the second number.
const BACKTRACK: f64 = 0.4;
const SHORTEST: f64 = 1e-18;
/// A whole step that keeps this share of its slope is multiplied by the second number, up to the third.
const STILL_STEEP: f64 = 0.8;
const EXTENSION: f64 = 3.0;
const LONGEST: f64 = 1e6;
/// A rise below this share of the value is rounding.
const ROUNDING: f64 = 1e-16;

/// A tilt, with the objective and its gradient there.
struct Point {
    tilt: Vec<f64>,
    value: f64,
    gradient: Vec<f64>,
}

/// H⁻¹: a factored Hessian, corrected by the steps taken since it was made.
struct Curvature {
    /// `None` stands for the identity.
    factor: Option<Cholesky>,
    corrections: InverseHessian,
    /// Those steps.
    age: usize,
}

impl Curvature {
    fn at(cumulant: &dyn Cumulant, tilt: &[f64]) -> Self {
        let factor = if tilt.is_empty() { None } else { ridged_cholesky(cumulant.hessian(tilt).as_ref(), FIRST_RIDGE) };
        Self { factor, corrections: InverseHessian::new(MEMORY), age: 0 }
    }

    /// H⁻¹·`gradient`.
    fn direction(&self, gradient: &[f64]) -> Vec<f64> {
        self.corrections.apply(gradient, |vector| self.solve_uncorrected(vector))
    }

    /// A Hessian that is smaller than the vector is repeated along the diagonal.
    fn solve_uncorrected(&self, vector: &[f64]) -> Vec<f64> {
        let Some(factor) = &self.factor else { return vector.to_vec() };
        let size = factor.lower().nrows();
        columns_of(factor.solve(MatRef::from_column_major_slice(vector, size, vector.len() / size)).as_ref())
    }

    fn record_step(&mut self, from: &Point, to: &Point) {
        let step = moved(&to.tilt, -1.0, &from.tilt);
        let slope = dot(&step, &from.gradient);
        let secant = Secant::new(step, moved(&from.gradient, -1.0, &to.gradient));
        if secant.curvature() > LEAST_CURVATURE * slope.abs() {
            self.corrections.update(secant);
        }
        self.age += 1;
    }
}

/// `from` + `length`·`direction`.
fn moved(from: &[f64], length: f64, direction: &[f64]) -> Vec<f64> {
    let mut sum = from.to_vec();
    add_scaled(&mut sum, length, direction);
    sum
}

/// What a line search found.
struct LineSearch {
    better: Option<Point>,
    /// Whether a trial fell outside the domain.
    met_edge: bool,
}

/// t·x − Λ(t).
struct Objective<'a> {
    cumulant: &'a dyn Cumulant,
    /// x.
    target: &'a [f64],
}

impl Objective<'_> {
    fn at(&self, tilt: Vec<f64>) -> Option<Point> {
        let (log_mgf, mean) = self.cumulant.evaluate(&tilt)?;
        let gradient: Vec<f64> = self.target.iter().zip(mean).map(|(target, mean)| target - mean).collect();
        let value = dot(&tilt, self.target) - log_mgf;
        let is_finite = value.is_finite() && gradient.iter().all(|slope| slope.is_finite());
        is_finite.then_some(Point { tilt, value, gradient })
    }

    fn line_search(&self, from: &Point, direction: &[f64]) -> LineSearch {
        let slope = dot(&from.gradient, direction);
        let mut length = 1.0;
        let mut met_edge = false;
        while length > SHORTEST {
            match self.at(moved(&from.tilt, length, direction)) {
                Some(point) if point.value - from.value >= SUFFICIENT_RISE * length * slope => {
                    let better = if length == 1.0 { self.extend(from, direction, point) } else { point };
                    return LineSearch { better: Some(better), met_edge };
                }
                Some(_) if length * slope < ROUNDING * from.value.abs() => break,
                Some(_) => {}
                None => met_edge = true,
            }
            length *= BACKTRACK;
        }
        LineSearch { better: None, met_edge }
    }

    /// Goes beyond the whole step to `point` while the climb stays steep, as it does if H overstates the curvature.
    fn extend(&self, from: &Point, direction: &[f64], mut point: Point) -> Point {
        let first_slope = dot(&from.gradient, direction);
        let mut length = 1.0;
        while length < LONGEST && dot(&point.gradient, direction) > STILL_STEEP * first_slope {
            length *= EXTENSION;
            match self.at(moved(&from.tilt, length, direction)) {
                Some(further) if further.value > point.value => point = further,
                Some(_) | None => break,
            }
        }
        point
    }
}

/// sup_t t·`target` − Λ(t), climbing from `start` until a step would gain less than `tolerance`·(1 + value).
/// `None` if Λ is not finite at the start; it always is at 0.
///
/// ```
/// use ldp_rate::{Cumulant, legendre};
///
/// /// A Poisson variable of mean 1.
/// struct Poisson;
/// impl Cumulant for Poisson {
///     fn evaluate(&self, t: &[f64]) -> Option<(f64, Vec<f64>)> {
///         Some((t[0].exp() - 1.0, vec![t[0].exp()]))
///     }
///     fn hessian(&self, t: &[f64]) -> faer::Mat<f64> {
///         faer::mat![[t[0].exp()]]
///     }
/// }
/// let rate = legendre(&Poisson, &[3.0], &[0.0], 1e-14).unwrap();
/// assert!((rate.value - (3.0 * 3.0_f64.ln() - 2.0)).abs() < 1e-12);
/// ```
pub fn legendre(cumulant: &dyn Cumulant, target: &[f64], start: &[f64], tolerance: f64) -> Option<Transform> {
    let objective = Objective { cumulant, target };
    let mut point = objective.at(start.to_vec())?;
    let mut kept_curvature: Option<Curvature> = None;
    let mut shortfall = f64::INFINITY;
    let mut steps_at_edge = 0;
    let mut steps = 0..MOST_STEPS;
    let stop = loop {
        if steps.next().is_none() {
            break Stop::StepLimit;
        }
        let still_fresh = kept_curvature.take().filter(|curvature| curvature.age < cumulant.steps_per_hessian());
        let mut curvature = still_fresh.unwrap_or_else(|| Curvature::at(cumulant, &point.tilt));
        let direction = curvature.direction(&point.gradient);
        shortfall = 0.5 * dot(&point.gradient, &direction);
        let scale = 1.0 + point.value.abs();
        if shortfall <= tolerance * scale {
            break Stop::Converged;
        }

        let LineSearch { better, met_edge } = objective.line_search(&point, &direction);
        let Some(better) = better else {
            if curvature.age > 0 && !cumulant.is_sampled() {
                // A new Hessian may give a better direction.
                continue;
            }
            if shortfall <= NEGLIGIBLE_SHORTFALL * scale {
                break Stop::Converged;
            }
            break if met_edge && cumulant.is_sampled() { Stop::OutOfSamples } else { Stop::Stalled };
        };
        curvature.record_step(&point, &better);
        kept_curvature = Some(curvature);
        point = better;

        steps_at_edge = if met_edge { steps_at_edge + 1 } else { 0 };
        if point.value > MOST_VALUE {
            break Stop::Diverged;
        }
        if steps_at_edge >= MOST_STEPS_AT_EDGE && cumulant.is_sampled() {
            break Stop::OutOfSamples;
        }
    };
    Some(Transform { value: point.value, tilt: point.tilt, shortfall, stop })
}
