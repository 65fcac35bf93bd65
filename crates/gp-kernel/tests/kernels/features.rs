//! Kernels from random features, against those computed entry by entry.

use std::num::NonZeroUsize;

use cnn_arch::{Architecture, Inputs, Silent};
use gp_kernel::{Kernel, KernelKind, KernelOptions, Mat, Precision, RandomFeatures, assemble};

use crate::random::{inputs, network};
use crate::residual::awkward_networks;

fn options(kind: KernelKind, channels: usize, seed: u64) -> KernelOptions {
    let mut options = KernelOptions::default();
    (options.kind, options.features, options.seed) = (kind, NonZeroUsize::new(channels), seed);
    options
}

fn small_lenet() -> Architecture {
    let conv = "{type='conv', channels=6, kernel=3, weight_var=2.0, bias_var=0.1}, {type='relu'}";
    let dense = "{type='dense', channels=9, weight_var=2.0, bias_var=0.1}";
    let layers = format!(
        "{conv}, {{type='max_pool', window=2}}, {conv}, {{type='flatten'}}, {dense}, {{type='tanh'}}, {dense}, {{type='relu'}}, {dense}"
    );
    network("channels=1, shape=[6]", &layers)
}

#[test]
fn the_stated_error_covers_the_true_one_and_is_not_far_above_it() {
    let spatial = Architecture::preset("pooled-1d").unwrap();
    let networks = awkward_networks().into_iter().map(|(arch, _)| arch).chain([small_lenet(), spatial]);
    let mut squares = Vec::new();
    for (index, arch) in networks.enumerate() {
        let x = inputs(&arch, 3, 1.0);
        for kind in [KernelKind::Nngp, KernelKind::Ntk] {
            let truth = Kernel::new(&arch, options(kind, 0, 0)).unwrap().matrix(&x, &Silent).unwrap();
            for channels in [40, 2048] {
                let found =
                    Kernel::new(&arch, options(kind, channels, index as u64)).unwrap().matrix(&x, &Silent).unwrap();
                let errors = (&found.values - &truth.values).norm_max() / found.std_error.hypot(truth.std_error);
                assert!(errors < 4.0, "network {index}, {kind}, {channels} channels: {errors} standard errors");
                squares.push(errors * errors);
            }
        }
    }
    let root_mean_square = (squares.iter().sum::<f64>() / squares.len() as f64).sqrt();
    assert!(root_mean_square > 0.3, "{root_mean_square}");
}

/// The mean over seeds has little noise, so what is left is the bias of narrow networks.
#[test]
fn the_error_covers_the_bias_of_a_deep_network() {
    const SEEDS: u64 = 30;
    let stage = "{type='conv', channels=4, kernel=1, weight_var=2.0}, {type='relu'}, {type='layer_norm'},";
    let arch = network(
        "channels=3, shape=[2]",
        &format!("{}{{type='flatten'}}, {{type='dense', channels=1}}", stage.repeat(6)),
    );
    let x = inputs(&arch, 4, 1.0);
    let truth = Kernel::new(&arch, KernelOptions::default()).unwrap().matrix(&x, &Silent).unwrap().values;
    let (mut mean, mut error) = (Mat::<f64>::zeros(4, 4), 0.0);
    for seed in 0..SEEDS {
        let found = Kernel::new(&arch, options(KernelKind::Nngp, 128, seed)).unwrap().matrix(&x, &Silent).unwrap();
        mean += found.values / SEEDS as f64;
        error += found.std_error / SEEDS as f64;
    }
    assert!((mean - truth).norm_max() < error);
}

fn assert_covered(arch: &Architecture, x: &Inputs, channels: usize) {
    let truth = Kernel::new(arch, KernelOptions::default()).unwrap().matrix(x, &Silent).unwrap().values;
    for seed in 0..4 {
        let found = Kernel::new(arch, options(KernelKind::Nngp, channels, seed)).unwrap().matrix(x, &Silent).unwrap();
        let error = (found.values - &truth).norm_max();
        assert!(error < 4.0 * found.std_error, "seed {seed}: off by {error}, with an error of {}", found.std_error);
    }
}

#[test]
fn too_few_channels_for_the_depth_are_raised() {
    let stage = "{type='dense', channels=8, weight_var=2.0}, {type='relu'},";
    let last = "{type='layer_norm'}, {type='dense', channels=1}";
    let sum = "{type='residual', branch=[{type='dense', channels=8}]}, {type='dense', channels=1}";
    for layers in [format!("{}{sum}", stage.repeat(40)), format!("{stage}{last}")] {
        let arch = network("channels=4, shape=[]", &layers);
        assert_covered(&arch, &inputs(&arch, 5, 1.0), 16);
    }
}

#[test]
fn the_error_is_that_of_the_largest_input_wherever_it_stands() {
    let layers = "{type='dense', channels=8, weight_var=2.0}, {type='relu'}, {type='dense', channels=1, bias_var=0.1}";
    let arch = network("channels=1, shape=[]", layers);
    let values = (0..100).map(|input| if input == 1 { 3.0 } else { 0.0 });
    assert_covered(&arch, &Inputs::new(arch.input(), values.collect()).unwrap(), 1024);
}

#[test]
fn all_inputs_share_their_draws() {
    for arch in [small_lenet(), Architecture::preset("pooled-1d").unwrap()] {
        let (count, sites) = (300 / arch.output().sites(), arch.output().sites());
        let x = inputs(&arch, count, 1.0);
        for kind in [KernelKind::Nngp, KernelKind::Ntk] {
            let kernel = Kernel::new(&arch, options(kind, 64, 5)).unwrap();
            let whole = kernel.matrix(&x, &Silent).unwrap().values;
            // A corner of ReLU turns the rounding of equal inputs into its root.
            let tolerance = (1e-12 + kernel.entry_error(&x)) * whole.norm_max();
            assert_eq!(whole, whole.transpose());
            let in_tiles = assemble::<f64>(&kernel.tiles(&x, None).unwrap().with_side(count / 3), &Silent).unwrap();
            assert!((in_tiles.values - &whole).norm_max() < tolerance);
            let cross = kernel.cross(&x, &x.select([4]), &Silent).unwrap().values;
            assert!(
                (cross - Mat::from_fn(sites * count, sites, |row, site| whole[(row, site * count + 4)])).norm_max()
                    < tolerance
            );
            let diagonal = kernel.diagonal(&x, &Silent).unwrap();
            assert!(
                diagonal.iter().enumerate().all(|(row, variance)| (variance - whole[(row, row)]).abs() < tolerance)
            );
        }
    }
}

#[test]
fn explicit_features_close_on_the_kernel_of_their_trunks() {
    for arch in [small_lenet(), Architecture::preset("pooled-1d").unwrap()] {
        let x = inputs(&arch, 3, 1.0);
        let mut options = options(KernelKind::Nngp, 64, 1);
        let kernel = Kernel::new(&arch, options).unwrap().matrix(&x, &Silent).unwrap().values;
        for precision in [Precision::F64, Precision::F32] {
            const UNITS: usize = 3000;
            options.precision = precision;
            let features = RandomFeatures::new(&arch, options, UNITS).unwrap().of(&x, &Silent).unwrap();
            // A mean of squares of ReLUs has a relative variance of 5 over their number, and there are two layers.
            let std_error = (10.0 / UNITS as f64).sqrt() * kernel.norm_max();
            assert!((&features * features.transpose() - &kernel).norm_max() < 4.0 * std_error);
        }
    }
}
