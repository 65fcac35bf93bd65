//! Goals whose tilt has low rank, T = ±½·E a aᵀEᵀ, so that the solver works on a and not on T.
//!
//! The data term ½ Σ yᵀ(K + V)⁻¹y is max over a of aᵀy − ½ aᵀ(K + V)a, which is linear in K. With V = 0 it is the cost of
//! an output. And K ⪯ t·I holds exactly when aᵀKa ≤ t·aᵀa for every a.

use cnn_arch::linalg;
use faer::{Mat, MatRef};

use super::{Goal, tolerance, warm_start};
use crate::law::{Law, Tilted};
use crate::layer::{Attempt, Layer};
use crate::legendre::dot;
use crate::readout::shifted;
use crate::{Cumulant, legendre};

pub(crate) struct Factored {
    /// E.
    embedding: Mat<f64>,
    sign: f64,
    /// V, or t.
    ridge: f64,
    bias: f64,
    target: Vec<f64>,
    first_guess: Vec<f64>,
    /// a, column by column.
    factor: Vec<f64>,
}

fn columns_of(matrix: MatRef<f64>) -> Vec<f64> {
    matrix.col_iter().flat_map(|column| column.iter().copied()).collect()
}

impl Factored {
    /// The penalty ½ Σ yᵀ(EᵀK E + V)⁻¹y over the columns of y, in a layer with this α.
    pub fn data(layer: &Layer, alpha: f64, embedding: Mat<f64>, y: MatRef<f64>, noise_var: f64) -> Self {
        let target = columns_of((y * alpha.sqrt().recip()).as_ref());
        let (bias, zeros) = (layer.readout.bias(), vec![0.0; target.len()]);
        Self { embedding, sign: 1.0, ridge: noise_var, bias, target, first_guess: zeros.clone(), factor: zeros }
    }

    /// No eigenvalue above `cap`.
    pub fn capped(layer: &Layer, cap: f64) -> Option<Self> {
        let (values, vectors) = linalg::symmetric_eigen(layer.limit_kernel().as_ref())?;
        let rows = values.len();
        // a = 0 is a stationary point, so start with a little weight on every direction that may need some.
        let wanted = (values.iter().filter(|&&value| value > 0.5 * cap).count() + 1).min(rows);
        let guess = Mat::from_fn(rows, wanted, |i, j| {
            vectors[(i, rows - 1 - j)] * (1.0 / cap - 1.0 / values[rows - 1 - j].max(1.02 * cap)).sqrt() * 0.5
        });
        let (guess, bias) = (columns_of(guess.as_ref()), layer.readout.bias());
        let (embedding, target) = (Mat::identity(rows, rows), vec![0.0; guess.len()]);
        Some(Self { embedding, sign: -1.0, ridge: cap, bias, target, first_guess: guess.clone(), factor: guess })
    }

    fn shaped<'a>(&self, factor: &'a [f64]) -> MatRef<'a, f64> {
        let rows = self.embedding.ncols();
        MatRef::from_column_major_slice(factor, rows, factor.len() / rows.max(1))
    }

    fn tilt_of(&self, factor: &[f64]) -> Mat<f64> {
        linalg::gram(linalg::product(self.embedding.as_ref(), self.shaped(factor)).as_ref()) * (0.5 * self.sign)
    }

    /// ±EᵀK E + V.
    fn system(&self, tilted: &Tilted) -> Mat<f64> {
        let kernel = shifted(tilted.mean.as_ref(), self.bias);
        let mut system = linalg::congruence(self.embedding.transpose(), kernel.as_ref()) * self.sign;
        (0..system.nrows()).for_each(|i| system[(i, i)] += self.ridge);
        system
    }

    fn penalty(&self, factor: &[f64], tilt: &Mat<f64>, log_mgf: f64) -> f64 {
        log_mgf + self.bias * tilt.sum() + 0.5 * self.ridge * dot(factor, factor)
    }
}

struct FactorCumulant<'a> {
    goal: &'a Factored,
    law: &'a dyn Law,
    fewest_effective: f64,
}

impl Cumulant for FactorCumulant<'_> {
    fn evaluate(&self, factor: &[f64]) -> Option<(f64, Vec<f64>)> {
        let tilted =
            self.law.tilted(self.goal.tilt_of(factor)).filter(|tilted| tilted.effective >= self.fewest_effective)?;
        let gradient = linalg::product(self.goal.system(&tilted).as_ref(), self.goal.shaped(factor));
        Some((self.goal.penalty(factor, &tilted.tilt, tilted.log_mgf), columns_of(gradient.as_ref())))
    }

    /// Leaves out how the kernel answers to the tilt, which L-BFGS then learns.
    fn hessian(&self, factor: &[f64]) -> Mat<f64> {
        let tilted = (self.goal.sign > 0.0).then(|| self.law.tilted(self.goal.tilt_of(factor))).flatten();
        tilted.map_or_else(|| Mat::full(1, 1, 0.2 * self.goal.ridge), |tilted| self.goal.system(&tilted))
    }

    fn steps_per_hessian(&self) -> usize {
        60
    }

    fn is_sampled(&self) -> bool {
        self.law.is_sampled()
    }
}

impl Goal for Factored {
    fn solve(&mut self, law: &mut dyn Law) -> Option<Attempt> {
        let mut start = self.factor.clone();
        if self.sign < 0.0 {
            // A column that has faded to 0 could never come back.
            start.iter_mut().zip(&self.first_guess).for_each(|(value, guess)| *value += 0.01 * guess);
        }
        let fewest_effective = warm_start(law, &mut start, |factor| self.tilt_of(factor))?;
        let cumulant = FactorCumulant { goal: self, law, fewest_effective };
        let found = legendre(&cumulant, &self.target, &start, tolerance(law, 1, fewest_effective))?;
        self.factor = found.tilt;
        Some(Attempt { tilted: law.tilted(self.tilt_of(&self.factor))?, value: found.value, stop: found.stop })
    }

    fn assess(&self, law: &mut dyn Law) -> Option<f64> {
        let tilt = self.tilt_of(&self.factor);
        let log_mgf = law.along(tilt.as_ref())?.moments(1.0)?.log_mgf;
        Some(dot(&self.factor, &self.target) - self.penalty(&self.factor, &tilt, log_mgf))
    }

    fn is_penalty(&self) -> bool {
        self.sign > 0.0
    }

    fn parameters(&self) -> usize {
        self.factor.len().max(1)
    }

    fn restart(&mut self, _hint: Option<Mat<f64>>) {
        self.factor.clone_from(&self.first_guess);
    }
}
