//! Kernels that fade with depth: each ReLU layer of unit weight variance halves the variance.

use cnn_arch::{Architecture, Inputs, Silent};
use gp_kernel::{Kernel, KernelError, KernelOptions, Precision, SimulationOptions, simulate};

const DENSE: &str = "{ type = 'dense', channels = 1 }";

fn halving(depth: usize, ending: &str) -> Architecture {
    let hidden = format!("{DENSE}, {{ type = 'relu' }}, ").repeat(depth);
    Architecture::from_toml(&format!("input = {{ channels = 1, shape = [] }}\nlayers = [{hidden}{ending}]")).unwrap()
}

/// The variance of the first input, by both paths, and both as a matrix and as a diagonal.
fn variances(arch: &Architecture, values: &[f64], precision: Precision) -> Vec<Result<f64, KernelError>> {
    let inputs = Inputs::new(arch.input(), values.to_vec()).unwrap();
    let by_path = |plain: bool| {
        let mut options = KernelOptions::default();
        options.precision = precision;
        options.plain = plain;
        let kernel = Kernel::new(arch, options).unwrap();
        [
            kernel.matrix(&inputs, &Silent).map(|matrix| matrix.values[(0, 0)]),
            kernel.diagonal(&inputs, &Silent).map(|diagonal| diagonal[0]),
        ]
    };
    [false, true].into_iter().flat_map(by_path).collect()
}

#[track_caller]
fn assert_refused(arch: &Architecture, values: &[f64], precision: Precision) {
    for found in variances(arch, values, precision) {
        assert!(matches!(found, Err(KernelError::OutOfRange(_))), "{found:?} in {precision}");
    }
}

#[track_caller]
fn assert_variance(arch: &Architecture, values: &[f64], precision: Precision, expected: f64) {
    for found in variances(arch, values, precision) {
        let found = found.unwrap();
        assert!((found - expected).abs() <= 1e-4 * expected, "{found}, not {expected}, in {precision}");
    }
}

#[test]
fn a_fading_kernel_is_right_until_it_is_refused() {
    for (precision, within, beyond) in [(Precision::F32, 100, 160), (Precision::F64, 900, 1100)] {
        assert_variance(&halving(within, DENSE), &[1.0, 0.5], precision, 0.5_f64.powi(within as i32));
        assert_refused(&halving(beyond, DENSE), &[1.0, 0.5], precision);
        assert_refused(&halving(2040, DENSE), &[0.0, 1.0], precision);
    }
}

#[test]
fn an_underflow_is_refused_if_a_later_layer_would_undo_it() {
    let sign = format!("{DENSE}, {{ type = 'sign' }}, {{ type = 'dense', channels = 1, bias_var = 1.0 }}");
    assert_refused(&halving(160, &sign), &[1.0], Precision::F32);
    assert_refused(&halving(0, &sign), &[1e-25, 1.0], Precision::F32);
    assert_variance(&halving(160, &sign), &[1.0], Precision::F64, 2.0);
    let amplified = format!("{DENSE}, {{ type = 'dense', channels = 1, weight_var = 1e30 }}");
    assert_refused(&halving(160, &amplified), &[1.0], Precision::F32);
}

#[test]
fn zero_padding_fades_a_kernel_too() {
    let layers = "{ type = 'conv', channels = 1, kernel = 3 }, ".repeat(60);
    let arch = Architecture::from_toml(&format!("input = {{ channels = 1, shape = [1, 1] }}\nlayers = [{layers}]"));
    assert_refused(arch.as_ref().unwrap(), &[1.0], Precision::F32);
    assert_variance(&arch.unwrap(), &[1.0], Precision::F64, 9_f64.powi(-60));
}

#[test]
fn blank_inputs_and_underflows_that_a_bias_hides_are_accepted() {
    for (precision, depth) in [(Precision::F32, 160), (Precision::F64, 1100)] {
        assert_variance(&halving(depth, DENSE), &[0.0, 0.0], precision, 0.0);
        assert_variance(&halving(depth, "{ type = 'dense', channels = 1, bias_var = 0.3 }"), &[1.0], precision, 0.3);
    }
}

/// The kernel of a linear network scales with the square of its input, draw by draw.
#[test]
fn a_faint_simulation_keeps_its_errors_until_it_is_refused() {
    let arch = halving(0, &format!("{DENSE}, {DENSE}"));
    let run =
        |x: f64| simulate(&arch, &Inputs::new(arch.input(), vec![x]).unwrap(), SimulationOptions::new(100, 0), &Silent);
    let error = |x: f64| run(x).unwrap().variance_std_error[(0, 0)];
    assert!((error(1e-50) / error(1.0) / 1e-200 - 1.0).abs() < 1e-9);
    assert_eq!(error(0.0), 0.0);
    for x in [1e-100, 1e-200] {
        assert!(matches!(run(x), Err(KernelError::OutOfRange(_))), "{x}");
    }
}
