//! The tangent kernel: one path against the other, and both against the gradients of finite networks.

use std::f64::consts::PI;

use bnn_numerics::{Moments, stream};
use cnn_arch::{Activation, Architecture, Batch, Inputs, Network, Silent};
use gp_kernel::{Kernel, KernelError, KernelKind, KernelOptions, Mat, Path, Precision, SimdLevel};
use proptest::prelude::*;

use crate::paths::{at_all_variances_and_angles, two_layers};
use crate::random::{architecture, config, inputs, network, vectorised_activations};

fn tangent(arch: &Architecture, set: impl FnOnce(&mut KernelOptions)) -> Result<Kernel, KernelError> {
    let mut options = KernelOptions::default();
    options.kind = KernelKind::Ntk;
    set(&mut options);
    Kernel::new(arch, options)
}

fn plain(arch: &Architecture) -> Kernel {
    tangent(arch, |options| options.plain = true).unwrap()
}

/// Every SIMD level in both precisions.
fn tuned(arch: &Architecture) -> Vec<Kernel> {
    let at = |level, precision| {
        let kernel = tangent(arch, |options| (options.simd, options.precision) = (Some(level), precision)).unwrap();
        assert_eq!(kernel.path(), &Path::Tuned(level));
        kernel
    };
    SimdLevel::available()
        .into_iter()
        .flat_map(|level| [at(level, Precision::F64), at(level, Precision::F32)])
        .collect()
}

/// Each path may be off by the error that it states, beyond the rounding of its sums.
fn assert_paths_agree(arch: &Architecture, x: &Inputs) {
    let reference = plain(arch);
    let truth = reference.matrix(x, &Silent).unwrap().values;
    for kernel in tuned(arch) {
        let error = (kernel.matrix(x, &Silent).unwrap().values - &truth).norm_max();
        let arithmetic = if kernel.single_precision_error(x) > 0.0 { 1e-5 } else { 1e-12 };
        let allowed = (arithmetic + kernel.entry_error(x) + reference.entry_error(x)) * truth.norm_max();
        assert!(error <= allowed, "{kernel:?} is off by {error:e}, and may be by {allowed:e}");
    }
}

proptest! {
    #![proptest_config(config(120))]

    #[test]
    fn tuned_matches_plain_on_random_networks(text in architecture(3, |name| name != "sign")) {
        let arch = Architecture::from_toml(&text).unwrap();
        assert_paths_agree(&arch, &inputs(&arch, 2, 1.0));
    }
}

#[test]
fn every_activation_agrees_at_all_variances_and_angles() {
    for activation in vectorised_activations().filter(|activation| activation.is_continuous()) {
        at_all_variances_and_angles(activation, assert_paths_agree);
    }
}

/// On the unit circle, K₁ = cos θ / 2 and Θ = (sin θ + 2(π − θ) cos θ) / 4π.
#[test]
fn one_relu_layer_has_its_closed_form() {
    let arch = two_layers("relu");
    let angles = [0.0, 0.0, 0.1, 1.0, 2.0, 3.0];
    let x =
        Inputs::new(arch.input(), angles.iter().flat_map(|angle: &f64| [angle.cos(), angle.sin()]).collect()).unwrap();
    let truth = Mat::from_fn(6, 6, |i, j| {
        let angle = (angles[i] - angles[j]).abs();
        (angle.sin() + 2.0 * (PI - angle) * angle.cos()) / (4.0 * PI)
    });
    for kernel in tuned(&arch).into_iter().chain([plain(&arch)]) {
        let tolerance = if kernel.single_precision_error(&x) > 0.0 { 1e-6 } else { 1e-14 };
        assert!((kernel.matrix(&x, &Silent).unwrap().values - &truth).norm_max() < tolerance, "{kernel:?}");
    }
}

/// Near ρ = 1 a corner turns rounding of ε into √ε, so this holds only if equal inputs are treated exactly.
#[test]
fn equal_inputs_keep_all_their_digits_in_a_matrix_a_cross_and_a_diagonal() {
    let conv = "{type='conv', channels=1, kernel=3, weight_var=2.0, bias_var=0.1}, {type='relu'},";
    for ending in ["flatten", "global_avg_pool"] {
        let layers = format!("{}{{type='{ending}'}}, {{type='dense', channels=1}}", conv.repeat(4));
        let arch = network("channels=3, shape=[5, 4]", &layers);
        let x = inputs(&arch, 3, 1.0).select([0, 1, 2, 0, 1, 2]);
        let truth = plain(&arch).diagonal(&x, &Silent).unwrap();
        for kernel in tuned(&arch).into_iter().chain([plain(&arch)]) {
            let tolerance = if kernel.single_precision_error(&x) > 0.0 { 1e-5 } else { 1e-12 };
            let matrix = kernel.matrix(&x, &Silent).unwrap().values;
            let cross = kernel.cross(&x, &x.select(0..3), &Silent).unwrap().values;
            let diagonal = kernel.diagonal(&x, &Silent).unwrap();
            for i in 0..3 {
                for found in [matrix[(i, i)], matrix[(i + 3, i)], cross[(i + 3, i)], diagonal[i]] {
                    assert!((found / truth[i] - 1.0).abs() < tolerance, "{kernel:?}: {found} for {}", truth[i]);
                }
            }
        }
    }
}

/// J·Jᵀ for the first output channel of one network from the prior.
pub fn gradient_products(arch: &Architecture, x: &Inputs, draw: u64) -> Mat<f64> {
    let weights: Vec<f64> = arch.draw_weights(&mut stream(0, "finite tangent kernels", draw));
    let (mut network, batch) = (Network::new(arch), Batch::new(arch, x));
    let outputs = network.forward(&weights, &batch).len();
    let rows = arch.output().sites() * x.count();
    let mut jacobian = Mat::zeros(weights.len(), rows);
    for row in 0..rows {
        let picked: Vec<f64> = (0..outputs).map(|output| f64::from(output == row)).collect();
        network.forward(&weights, &batch);
        network.backward(&weights, &batch, &picked, jacobian.col_as_slice_mut(row));
    }
    jacobian.transpose() * &jacobian
}

fn small_networks() -> Vec<Architecture> {
    let conv = |mask: &str| format!("{{type='conv', channels=8, {mask}, weight_var=1.7, bias_var=0.2}}");
    let (first, second) = (conv("kernel=3"), conv("kernel=2, stride=2"));
    let last = "{type='dense', channels=1, weight_var=0.8, bias_var=0.3}";
    [
        format!("{first}, {{type='relu'}}, {second}, {{type='gelu'}}, {{type='flatten'}}, {last}"),
        format!("{first}, {{type='tanh'}}, {{type='avg_pool', window=2}}, {second}, {{type='erf'}}, {{type='conv', channels=1, kernel=1}}"),
        format!("{first}, {{type='relu'}}, {{type='max_pool', window=2}}, {second}, {{type='sin'}}, {{type='global_avg_pool'}}, {last}"),
    ]
    .map(|layers| network("channels=2, shape=[6]", &layers))
    .into()
}

#[test]
fn the_gradients_of_widening_networks_close_on_it() {
    const DRAWS: u64 = 60;
    for arch in small_networks() {
        let x = inputs(&arch, 2, 1.0);
        let limit = tangent(&arch, |_| {}).unwrap().matrix(&x, &Silent).unwrap();
        let draws_at = |width| -> Vec<Mat<f64>> {
            let arch = arch.with_width(width).unwrap();
            (0..DRAWS).map(|draw| gradient_products(&arch, &x, draw) - &limit.values).collect()
        };
        let (narrow, wide) = (draws_at(16), draws_at(256));

        // Sixteen times the width leaves a sixteenth of the squared distance.
        let squared_distance = |draws: &[Mat<f64>]| Moments::of(draws.iter().map(Mat::squared_norm_l2));
        let (far, near) = (squared_distance(&narrow), squared_distance(&wide));
        let error = far.std_error().hypot(16.0 * near.std_error());
        assert!(16.0 * near.mean < far.mean + 4.0 * error, "{} at 16, and {} at 256", far.mean, near.mean);

        // The bias falls as 1/n, so it is far below the noise of these draws.
        for (i, j) in (0..limit.values.nrows()).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            let gap = Moments::of(wide.iter().map(|draw| draw[(i, j)]));
            assert!(gap.mean.abs() < 4.0 * gap.std_error().hypot(limit.std_error), "({i}, {j}): {}", gap.mean);
        }
    }
}

#[test]
fn a_jump_after_a_weight_is_refused_and_one_before_all_weights_is_not() {
    let refusal = tangent(&two_layers("sign"), |_| {}).unwrap_err();
    assert!(refusal.to_string().starts_with("layer 2 (sign): "), "{refusal}");

    let arch = network("channels=2, shape=[]", "{type='sign'}, {type='dense', channels=1}");
    let x = Inputs::new(arch.input(), vec![0.3, -2.0]).unwrap();
    assert_eq!(tangent(&arch, |_| {}).unwrap().diagonal(&x, &Silent).unwrap(), [1.0]);
}
