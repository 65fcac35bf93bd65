//! The optimiser and the scalar cumulants.

use cnn_arch::Silent;
use faer::{Mat, mat};
use ldp_rate::{Cumulant, RateOptions, ScalarCumulant, Stop, legendre, trace_curves};

use crate::support::{chi_square_rate, dense, inputs, relu_rate, sampling};

/// The share of each of three faces of a fair four-sided die.
struct Die;

impl Cumulant for Die {
    fn evaluate(&self, tilt: &[f64]) -> Option<(f64, Vec<f64>)> {
        let total = 1.0 + tilt.iter().map(|t| t.exp()).sum::<f64>();
        Some(((total / 4.0).ln(), tilt.iter().map(|t| t.exp() / total).collect()))
    }

    fn hessian(&self, tilt: &[f64]) -> Mat<f64> {
        let p = self.evaluate(tilt).unwrap().1;
        Mat::from_fn(3, 3, |i, j| p[i] * (f64::from(i == j) - p[j]))
    }
}

#[test]
fn the_transform_of_a_die_is_a_relative_entropy() {
    let found = legendre(&Die, &[0.9, 0.001, 0.05], &[0.0; 3], 1e-15).unwrap();
    let entropy: f64 = [0.9, 0.001, 0.05, 0.049].iter().map(|p: &f64| p * (4.0 * p).ln()).sum();
    assert_eq!(found.stop, Stop::Converged);
    assert!((found.value - entropy).abs() < 1e-12);
    assert_ne!(legendre(&Die, &[0.9, 0.2, 0.05], &[0.0; 3], 1e-15).unwrap().stop, Stop::Converged);
}

#[test]
fn a_linear_block_has_a_log_determinant_cumulant() {
    let (kernel, weights) = (mat![[2.0, 0.5], [0.5, 1.0]], mat![[1.0, -0.3], [-0.3, 0.2]]);
    let arch = dense(2, &[4], "identity");
    let cumulant =
        ScalarCumulant::new(arch.last_stage().block(), kernel.as_ref(), weights.as_ref(), RateOptions::default());
    let m = Mat::<f64>::identity(2, 2) - &weights * &kernel * (2.0 * 2.0 * 0.1);
    let truth = -0.5 * (m[(0, 0)] * m[(1, 1)] - m[(0, 1)] * m[(1, 0)]).ln();
    let cumulant = cumulant.unwrap();
    assert!((cumulant.evaluate(&[0.1]).unwrap().0 - truth).abs() < 1e-13);
    assert!(cumulant.evaluate(&[0.2]).is_none());
}

#[test]
fn trace_curves_match_closed_forms_exactly_and_by_sampling() {
    for (activation, truth) in [("identity", chi_square_rate as fn(f64) -> f64), ("relu", relu_rate)] {
        let (arch, ratios) = (dense(3, &[8, 16], activation), [0.02, 0.5, 0.97, 1.1, 3.0, 20.0]);
        for options in [RateOptions::default(), sampling(0)] {
            let curves = trace_curves(&arch, &inputs(&arch, 1), &ratios, options, &Silent).unwrap();
            for (curve, alpha) in curves.iter().zip([1.0, 2.0]) {
                assert_eq!(curve.len(), ratios.len(), "{activation}: {curve:?}");
                for point in curve {
                    let truth = alpha * truth(point.ratio);
                    assert!((point.rate - truth).abs() <= 4.5 * point.std_error + 1e-10, "{point:?} against {truth}");
                    assert!(point.std_error < 0.03 * truth && (point.std_error > 0.0) == options.force_sampling);
                }
            }
        }
    }
}
