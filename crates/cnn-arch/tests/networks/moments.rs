//! Closed forms against quadrature, which knows only the function's values.

use std::f64::consts::TAU;

use cnn_arch::{Activation, Builtin, gaussian_derivative_product, gaussian_mean, gaussian_product};

#[derive(Debug)]
struct ValuesOnly(Builtin);

impl Activation for ValuesOnly {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply(&self, x: f64) -> f64 {
        self.0.apply(x)
    }
}

#[test]
fn every_closed_form_agrees_with_quadrature() {
    for &builtin in Builtin::ALL {
        for (var_u, var_v) in [(1.0_f64, 1.0), (1e-4, 0.3), (2.5, 0.7), (60.0, 9.0), (0.0, 2.0), (2.0, 0.0)] {
            let size = |variance| gaussian_product(&builtin, variance, variance, variance).sqrt();
            for rho in [-1.0, -0.6, 0.0, 0.3, 0.999, 1.0] {
                let cov = rho * (var_u * var_v).sqrt();
                let closed = gaussian_product(&builtin, var_u, var_v, cov);
                let integrated = gaussian_product(&ValuesOnly(builtin), var_u, var_v, cov);
                assert!(
                    (closed - integrated).abs() <= 1e-10 * size(var_u) * size(var_v) + 1e-15,
                    "{builtin:?} at {var_u}, {var_v}, {rho}: {closed} against {integrated}"
                );
            }
            let (closed, integrated) = (gaussian_mean(&builtin, var_u), gaussian_mean(&ValuesOnly(builtin), var_u));
            assert!((closed - integrated).abs() <= 1e-10 * size(var_u), "{builtin:?} at {var_u}");
        }
    }
}

/// σ′ as a function of its own.
#[derive(Debug)]
struct Derivative(Builtin);

impl Activation for Derivative {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply(&self, x: f64) -> f64 {
        self.0.derivative(x)
    }
}

#[test]
fn every_derivatives_closed_form_agrees_with_quadrature() {
    for &builtin in Builtin::ALL.iter().filter(|builtin| builtin.is_continuous()) {
        for (var_u, var_v) in [(1.0_f64, 1.0), (1e-4, 0.3), (2.5, 0.7), (60.0, 9.0)] {
            let size = |variance| gaussian_derivative_product(&builtin, variance, variance, variance).sqrt();
            for rho in [-1.0, -0.6, 0.0, 0.3, 0.999, 1.0] {
                let cov = rho * (var_u * var_v).sqrt();
                let closed = gaussian_derivative_product(&builtin, var_u, var_v, cov);
                let integrated = gaussian_product(&Derivative(builtin), var_u, var_v, cov);
                assert!(
                    (closed - integrated).abs() <= 1e-10 * size(var_u) * size(var_v),
                    "{builtin:?} at {var_u}, {var_v}, {rho}: {closed} against {integrated}"
                );
            }
        }
    }
}

#[test]
fn values_alone_give_the_derivatives_moment() {
    for builtin in [Builtin::Tanh, Builtin::Gelu, Builtin::Relu] {
        let closed = gaussian_derivative_product(&builtin, 2.5, 0.7, 0.9);
        let integrated = gaussian_derivative_product(&ValuesOnly(builtin), 2.5, 0.7, 0.9);
        assert!((closed - integrated).abs() < 1e-8, "{builtin:?}: {closed} against {integrated}");
    }
}

#[test]
fn means_have_their_textbook_values() {
    assert!((gaussian_mean(&Builtin::Relu, 4.0) - 2.0 / TAU.sqrt()).abs() < 1e-11);
    assert!((gaussian_mean(&Builtin::Cos, 3.0) - (-1.5_f64).exp()).abs() < 1e-14);
    assert!((gaussian_mean(&Builtin::Sigmoid, 7.0) - 0.5).abs() < 1e-14);
}

#[test]
fn derivatives_and_ranges_fit_the_values() {
    for &builtin in Builtin::ALL {
        let (low, high) = builtin.range();
        for x in (-400..400).map(|step| f64::from(step) / 50.0 + 0.01) {
            assert!((low..=high).contains(&builtin.apply(x)), "{builtin:?} at {x}");
            assert!((builtin.derivative(x) - ValuesOnly(builtin).derivative(x)).abs() < 1e-8, "{builtin:?} at {x}");
        }
    }
}
