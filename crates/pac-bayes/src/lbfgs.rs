//! Limited-memory BFGS. Any point gives a sound certificate, so stopping early costs only tightness.

use std::collections::VecDeque;

const MEMORY: usize = 12;
/// The share of the promised decrease that a step must deliver (Armijo's rule).
const SUFFICIENT_DECREASE: f64 = 1e-4;
const HALVINGS: usize = 20;
/// Progress is judged over this many steps, since a single short step says little.
const WINDOW: usize = 5;

/// A function's value and gradient at `position`.
pub(crate) struct Point {
    pub position: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
}

/// One past step, and the change of gradient along it.
struct Secant {
    step: Vec<f64>,
    change: Vec<f64>,
    curvature: f64,
}

/// Descends from `start` until a few steps together gain less than `tolerance`, or for `max_steps`.
pub(crate) fn minimise<E>(
    start: Vec<f64>,
    max_steps: usize,
    tolerance: f64,
    mut evaluate: impl FnMut(Vec<f64>) -> Result<Point, E>,
) -> Result<Point, E> {
    let mut current = evaluate(start)?;
    let mut secants = VecDeque::new();
    let mut values = vec![current.value];
    for _ in 0..max_steps {
        let Some(next) = line_search(&current, &direction(&current.gradient, &secants), &mut evaluate)? else { break };
        let step = add_scaled(&next.position, -1.0, &current.position);
        let change = add_scaled(&next.gradient, -1.0, &current.gradient);
        let curvature = dot(&step, &change);
        if curvature > 0.0 {
            secants.push_front(Secant { step, change, curvature });
            secants.truncate(MEMORY);
        } else {
            secants.clear();
        }
        current = next;
        values.push(current.value);
        if values.iter().rev().nth(WINDOW).is_some_and(|earlier| earlier - current.value < tolerance) {
            break;
        }
    }
    Ok(current)
}

/// The two-loop recursion, over secants stored newest first.
fn direction(gradient: &[f64], secants: &VecDeque<Secant>) -> Vec<f64> {
    let mut direction = gradient.to_vec();
    let mut weights = Vec::with_capacity(secants.len());
    for secant in secants {
        let weight = dot(&secant.step, &direction) / secant.curvature;
        direction = add_scaled(&direction, -weight, &secant.change);
        weights.push(weight);
    }
    let scale = match secants.front() {
        Some(newest) => newest.curvature / dot(&newest.change, &newest.change),
        None => dot(gradient, gradient).sqrt().recip(),
    };
    direction.iter_mut().for_each(|entry| *entry *= scale);
    for (secant, weight) in secants.iter().zip(weights).rev() {
        direction = add_scaled(&direction, weight - dot(&secant.change, &direction) / secant.curvature, &secant.step);
    }
    direction
}

/// The first of the steps −`direction`, −`direction`/2, … that descends enough.
fn line_search<E>(
    from: &Point,
    direction: &[f64],
    evaluate: &mut impl FnMut(Vec<f64>) -> Result<Point, E>,
) -> Result<Option<Point>, E> {
    let slope = dot(&from.gradient, direction);
    if !(slope.is_finite() && slope > 0.0) {
        return Ok(None);
    }
    for length in std::iter::successors(Some(1.0), |length| Some(0.5 * length)).take(HALVINGS) {
        let trial = evaluate(add_scaled(&from.position, -length, direction))?;
        if trial.value <= from.value - SUFFICIENT_DECREASE * length * slope {
            return Ok(Some(trial));
        }
    }
    Ok(None)
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(a, b)| a * b).sum()
}

fn add_scaled(base: &[f64], factor: f64, other: &[f64]) -> Vec<f64> {
    base.iter().zip(other).map(|(a, b)| a + factor * b).collect()
}
