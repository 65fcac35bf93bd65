//! The Legendre transform of a cumulant generating function, by damped Newton steps.

use std::collections::VecDeque;
use std::fmt;

use cnn_arch::linalg::Cholesky;
use faer::{Mat, MatRef};

/// Λ(t) = ln E exp(t·X) for a random vector X.
pub trait Cumulant {
    /// Λ and its gradient, which is the mean of X under the tilt. `None` where Λ is infinite or cannot be trusted.
    fn evaluate(&self, tilt: &[f64]) -> Option<(f64, Vec<f64>)>;

    /// The Hessian of Λ, which is the covariance of X under the tilt, or a positive semidefinite approximation.
    /// Only its lower triangle is read. If it is smaller than the tilt, it is repeated along the diagonal.
    fn hessian(&self, tilt: &[f64]) -> Mat<f64>;

    /// How many steps to take before asking for a new Hessian. L-BFGS corrects the old one meanwhile, which pays when
    /// the Hessian is dear or only approximate.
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
    /// What one more Newton step promised to add.
    pub shortfall: f64,
    /// Why the solver stopped.
    pub stop: Stop,
}

const MOST_STEPS: usize = 600;
const MOST_VALUE: f64 = 1e60;
const MEMORY: usize = 25;

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add_scaled(sum: &mut [f64], scale: f64, values: &[f64]) {
    sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += scale * value);
}

/// Factors a semidefinite matrix, after adding the least ridge that lets it be factored.
pub(crate) fn ridged_cholesky(matrix: MatRef<f64>, first_ridge: f64) -> Option<Cholesky> {
    let size = matrix.nrows();
    let largest = (0..size).fold(1e-270, |largest, i| matrix[(i, i)].max(largest));
    (0..8).find_map(|attempt| {
        let mut ridged = matrix.to_owned();
        (0..size).for_each(|i| {
            ridged[(i, i)] += first_ridge * 100.0_f64.powi(attempt) * (matrix[(i, i)].abs() + 1e-15 * largest)
        });
        Cholesky::new(ridged)
    })
}

/// A tilt, with the objective t·x − Λ(t) and its gradient there.
struct Point {
    tilt: Vec<f64>,
    value: f64,
    gradient: Vec<f64>,
}

/// The inverse Hessian: a factored matrix, corrected by the steps taken since it was made.
struct Curvature {
    factor: Option<Cholesky>,
    /// Each step, and the fall in the gradient along it.
    history: VecDeque<(Vec<f64>, Vec<f64>)>,
}

impl Curvature {
    fn solve_base(&self, vector: &[f64]) -> Vec<f64> {
        let Some(factor) = &self.factor else { return vector.to_vec() };
        let size = factor.lower().nrows();
        let solved = factor.solve(MatRef::from_column_major_slice(vector, size, vector.len() / size));
        (0..solved.ncols()).flat_map(|column| solved.col_as_slice(column)).copied().collect()
    }

    fn direction(&self, gradient: &[f64]) -> Vec<f64> {
        let (mut rest, mut shares) = (gradient.to_vec(), Vec::new());
        for (step, fall) in self.history.iter().rev() {
            let share = dot(step, &rest) / dot(step, fall);
            add_scaled(&mut rest, -share, fall);
            shares.push(share);
        }
        let mut direction = self.solve_base(&rest);
        if let Some((step, fall)) = self.history.back() {
            let scale = dot(step, fall) / dot(fall, &self.solve_base(fall));
            direction.iter_mut().for_each(|value| *value *= scale);
        }
        for ((step, fall), share) in self.history.iter().zip(shares.into_iter().rev()) {
            let correction = share - dot(fall, &direction) / dot(step, fall);
            add_scaled(&mut direction, correction, step);
        }
        direction
    }

    fn learn(&mut self, from: &Point, to: &Point) {
        let (mut step, mut fall) = (to.tilt.clone(), from.gradient.clone());
        add_scaled(&mut step, -1.0, &from.tilt);
        add_scaled(&mut fall, -1.0, &to.gradient);
        if dot(&step, &fall) > 1e-8 * dot(&step, &from.gradient).abs() {
            if self.history.len() == MEMORY {
                self.history.pop_front();
            }
            self.history.push_back((step, fall));
        }
    }
}

/// The better point found along `direction`, and whether the edge of the domain was met on the way.
fn line_search(at: &impl Fn(Vec<f64>) -> Option<Point>, from: &Point, direction: &[f64]) -> (Option<Point>, bool) {
    let slope = dot(&from.gradient, direction);
    let moved = |length: f64| {
        let mut tilt = from.tilt.clone();
        add_scaled(&mut tilt, length, direction);
        at(tilt)
    };
    let (mut length, mut blocked) = (1.0, false);
    while length > 1e-18 {
        match moved(length) {
            Some(mut point) if point.value - from.value >= 1e-4 * length * slope => {
                // Still climbing as steeply as before: the Hessian overstates the curvature, so reach further.
                while (1.0..1e6).contains(&length) && dot(&point.gradient, direction) > 0.8 * slope {
                    length *= 3.0;
                    let Some(further) = moved(length).filter(|further| further.value > point.value) else { break };
                    point = further;
                }
                return (Some(point), blocked);
            }
            // Nothing above rounding is left to find.
            Some(_) if length * slope < 1e-16 * from.value.abs() => break,
            Some(_) => {}
            None => blocked = true,
        }
        length *= 0.4;
    }
    (None, blocked)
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
    let at = |tilt: Vec<f64>| {
        let (log_mgf, mean) = cumulant.evaluate(&tilt)?;
        let gradient: Vec<f64> = target.iter().zip(mean).map(|(target, mean)| target - mean).collect();
        let value = dot(&tilt, target) - log_mgf;
        (value.is_finite() && gradient.iter().all(|slope| slope.is_finite())).then_some(Point { tilt, value, gradient })
    };
    let mut point = at(start.to_vec())?;
    let mut curvature = Curvature { factor: None, history: VecDeque::new() };
    let (mut stop, mut shortfall, mut age, mut blocks) = (Stop::StepLimit, f64::INFINITY, usize::MAX, 0);
    for _ in 0..MOST_STEPS {
        if age >= cumulant.steps_per_hessian() && !target.is_empty() {
            let factor = ridged_cholesky(cumulant.hessian(&point.tilt).as_ref(), 1e-13);
            (curvature, age) = (Curvature { factor, history: VecDeque::new() }, 0);
        }
        let direction = curvature.direction(&point.gradient);
        shortfall = 0.5 * dot(&point.gradient, &direction);
        let scale = 1.0 + point.value.abs();
        if shortfall <= tolerance * scale {
            stop = Stop::Converged;
            break;
        }
        let (next, blocked) = line_search(&at, &point, &direction);
        let Some(next) = next else {
            if age > 0 && !cumulant.is_sampled() {
                age = usize::MAX;
                continue;
            }
            stop = match () {
                () if shortfall <= 1e-10 * scale => Stop::Converged,
                () if blocked && cumulant.is_sampled() => Stop::OutOfSamples,
                () => Stop::Stalled,
            };
            break;
        };
        curvature.learn(&point, &next);
        (point, age, blocks) = (next, age + 1, if blocked { blocks + 1 } else { 0 });
        if point.value > MOST_VALUE || (blocks >= 3 && cumulant.is_sampled()) {
            stop = if point.value > MOST_VALUE { Stop::Diverged } else { Stop::OutOfSamples };
            break;
        }
    }
    Some(Transform { value: point.value, tilt: point.tilt, shortfall, stop })
}
