//! Limited-memory BFGS.
//!
//! Each past step s, with the change y of the gradient along it, corrects an estimate H of the inverse Hessian so that
//! H·y = s. [`InverseHessian`] applies that estimate, for a solver that has a line search of its own. [`minimise`] is a
//! whole solver.

use std::collections::VecDeque;

use crate::linalg::{add_scaled, dot};

/// The secants that [`minimise`] keeps.
const MEMORY: usize = 12;
/// The share of the promised decrease that a step must deliver (Armijo's rule).
const SUFFICIENT_DECREASE: f64 = 1e-4;
/// The lengths that the line search tries, each half of the one before.
const HALVINGS: usize = 20;
/// Progress is judged over this many steps, since a single short step says little.
const WINDOW: usize = 5;

/// One past step s, and the change y of the gradient along it.
#[derive(Clone, Debug)]
pub struct Secant {
    step: Vec<f64>,
    change: Vec<f64>,
    curvature: f64,
}

impl Secant {
    /// From s and y. When maximising, y is the fall in the gradient.
    pub fn new(step: Vec<f64>, change: Vec<f64>) -> Self {
        Self { curvature: dot(&step, &change), step, change }
    }

    /// s·y.
    pub fn curvature(&self) -> f64 {
        self.curvature
    }
}

/// An initial inverse Hessian H₀, which the caller supplies, corrected by the latest secants.
#[derive(Clone, Debug)]
pub struct InverseHessian {
    /// The newest first.
    secants: VecDeque<Secant>,
    memory: usize,
}

impl InverseHessian {
    /// With no secants yet, and room for `memory` of them.
    pub fn new(memory: usize) -> Self {
        Self { secants: VecDeque::new(), memory }
    }

    /// Adds a secant, whose curvature must be positive, and forgets the oldest if there is no room.
    pub fn update(&mut self, secant: Secant) {
        self.secants.push_front(secant);
        self.secants.truncate(self.memory);
    }

    /// Forgets all the secants.
    pub fn clear(&mut self) {
        self.secants.clear();
    }

    /// H·`vector`, by the two-loop recursion. `initial` multiplies a vector by H₀, which is then scaled by
    /// s·y / y·H₀y for the newest secant, if there is one.
    pub fn apply(&self, vector: &[f64], initial: impl Fn(&[f64]) -> Vec<f64>) -> Vec<f64> {
        let mut remainder = vector.to_vec();
        let mut alphas = Vec::with_capacity(self.secants.len());
        for secant in &self.secants {
            let alpha = dot(&secant.step, &remainder) / secant.curvature;
            add_scaled(&mut remainder, -alpha, &secant.change);
            alphas.push(alpha);
        }
        let mut product = initial(&remainder);
        if let Some(newest) = self.secants.front() {
            let scale = newest.curvature / dot(&newest.change, &initial(&newest.change));
            product.iter_mut().for_each(|entry| *entry *= scale);
        }
        for (secant, alpha) in self.secants.iter().zip(alphas).rev() {
            let beta = dot(&secant.change, &product) / secant.curvature;
            add_scaled(&mut product, alpha - beta, &secant.step);
        }
        product
    }
}

/// A function's value and gradient at one position.
#[derive(Clone, Debug)]
pub struct Point {
    /// x.
    pub position: Vec<f64>,
    /// f(x).
    pub value: f64,
    /// ∇f(x).
    pub gradient: Vec<f64>,
}

/// Descends from `start`, and gives the lowest point reached. It stops when five steps together gain less than
/// `tolerance`, when no step descends, or after `max_steps`.
///
/// # Errors
/// The first error of `evaluate`, which can so cancel the descent.
pub fn minimise<E>(
    start: Vec<f64>,
    max_steps: usize,
    tolerance: f64,
    mut evaluate: impl FnMut(Vec<f64>) -> Result<Point, E>,
) -> Result<Point, E> {
    let mut current = evaluate(start)?;
    let mut inverse_hessian = InverseHessian::new(MEMORY);
    let mut values = vec![current.value];
    for _ in 0..max_steps {
        let direction = ascent_direction(&inverse_hessian, &current.gradient);
        let Some(next) = line_search(&current, &direction, &mut evaluate)? else { break };
        let step = moved(&next.position, -1.0, &current.position);
        let change = moved(&next.gradient, -1.0, &current.gradient);
        let secant = Secant::new(step, change);
        if secant.curvature > 0.0 {
            inverse_hessian.update(secant);
        } else {
            inverse_hessian.clear();
        }
        current = next;
        values.push(current.value);
        if values.iter().rev().nth(WINDOW).is_some_and(|earlier| earlier - current.value < tolerance) {
            break;
        }
    }
    Ok(current)
}

/// H·`gradient` for H₀ = Id. Until a secant gives H its scale, the direction has length 1.
fn ascent_direction(inverse_hessian: &InverseHessian, gradient: &[f64]) -> Vec<f64> {
    if inverse_hessian.secants.is_empty() {
        let scale = dot(gradient, gradient).sqrt().recip();
        return gradient.iter().map(|slope| slope * scale).collect();
    }
    inverse_hessian.apply(gradient, <[f64]>::to_vec)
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
    let mut length = 1.0;
    for _ in 0..HALVINGS {
        let trial = evaluate(moved(&from.position, -length, direction))?;
        if trial.value <= from.value - SUFFICIENT_DECREASE * length * slope {
            return Ok(Some(trial));
        }
        length *= 0.5;
    }
    Ok(None)
}

/// `from` + `length`·`direction`.
fn moved(from: &[f64], length: f64, direction: &[f64]) -> Vec<f64> {
    let mut sum = from.to_vec();
    add_scaled(&mut sum, length, direction);
    sum
}
