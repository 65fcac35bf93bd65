//! The activations of the architecture format.

use std::f64::consts::FRAC_2_SQRT_PI;

use bnn_numerics::{normal_cdf, normal_density};
use statrs::function::logistic::logistic as sigmoid;

use super::{Activation, dual, elu, logistic};

/// An activation that an architecture file can name.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Builtin {
    /// x.
    Identity,
    /// max(x, 0).
    Relu,
    /// x above zero, and this slope times x below.
    LeakyRelu(f64),
    /// |x|.
    Abs,
    /// −1, 0 or 1.
    Sign,
    /// The error function.
    Erf,
    /// x·Φ(x).
    Gelu,
    /// sin x.
    Sin,
    /// cos x.
    Cos,
    /// tanh x.
    Tanh,
    /// 1 / (1 + e⁻ˣ).
    Sigmoid,
    /// ln(1 + eˣ).
    Softplus,
    /// x / (1 + e⁻ˣ).
    Silu,
    /// x above zero, and eˣ − 1 below.
    Elu,
}

/// What an activation does to inputs of a large variance, which decides how much it magnifies their rounding.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steepness {
    /// It grows as they do.
    Linear,
    /// It tends to a step.
    Saturating,
    /// It oscillates.
    Periodic,
    /// It is a step.
    Jump,
}

impl Builtin {
    #[doc(hidden)]
    pub fn steepness(self) -> Steepness {
        match self {
            Self::Identity | Self::Relu | Self::LeakyRelu(_) | Self::Abs => Steepness::Linear,
            Self::Gelu | Self::Softplus | Self::Silu | Self::Elu => Steepness::Linear,
            Self::Erf | Self::Tanh | Self::Sigmoid => Steepness::Saturating,
            Self::Sin | Self::Cos => Steepness::Periodic,
            Self::Sign => Steepness::Jump,
        }
    }

    /// Every one of them, with its default settings.
    pub const ALL: &[Self] = &[
        Self::Identity,
        Self::Relu,
        Self::LeakyRelu(0.01),
        Self::Abs,
        Self::Sign,
        Self::Erf,
        Self::Gelu,
        Self::Sin,
        Self::Cos,
        Self::Tanh,
        Self::Sigmoid,
        Self::Softplus,
        Self::Silu,
        Self::Elu,
    ];

    /// Whether σ never falls.
    pub(crate) fn is_monotone(self) -> bool {
        match self {
            Self::Identity | Self::Relu | Self::Sign | Self::Erf | Self::Tanh | Self::Sigmoid | Self::Softplus => true,
            Self::Elu => true,
            Self::LeakyRelu(slope) => slope >= 0.0,
            Self::Abs | Self::Gelu | Self::Sin | Self::Cos | Self::Silu => false,
        }
    }
}

/// Twice as fast as the system's, away from zero, where the subtraction loses nothing.
fn tanh(x: f64) -> f64 {
    if x.abs() < 0.05 { x.tanh() } else { 1.0 - 2.0 / ((2.0 * x).exp() + 1.0) }
}

impl Activation for Builtin {
    fn name(&self) -> &str {
        match self {
            Self::Identity => "identity",
            Self::Relu => "relu",
            Self::LeakyRelu(_) => "leaky_relu",
            Self::Abs => "abs",
            Self::Sign => "sign",
            Self::Erf => "erf",
            Self::Gelu => "gelu",
            Self::Sin => "sin",
            Self::Cos => "cos",
            Self::Tanh => "tanh",
            Self::Sigmoid => "sigmoid",
            Self::Softplus => "softplus",
            Self::Silu => "silu",
            Self::Elu => "elu",
        }
    }

    fn apply(&self, x: f64) -> f64 {
        match *self {
            Self::Identity => x,
            Self::Relu => x.max(0.0),
            Self::LeakyRelu(slope) => x.max(0.0) + slope * x.min(0.0),
            Self::Abs => x.abs(),
            Self::Sign if x == 0.0 => 0.0,
            Self::Sign => x.signum(),
            Self::Erf => libm::erf(x),
            Self::Gelu => x * normal_cdf(x),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Tanh => tanh(x),
            Self::Sigmoid => sigmoid(x),
            Self::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
            Self::Silu => x * sigmoid(x),
            Self::Elu if x > 0.0 => x,
            Self::Elu => x.exp_m1(),
        }
    }

    fn derivative(&self, x: f64) -> f64 {
        let by_side = |below| if x > 0.0 { 1.0 } else { below };
        match *self {
            Self::Identity => 1.0,
            Self::Relu => by_side(0.0),
            Self::LeakyRelu(slope) => by_side(slope),
            Self::Abs => by_side(-1.0),
            Self::Sign => 0.0,
            Self::Erf => FRAC_2_SQRT_PI * (-x * x).exp(),
            Self::Gelu => normal_cdf(x) + x * normal_density(x),
            Self::Sin => x.cos(),
            Self::Cos => -x.sin(),
            Self::Tanh => 1.0 - tanh(x).powi(2),
            Self::Sigmoid => sigmoid(x) * sigmoid(-x),
            Self::Softplus => sigmoid(x),
            Self::Silu => sigmoid(x) * (1.0 + x * sigmoid(-x)),
            Self::Elu => x.min(0.0).exp(),
        }
    }

    fn closed_form(&self, var_u: f64, var_v: f64, cov: f64) -> Option<f64> {
        Some(match self {
            Self::Identity | Self::Relu | Self::LeakyRelu(_) | Self::Abs => {
                super::gaussian_product(self, var_u, var_v, cov)
            }
            Self::Sign => dual::sign(var_u, var_v, cov),
            Self::Erf => dual::smoothed_sign(var_u + 0.5, var_v + 0.5, cov),
            Self::Gelu => dual::gelu(var_u, var_v, cov),
            Self::Sin => dual::sin(var_u, var_v, cov),
            Self::Cos => dual::cos(var_u, var_v, cov),
            Self::Tanh => logistic::tanh(var_u, var_v, cov),
            Self::Sigmoid => 0.25 * (1.0 + logistic::tanh(var_u / 4.0, var_v / 4.0, cov / 4.0)),
            Self::Softplus => logistic::softplus(var_u, var_v, cov),
            Self::Silu => logistic::silu(var_u, var_v, cov),
            Self::Elu => elu::product(var_u, var_v, cov),
        })
    }

    fn derivative_closed_form(&self, var_u: f64, var_v: f64, cov: f64) -> Option<f64> {
        Some(match self {
            Self::Identity | Self::Relu | Self::LeakyRelu(_) | Self::Abs => {
                super::gaussian_derivative_product(self, var_u, var_v, cov)
            }
            Self::Sign => return None,
            Self::Erf => dual::smoothed_sign_derivative((var_u, 0.5), (var_v, 0.5), cov),
            Self::Gelu => dual::gelu_derivative(var_u, var_v, cov),
            Self::Sin => dual::cos(var_u, var_v, cov),
            Self::Cos => dual::sin(var_u, var_v, cov),
            Self::Tanh => logistic::tanh_derivative(var_u, var_v, cov),
            Self::Sigmoid => logistic::tanh_derivative(var_u / 4.0, var_v / 4.0, cov / 4.0) / 16.0,
            Self::Softplus => super::gaussian_product(&Self::Sigmoid, var_u, var_v, cov),
            Self::Silu => logistic::silu_derivative(var_u, var_v, cov),
            Self::Elu => elu::derivative_product(var_u, var_v, cov),
        })
    }

    fn is_continuous(&self) -> bool {
        self.steepness() != Steepness::Jump
    }

    fn slopes(&self) -> Option<(f64, f64)> {
        match *self {
            Self::Identity => Some((1.0, 1.0)),
            Self::Relu => Some((0.0, 1.0)),
            Self::LeakyRelu(slope) => Some((slope, 1.0)),
            Self::Abs => Some((-1.0, 1.0)),
            Self::Sign | Self::Erf | Self::Gelu | Self::Sin | Self::Cos => None,
            Self::Tanh | Self::Sigmoid | Self::Softplus | Self::Silu | Self::Elu => None,
        }
    }

    fn range(&self) -> (f64, f64) {
        match *self {
            Self::LeakyRelu(slope) if slope <= 0.0 => (0.0, f64::INFINITY),
            Self::Identity | Self::LeakyRelu(_) => (f64::NEG_INFINITY, f64::INFINITY),
            Self::Relu | Self::Abs | Self::Softplus => (0.0, f64::INFINITY),
            Self::Sign | Self::Erf | Self::Sin | Self::Cos | Self::Tanh => (-1.0, 1.0),
            Self::Sigmoid => (0.0, 1.0),
            Self::Elu => (-1.0, f64::INFINITY),
            // The two minima, rounded down.
            Self::Gelu => (-0.17, f64::INFINITY),
            Self::Silu => (-0.2785, f64::INFINITY),
        }
    }

    fn builtin(&self) -> Option<Builtin> {
        Some(*self)
    }
}
