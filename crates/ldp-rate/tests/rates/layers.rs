//! The rate of one block, against the Wishart law, a binomial mixture of χ² and quadrature.

use cnn_arch::Silent;
use faer::{Mat, mat};
use ldp_rate::{Method, Rate, RateError, RateOptions, layer_rate};

use crate::support::{dense, least, quick, relu_rate};

/// The weight variance of the blocks that [`dense`] makes.
const WEIGHT_VAR: f64 = 2.0;

fn rate(activation: &str, before: &Mat<f64>, after: &Mat<f64>) -> Result<Rate, RateError> {
    let arch = dense(1, &[8], activation);
    let options = if activation == "tanh" { quick(0) } else { RateOptions::default() };
    layer_rate(arch.last_stage().block(), before.as_ref(), after.as_ref(), options, &Silent)
}

fn assert_exact(found: &Rate, truth: f64) {
    assert!(found.method == Method::ClosedForm && found.doubts.is_empty(), "{found:?}");
    assert!((found.value / truth - 1.0).abs() < 1e-9, "{} against {truth}", found.value);
}

fn determinant(matrix: &Mat<f64>) -> f64 {
    matrix[(0, 0)] * matrix[(1, 1)] - matrix[(0, 1)] * matrix[(1, 0)]
}

#[test]
fn a_linear_block_has_the_wishart_rate() {
    let before = mat![[2.0, 0.6], [0.6, 1.0]];
    let after = mat![[3.0, -0.5], [-0.5, 5.0]];
    // ½·(tr M − 2 − ln det M), for M = limit⁻¹·after.
    let limit = &before * WEIGHT_VAR;
    let adjugate = mat![[limit[(1, 1)], -limit[(0, 1)]], [-limit[(1, 0)], limit[(0, 0)]]];
    let ratio = adjugate * &after / determinant(&limit);
    let truth = 0.5 * (ratio[(0, 0)] + ratio[(1, 1)] - 2.0 - determinant(&ratio).ln());
    assert_exact(&rate("identity", &before, &after).unwrap(), truth);
}

#[test]
fn a_relu_block_on_one_input_chooses_its_share_of_active_channels() {
    let variance = 1.5;
    let limit = 0.5 * WEIGHT_VAR * variance;
    for ratio in [0.2, 3.0] {
        assert_exact(&rate("relu", &mat![[variance]], &mat![[ratio * limit]]).unwrap(), relu_rate(ratio));
    }
}

/// ln E exp(tilt·w·tanh²z) for a standard normal z, by the trapezoid rule.
fn tanh_cumulant(tilt: f64) -> f64 {
    let step = 0.02;
    let nodes = (-500..=500).map(|node| step * f64::from(node));
    let sum: f64 = nodes.map(|z| (tilt * WEIGHT_VAR * z.tanh().powi(2) - 0.5 * z * z).exp()).sum();
    (sum * step / std::f64::consts::TAU.sqrt()).ln()
}

#[test]
fn a_tanh_block_agrees_with_quadrature() {
    for target in [0.4, 1.3] {
        let truth = -least(|tilt| tanh_cumulant(tilt) - tilt * target, (-20.0, 20.0));
        let found = rate("tanh", &mat![[1.0]], &mat![[target]]).unwrap();
        assert!(found.method == Method::Sampled && found.std_error < 0.05 * truth, "{found:?}");
        assert!((found.value - truth).abs() < 4.0 * found.std_error, "{found:?} against {truth}");
    }
}

#[test]
fn the_limit_has_rate_zero_and_a_kernel_out_of_range_is_unreachable() {
    assert_eq!(rate("identity", &mat![[1.5]], &mat![[1.5 * WEIGHT_VAR]]).unwrap().value, 0.0);
    // tanh² is below 1.
    let beyond = rate("tanh", &mat![[1.0]], &mat![[1.1 * WEIGHT_VAR]]).unwrap();
    assert!(beyond.value == f64::INFINITY && beyond.unreachable.is_some(), "{beyond:?}");
}

#[test]
fn a_matrix_that_is_no_kernel_is_refused() {
    let identity = Mat::identity(2, 2);
    let refusal = |before: &Mat<f64>, after: &Mat<f64>| rate("relu", before, after).unwrap_err().to_string();
    assert!(refusal(&mat![[1.0, 2.0], [2.0, 1.0]], &identity).contains("not positive semidefinite"));
    assert!(refusal(&identity, &mat![[1.0, 0.5], [0.1, 1.0]]).contains("not symmetric"));
    assert!(refusal(&identity, &mat![[1.0]]).contains("2 x 2"));
}
