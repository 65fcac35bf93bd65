//! Goals whose tilt has low rank, T = ±½·E a aᵀEᵀ, so that the solver works on a and not on T.
//!
//! The data term ½ Σ yᵀ(K + V)⁻¹y is max over a of aᵀy − ½ aᵀ(K + V)a, which is linear in K. With V = 0 it is the rate
//! of an output given K. And K ⪯ t·I holds exactly when aᵀKa ≤ t·aᵀa for every a.

use bnn_numerics::linalg::{self, add_scaled, dot};
use faer::{Mat, MatRef};

use super::{Goal, tolerance, warm_start};
use crate::law::{Law, Tilted};
use crate::layer::{Attempt, Layer};
use crate::matrix::{columns_of, shifted, with_ridge};
use crate::{Cumulant, legendre};

/// An eigenvalue above this share of a cap may come to meet it.
const NEAR_CAP: f64 = 0.5;
/// The first guess takes each of those to be at least this many times the cap, and is this share of the a that would
/// bring it to the cap in a linear layer, √(1/cap − 1/eigenvalue).
const LEAST_OVER_CAP: f64 = 1.02;
const GUESS_SHARE: f64 = 0.5;
/// This share of the first guess is added to every start, since a column that has faded to 0 could never come back.
const REVIVAL: f64 = 0.01;
/// The curvature that sizes the first step under a cap, as a share of the cap.
const CAP_CURVATURE: f64 = 0.2;
const STEPS_PER_HESSIAN: usize = 60;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Data,
    Cap,
}

impl Kind {
    /// That of T.
    fn sign(self) -> f64 {
        match self {
            Self::Data => 1.0,
            Self::Cap => -1.0,
        }
    }
}

pub(crate) struct Factored {
    /// E.
    embedding: Mat<f64>,
    kind: Kind,
    /// V, or t.
    ridge: f64,
    bias: f64,
    /// y/√α column by column, or zeros for a cap.
    target: Vec<f64>,
    first_guess: Vec<f64>,
    /// a, column by column.
    factor: Vec<f64>,
}

impl Factored {
    /// The penalty ½ Σ yᵀ(EᵀK E + V)⁻¹y over the columns of y, in a layer with this α.
    pub fn data(layer: &Layer, alpha: f64, embedding: Mat<f64>, y: MatRef<f64>, noise_var: f64) -> Self {
        let target = columns_of((y * alpha.sqrt().recip()).as_ref());
        Self {
            embedding,
            kind: Kind::Data,
            ridge: noise_var,
            bias: layer.readout.bias(),
            first_guess: vec![0.0; target.len()],
            factor: vec![0.0; target.len()],
            target,
        }
    }

    /// No eigenvalue above `cap`.
    pub fn capped(layer: &Layer, cap: f64) -> Option<Self> {
        let (values, vectors) = linalg::symmetric_eigen(layer.limit_kernel().as_ref())?;
        let rows = values.len();
        // a = 0 is a stationary point, so start with a little weight on every direction that may need some.
        let columns = (values.iter().filter(|&&value| value > NEAR_CAP * cap).count() + 1).min(rows);
        let mut guess = Vec::new();
        for column in (rows - columns..rows).rev() {
            let length = (1.0 / cap - 1.0 / values[column].max(LEAST_OVER_CAP * cap)).sqrt();
            guess.extend(vectors.col(column).iter().map(|entry| entry * length * GUESS_SHARE));
        }
        Some(Self {
            embedding: Mat::identity(rows, rows),
            kind: Kind::Cap,
            ridge: cap,
            bias: layer.readout.bias(),
            target: vec![0.0; guess.len()],
            first_guess: guess.clone(),
            factor: guess,
        })
    }

    fn shaped<'a>(&self, factor: &'a [f64]) -> MatRef<'a, f64> {
        let rows = self.embedding.ncols();
        MatRef::from_column_major_slice(factor, rows, factor.len() / rows.max(1))
    }

    fn tilt_of(&self, factor: &[f64]) -> Mat<f64> {
        linalg::gram(linalg::product(self.embedding.as_ref(), self.shaped(factor)).as_ref()) * (0.5 * self.kind.sign())
    }

    /// ±EᵀK E + V.
    fn system(&self, tilted: &Tilted) -> Mat<f64> {
        let kernel = shifted(tilted.mean.as_ref(), self.bias);
        with_ridge(linalg::congruence(self.embedding.transpose(), kernel.as_ref()) * self.kind.sign(), self.ridge)
    }

    /// Λ(T) + b·1ᵀT1 + ½·V·|a|², whose Legendre transform in a is the goal's value.
    fn cumulant(&self, factor: &[f64], tilt: &Mat<f64>, log_mgf: f64) -> f64 {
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
        Some((self.goal.cumulant(factor, &tilted.tilt, tilted.log_mgf), columns_of(gradient.as_ref())))
    }

    /// Leaves out how the kernel answers to the tilt, which L-BFGS then learns.
    fn hessian(&self, factor: &[f64]) -> Mat<f64> {
        let tilted = (self.goal.kind == Kind::Data).then(|| self.law.tilted(self.goal.tilt_of(factor))).flatten();
        tilted.map_or_else(|| Mat::full(1, 1, CAP_CURVATURE * self.goal.ridge), |tilted| self.goal.system(&tilted))
    }

    fn steps_per_hessian(&self) -> usize {
        STEPS_PER_HESSIAN
    }

    fn is_sampled(&self) -> bool {
        self.law.is_sampled()
    }
}

impl Goal for Factored {
    fn solve(&mut self, law: &mut dyn Law) -> Option<Attempt> {
        let mut start = self.factor.clone();
        if self.kind == Kind::Cap {
            add_scaled(&mut start, REVIVAL, &self.first_guess);
        }
        let fewest_effective = warm_start(law, &mut start, |factor| self.tilt_of(factor))?;
        let cumulant = FactorCumulant { goal: self, law, fewest_effective };
        let found = legendre(&cumulant, &self.target, &start, tolerance(law, 1, fewest_effective))?;
        self.factor = found.tilt;
        Some(Attempt { tilted: law.tilted(self.tilt_of(&self.factor))?, value: found.value, stop: found.stop })
    }

    fn held_out_value(&self, law: &mut dyn Law) -> Option<f64> {
        let tilt = self.tilt_of(&self.factor);
        let log_mgf = law.along(tilt.as_ref())?.moments(1.0)?.log_mgf;
        Some(dot(&self.factor, &self.target) - self.cumulant(&self.factor, &tilt, log_mgf))
    }

    fn is_penalty(&self) -> bool {
        self.kind == Kind::Data
    }

    fn parameters(&self) -> usize {
        self.factor.len().max(1)
    }

    fn restart(&mut self, _hint: Option<Mat<f64>>) {
        self.factor.clone_from(&self.first_guess);
    }
}
