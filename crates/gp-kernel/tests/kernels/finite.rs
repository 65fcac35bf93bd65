//! Limit kernels against simulated finite networks.

use cnn_arch::{Activation, Architecture, Inputs, Layer, PatchExtractor, Patches, Shape, Silent, Weights};
use gp_kernel::{Kernel, KernelOptions, Path, Simulation, SimulationOptions, Space, simulate};
use proptest::prelude::*;

use crate::paths::plain;
use crate::random::{architecture, config, inputs};

fn run(arch: &Architecture, x: &Inputs, draws: usize, space: Space) -> Simulation {
    let mut options = SimulationOptions::new(draws, 0);
    (options.space, options.keep_outputs) = (space, true);
    simulate(arch, x, options, &Silent).unwrap()
}

/// `bias` is what finite width may add, as a share of the largest entry.
fn assert_mean_is_limit(arch: &Architecture, x: &Inputs, simulation: &Simulation, bias: f64) {
    for kernel in [plain(arch), Kernel::new(arch, KernelOptions::default()).unwrap()] {
        let limit = kernel.matrix(x, &Silent).unwrap();
        for (i, j) in (0..limit.values.nrows()).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            let allowed =
                5.5 * simulation.mean_std_error[(i, j)].hypot(limit.std_error) + bias * limit.values.norm_max();
            let error = (simulation.mean[(i, j)] - limit.values[(i, j)]).abs();
            assert!(error <= allowed, "{kernel:?} at ({i}, {j}): off by {error:e}, allowed {allowed:e}");
        }
    }
}

proptest! {
    #![proptest_config(config(40))]

    // With one non-linear block the finite network's mean kernel is the limit exactly, at any width.
    #[test]
    fn finite_networks_average_to_the_limit(text in architecture(1, |_| true), in_weights: bool) {
        let arch = Architecture::from_toml(&text).unwrap();
        let x = inputs(&arch, 2, 1.0);
        assert_mean_is_limit(&arch, &x, &run(&arch, &x, 400, if in_weights { Space::Weight } else { Space::Kernel }), 1e-12);
    }
}

#[test]
fn deep_wide_networks_close_on_the_limit() {
    for name in ["circular-1d", "pooled-1d", "zero-pad-2d", "dense"] {
        let arch = Architecture::preset(name).unwrap().with_width(512).unwrap();
        let x = inputs(&arch, 2, 1.0);
        assert_mean_is_limit(&arch, &x, &run(&arch, &x, 200, Space::Kernel), 1.0 / 512.0);
    }
}

#[test]
fn sampled_blocks_match_finite_networks() {
    for block in [
        "{type='relu'}, {type='max_pool', window=2}, {type='conv', channels=1, kernel=2}",
        "{type='max_pool', window=[3, 1], stride=2, padding='same'}, {type='cos'}, \
         {type='conv', channels=1, kernel=3, pad_before_activation=true}",
        "{type='abs'}, {type='avg_pool', window=2}, {type='leaky_relu'}, {type='global_avg_pool'}, {type='dense', channels=1}",
    ] {
        let text =
            format!("input={{channels=2, shape=[4, 2]}}\nlayers=[{{type='conv', channels=64, kernel=3}}, {block}]");
        let arch = Architecture::from_toml(&text).unwrap();
        let x = inputs(&arch, 2, 1.0);
        let limit = plain(&arch).matrix(&x, &Silent).unwrap();
        assert!(limit.std_error > 0.0 && 4.0 * limit.std_error <= 2e-3 * limit.values.norm_max());
        assert_mean_is_limit(&arch, &x, &run(&arch, &x, 8000, Space::Weight), 0.0);
    }
}

#[test]
fn a_users_activation_and_extractor_take_the_plain_path() {
    #[derive(Debug)]
    struct Ramp;
    impl Activation for Ramp {
        fn name(&self) -> &str {
            "ramp"
        }
        fn apply(&self, x: f64) -> f64 {
            x.clamp(-0.3, 1.0)
        }
    }
    #[derive(Debug)]
    struct Mirror;
    impl PatchExtractor for Mirror {
        fn patches(&self, shape: &[usize]) -> Result<Patches, String> {
            Patches::from_fn(shape, &[2], 2, |site, tap| Some(if tap == 0 { site } else { shape[0] - 1 - site }))
        }
    }
    let conv = |channels| Layer::conv(Mirror, Weights::new(channels, 2.0, 0.1));
    let arch = Architecture::new(Shape::new(2, &[4]), vec![conv(32), Layer::activation(Ramp), conv(1)]).unwrap();
    assert!(matches!(Kernel::new(&arch, KernelOptions::default()).unwrap().path(), Path::Plain(_)));
    let x = inputs(&arch, 1, 1.0);
    assert_mean_is_limit(&arch, &x, &run(&arch, &x, 20_000, Space::Weight), 0.0);
}

/// One ReLU layer of width n on one input has an output of excess kurtosis 15/n exactly.
#[test]
fn outputs_become_gaussian_as_width_grows() {
    let layers = "{type='dense', channels=1}, {type='relu'}, {type='dense', channels=1}";
    let narrow = Architecture::from_toml(&format!("input={{channels=3, shape=[]}}\nlayers=[{layers}]")).unwrap();
    for space in [Space::Kernel, Space::Weight] {
        for width in [4, 16, 256] {
            let (arch, x) = (narrow.with_width(width).unwrap(), inputs(&narrow, 1, 1.0));
            let variance = plain(&arch).diagonal(&x, &Silent).unwrap()[0];
            // The fourth Hermite polynomial has the excess kurtosis as its mean.
            let hermite = |output: &f64| (output * output / variance - 3.0).powi(2) - 6.0;
            let values: Vec<f64> = run(&arch, &x, 60_000, space).outputs.iter().map(hermite).collect();
            let mean = values.iter().sum::<f64>() / 60_000.0;
            let std_error = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>().sqrt() / 60_000.0;
            assert!((mean - 15.0 / width as f64).abs() < 4.5 * std_error, "width {width}: {mean} ± {std_error}");
        }
    }
}

#[test]
fn a_seed_gives_one_simulation_on_any_number_of_threads() {
    let arch = Architecture::preset("circular-1d").unwrap();
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let simulation = pool.install(|| run(&arch, &inputs(&arch, 2, 1.0), 200, Space::Kernel));
        (simulation.mean, simulation.variance, simulation.outputs)
    };
    assert_eq!(on(1), on(3));
}
