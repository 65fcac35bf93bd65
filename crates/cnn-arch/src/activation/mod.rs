//! Functions applied to each cell of a feature map, and their Gaussian moments.

mod builtin;
mod chain;
mod dual;
mod elu;
pub(crate) mod logistic;
mod quadrature;

pub use builtin::{Builtin, Steepness};
pub(crate) use chain::Chain;
use quadrature::{DERIVATIVE_TOLERANCE, VALUE_TOLERANCE};

/// A function σ applied to each cell of a feature map. Only `name` and `apply` are required.
pub trait Activation: std::fmt::Debug + Send + Sync {
    /// A short name for tables and messages.
    fn name(&self) -> &str;

    /// σ(x).
    fn apply(&self, x: f64) -> f64;

    /// σ′(x). The default is a central difference, good to about 1e-10.
    fn derivative(&self, x: f64) -> f64 {
        let step = 1e-5 * x.abs().max(1.0);
        (self.apply(x + step) - self.apply(x - step)) / (2.0 * step)
    }

    /// E\[σ(u)σ(v)\] for centred Gaussians. `None` leaves the integral to quadrature.
    fn closed_form(&self, _var_u: f64, _var_v: f64, _cov: f64) -> Option<f64> {
        None
    }

    /// E\[σ′(u)σ′(v)\] for centred Gaussians, which the tangent kernel needs. `None` leaves the integral to quadrature.
    fn derivative_closed_form(&self, _var_u: f64, _var_v: f64, _cov: f64) -> Option<f64> {
        None
    }

    /// Whether σ has no jump. A network has no tangent kernel through one that has.
    fn is_continuous(&self) -> bool {
        true
    }

    /// The slopes below and above zero, if σ is two straight lines through the origin, as ReLU is.
    /// Such an activation gets closed forms and the tuned kernel.
    fn slopes(&self) -> Option<(f64, f64)> {
        None
    }

    /// An interval that holds every value of σ. It lets a rate be proved infinite.
    fn range(&self) -> (f64, f64) {
        let Some((below, above)) = self.slopes() else { return (f64::NEG_INFINITY, f64::INFINITY) };
        let low = if below > 0.0 || above < 0.0 { f64::NEG_INFINITY } else { 0.0 };
        let high = if below < 0.0 || above > 0.0 { f64::INFINITY } else { 0.0 };
        (low, high)
    }

    /// Which activation of the file format this is, if any.
    fn builtin(&self) -> Option<Builtin> {
        None
    }
}

/// E\[σ(u)σ(v)\] for centred Gaussians: a closed form if there is one, else adaptive quadrature to about 1e-10 of
/// √(E σ(u)² · E σ(v)²).
pub fn gaussian_product(activation: &dyn Activation, var_u: f64, var_v: f64, cov: f64) -> f64 {
    let (var_u, var_v) = (var_u.max(0.0), var_v.max(0.0));
    if let Some((below, above)) = activation.slopes() {
        return (above - below).powi(2) * dual::relu(var_u, var_v, cov) + above * below * cov;
    }
    activation
        .closed_form(var_u, var_v, cov)
        .unwrap_or_else(|| quadrature::product(&|x| activation.apply(x), var_u, var_v, cov, VALUE_TOLERANCE))
}

/// E\[σ′(u)σ′(v)\] for centred Gaussians and a continuous σ: a closed form if there is one, else adaptive quadrature to
/// about 1e-8 of √(E σ′(u)² · E σ′(v)²). By Price's theorem it is the derivative of [`gaussian_product`] in `cov`.
pub fn gaussian_derivative_product(activation: &dyn Activation, var_u: f64, var_v: f64, cov: f64) -> f64 {
    let (var_u, var_v) = (var_u.max(0.0), var_v.max(0.0));
    if let Some((below, above)) = activation.slopes() {
        return (above - below).powi(2) * dual::step(var_u, var_v, cov) + above * below;
    }
    activation
        .derivative_closed_form(var_u, var_v, cov)
        .unwrap_or_else(|| quadrature::product(&|x| activation.derivative(x), var_u, var_v, cov, DERIVATIVE_TOLERANCE))
}

/// E σ(u) for a centred Gaussian.
pub fn gaussian_mean(activation: &dyn Activation, variance: f64) -> f64 {
    let variance = variance.max(0.0);
    if activation.builtin() == Some(Builtin::Elu) {
        return elu::mean(variance);
    }
    let at_zero = activation.apply(0.0);
    // A second Gaussian of variance 0 contributes the constant factor σ(0).
    match activation.closed_form(variance, 0.0, 0.0) {
        Some(product) if at_zero != 0.0 => product / at_zero,
        _ => quadrature::mean(&|x| activation.apply(x), variance),
    }
}
