//! Residual sums and layer normalisation: one path against the other, and both against finite networks.

use bnn_numerics::Moments;
use cnn_arch::{Architecture, Inputs, Silent};
use gp_kernel::{
    Kernel, KernelError, KernelKind, KernelOptions, Mat, Path, Precision, SimdLevel, SimulationOptions, Space,
    first_kernel, simulate,
};
use proptest::prelude::*;

use crate::random::{config, inputs, network, residual_architecture};
use crate::tangent::gradient_products;

const KINDS: [KernelKind; 2] = [KernelKind::Nngp, KernelKind::Ntk];

fn kernel(arch: &Architecture, kind: KernelKind, set: impl FnOnce(&mut KernelOptions)) -> Result<Kernel, KernelError> {
    let mut options = KernelOptions::default();
    options.kind = kind;
    set(&mut options);
    Kernel::new(arch, options)
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn tuned_matches_plain_on_random_residual_networks(text in residual_architecture()) {
        let arch = Architecture::from_toml(&text).unwrap();
        let x = inputs(&arch, 2, 1.0);
        for kind in KINDS {
            let plain = kernel(&arch, kind, |options| options.plain = true).unwrap();
            let truth = plain.matrix(&x, &Silent).unwrap().values;
            for level in SimdLevel::available() {
                for (precision, arithmetic) in [(Precision::F64, 1e-11), (Precision::F32, 1e-5)] {
                    let tuned = kernel(&arch, kind, |options| (options.simd, options.precision) = (Some(level), precision)).unwrap();
                    prop_assert_eq!(tuned.path(), &Path::Tuned(level));
                    let error = (tuned.matrix(&x, &Silent).unwrap().values - &truth).norm_max();
                    let allowed = (arithmetic + tuned.entry_error(&x) + plain.entry_error(&x)) * truth.norm_max();
                    prop_assert!(error <= allowed, "{tuned:?} is off by {error:e}, and may be by {allowed:e}");
                }
            }
        }
    }
}

/// Networks on 2 × 4 inputs, each with whether its kernel is exact.
pub fn awkward_networks() -> Vec<(Architecture, bool)> {
    let conv = "{type='conv', channels=8, kernel=3, weight_var=1.7, bias_var=0.2}";
    let (relu, pool) = ("{type='relu'}", "{type='avg_pool', window=2, stride=1, padding='same'}");
    let sum = |branch: &str, shortcut: &str| format!("{{type='residual', branch=[{branch}], shortcut=[{shortcut}]}}");
    let block = sum(&format!("{conv}, {relu}, {conv}"), "");
    [
        (
            format!(
                "{conv}, {}, {{type='elu'}}",
                sum(&format!("{relu}, {conv}, {}", sum(&format!("{{type='tanh'}}, {conv}"), "")), pool)
            ),
            true,
        ),
        (format!("{conv}, {relu}, {block}, {{type='layer_norm'}}"), true),
        (
            format!(
                "{conv}, {{type='layer_norm'}}, {{type='sigmoid'}}, {pool}, {{type='layer_norm', over='channels'}}"
            ),
            true,
        ),
        (format!("{{type='layer_norm'}}, {}, {relu}", sum(&format!("{conv}, {relu}, {conv}"), conv)), true),
        (format!("{conv}, {}", sum(&format!("{conv}, {relu}"), "")), true),
        (format!("{conv}, {{type='max_pool', window=2}}, {{type='layer_norm'}}"), false),
        (format!("{conv}, {relu}, {block}, {relu}, {block}, {relu}"), false),
        (format!("{conv}, {}", sum(relu, "")), false),
        (format!("{conv}, {}, {{type='erf'}}", sum(pool, "")), false),
        (format!("{conv}, {relu}, {}", sum(&format!("{conv}, {{type='abs'}}"), "")), false),
        (format!("{}, {relu}", sum(&format!("{relu}, {conv}"), conv)), false),
    ]
    .map(|(body, is_exact)| {
        (
            network("channels=2, shape=[4]", &format!("{body}, {{type='flatten'}}, {{type='dense', channels=1}}")),
            is_exact,
        )
    })
    .into()
}

#[test]
fn wide_finite_networks_have_these_kernels() {
    const DRAWS: u64 = 24;
    for (index, (arch, is_exact)) in awkward_networks().into_iter().enumerate() {
        assert_eq!(arch.has_exact_kernel(), is_exact, "network {index}");
        let x = inputs(&arch, 2, 1.0);
        let [covariance, tangent] = KINDS.map(|kind| kernel(&arch, kind, |_| {}).unwrap().matrix(&x, &Silent).unwrap());
        assert!(covariance.std_error <= 2.5e-3 * covariance.values.norm_max(), "network {index}");

        let finite = simulate(&arch.with_width(4000).unwrap(), &x, SimulationOptions::new(100, 0), &Silent).unwrap();
        let wide = arch.with_width(200).unwrap();
        let products: Vec<Mat<f64>> = (0..DRAWS).map(|draw| gradient_products(&wide, &x, draw)).collect();
        for entry in [(0, 0), (1, 0), (1, 1)] {
            let error = finite.mean_std_error[entry].hypot(covariance.std_error).max(1e-5);
            let gap = finite.mean[entry] - covariance.values[entry];
            assert!(gap.abs() < 4.0 * error, "network {index}: K{entry:?} is off by {gap}, with an error of {error}");

            let drawn = Moments::of(products.iter().map(|product| product[entry]));
            let (gap, error) = (drawn.mean - tangent.values[entry], drawn.std_error().hypot(tangent.std_error));
            assert!(gap.abs() < 4.0 * error, "network {index}: Θ{entry:?} is off by {gap}, with an error of {error}");
        }
    }
}

#[test]
fn both_spaces_draw_narrow_networks_from_one_law() {
    for (index, (arch, _)) in awkward_networks().into_iter().enumerate() {
        let (arch, x) = (arch.with_width(3).unwrap(), inputs(&arch, 2, 1.0));
        let [first, second] = [(Space::Kernel, 1), (Space::Weight, 2)].map(|(space, seed)| {
            let mut options = SimulationOptions::new(4000, seed);
            options.space = space;
            simulate(&arch, &x, options, &Silent).unwrap()
        });
        let error = first.mean_std_error[(1, 0)].hypot(second.mean_std_error[(1, 0)]);
        assert!((first.mean[(1, 0)] - second.mean[(1, 0)]).abs() < 4.0 * error, "network {index}");
    }
}

#[test]
fn a_sum_with_the_inputs_own_channels_has_no_limit() {
    let layers = "{type='residual', branch=[{type='relu'}, {type='dense', channels=2, weight_var=3.0}]}, {type='dense', channels=1}";
    let arch = network("channels=2, shape=[]", layers);
    let refusal = kernel(&arch, KernelKind::Nngp, |_| {}).unwrap_err().to_string();
    assert!(refusal.starts_with("layer 1 (residual): ") && refusal.contains("cannot be widened"), "{refusal}");
    // Its first kernel is still that of its first stage: 3·(2² + 0²)/2.
    assert!((first_kernel(&arch, &Inputs::new(arch.input(), vec![2.0, -1.0]).unwrap())[(0, 0)] - 6.0).abs() < 1e-14);
}

#[test]
fn a_sign_of_the_mean_that_a_normalisation_took_off_is_refused() {
    let kernel_with = |bias_var: f64, values: [f64; 2]| {
        let layers = format!(
            "{{type='conv', channels=4, kernel=1, bias_var={bias_var:?}}}, {{type='layer_norm'}}, {{type='sign'}}, \
             {{type='flatten'}}, {{type='dense', channels=1}}"
        );
        let arch = network("channels=1, shape=[2]", &layers);
        kernel(&arch, KernelKind::Nngp, |_| {})?.diagonal(&Inputs::new(arch.input(), values.to_vec()).unwrap(), &Silent)
    };
    assert!(kernel_with(0.0, [0.0, 1.0]).unwrap_err().to_string().starts_with("layer 3 (sign): input 0"));
    assert_eq!([kernel_with(0.1, [0.0, 1.0]).unwrap(), kernel_with(0.0, [2.0, 1.0]).unwrap()], [[1.0], [1.0]]);
}

/// Var cos u = ½(1 − e^(−q))², which is far below the rounding of E cos² u here.
#[test]
fn the_stated_error_covers_what_a_normalisation_cancels() {
    let (q, eps) = (1e-10_f64, 1e-14);
    let layers = format!(
        "{{type='dense', channels=4}}, {{type='cos'}}, {{type='layer_norm', eps={eps:e}}}, {{type='dense', channels=1}}"
    );
    let arch = network("channels=1, shape=[]", &layers);
    let variance = 0.5 * (-q).exp_m1().powi(2);
    let x = Inputs::new(arch.input(), vec![q.sqrt()]).unwrap();
    let tuned = kernel(&arch, KernelKind::Nngp, |_| {}).unwrap();
    assert!((tuned.diagonal(&x, &Silent).unwrap()[0] - variance / (variance + eps)).abs() < tuned.entry_error(&x));
}

#[test]
fn thousands_of_layers_keep_their_closed_form() {
    // Each block adds 2·0.001·q/2 to the variance q.
    let block = "{type='residual', branch=[{type='relu'}, {type='dense', channels=4, weight_var=0.002}]},";
    let arch = network(
        "channels=1, shape=[]",
        &format!("{{type='dense', channels=4}}, {} {{type='dense', channels=1}}", block.repeat(1000)),
    );
    let x = Inputs::new(arch.input(), vec![1.0]).unwrap();
    let variance = kernel(&arch, KernelKind::Nngp, |_| {}).unwrap().diagonal(&x, &Silent).unwrap()[0];
    assert!((variance / 1.001_f64.powi(1000) - 1.0).abs() < 1e-12);
}
