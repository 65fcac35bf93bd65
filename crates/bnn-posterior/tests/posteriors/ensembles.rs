//! The trained ensemble, against closed forms and against real gradient descent.

use bnn_numerics::{Moments, stream};
use bnn_posterior::{BothKernels, Gaussian, GpPosterior, GradientFlow, Prediction, Rounding, TrainedEnsemble};
use cnn_arch::{Architecture, Batch, Inputs, Network, Silent};
use faer::{Mat, mat};
use gp_kernel::{Kernel, KernelKind, KernelOptions};

fn network(channels: usize, layers: &str) -> Architecture {
    Architecture::from_toml(&format!("input = {{ channels = {channels}, shape = [] }}\nlayers = [{layers}]")).unwrap()
}

fn kernel(arch: &Architecture, kind: KernelKind) -> Kernel {
    let mut options = KernelOptions::default();
    options.kind = kind;
    Kernel::new(arch, options).unwrap()
}

struct Trained {
    prediction: Prediction,
    rounding: Rounding,
    untrained_directions: usize,
}

fn trained(arch: &Architecture, x: &[f64], y: &[f64], x_test: &[f64], flow: GradientFlow) -> Trained {
    let [x, x_test] = [x, x_test].map(|values| Inputs::new(arch.input(), values.to_vec()).unwrap());
    let kernels = [KernelKind::Nngp, KernelKind::Ntk].map(|kind| kernel(arch, kind));
    let [nngp, ntk] = kernels.each_ref().map(|kernel| kernel.matrix(&x, &Silent).unwrap().values);
    let targets = Mat::from_fn(y.len(), 1, |i, _| y[i]);
    let ensemble = TrainedEnsemble::train(BothKernels { nngp, ntk }, targets.as_ref(), flow).unwrap();
    let [nngp, ntk] = kernels.each_ref().map(|kernel| kernel.cross(&x, &x_test, &Silent).unwrap().values);
    let diagonal = kernels[0].diagonal(&x_test, &Silent).unwrap();
    let cross = BothKernels { nngp: nngp.as_ref(), ntk: ntk.as_ref() };
    let (prediction, rounding) = ensemble.predict(cross, &diagonal, kernels[1].entry_error(&x)).unwrap();
    Trained { prediction, rounding, untrained_directions: ensemble.untrained_directions() }
}

/// One weight w ~ N(0, 1) obeys dw/dt = Σ xᵢ(yᵢ − w·xᵢ) − V(w − w₀). Its kernel has rank 1.
#[test]
fn one_weight_follows_its_differential_equation() {
    let (x, y, x_test) = ([0.5, -1.0, 2.0, 2.0], [1.0, 0.3, -0.4, 0.9], 1.5);
    let arch = network(1, "{ type = 'dense', channels = 1 }");
    let squares: f64 = x.iter().map(|x| x * x).sum();
    let products: f64 = x.iter().zip(y).map(|(x, y)| x * y).sum();
    for ridge in [0.0, 1e-30, 0.7] {
        for time in [0.0, 0.05, 3.0, 1e30, f64::INFINITY] {
            let found = trained(&arch, &x, &y, &[x_test], GradientFlow::new(ridge, time).unwrap());
            let gain = (1.0 - (-(squares + ridge) * time).exp()) / (squares + ridge);
            let (mean, deviation) = (x_test * gain * products, x_test * (1.0 - gain * squares));
            assert!((found.prediction.mean[(0, 0)] - mean).abs() < 1e-12, "V = {ridge}, T = {time}");
            assert!((found.prediction.variance[0] - deviation * deviation).abs() < 1e-12, "V = {ridge}, T = {time}");
            assert_eq!(found.untrained_directions, if ridge < 1e-20 && time > 1e20 { 3 } else { 0 });
        }
    }
}

/// If only the last layer learns, Θ = K, and training with no ridge samples the posterior.
#[test]
fn with_equal_kernels_and_no_ridge_it_is_the_posterior() {
    let (kernel, cross, targets) = (mat![[2.0, 0.5], [0.5, 1.0]], mat![[0.7], [-0.2]], mat![[1.0, 0.0], [-2.0, 3.0]]);
    let posterior = GpPosterior::fit(kernel.as_ref(), targets.as_ref(), Gaussian::new(1e-300).unwrap()).unwrap();
    let expected = posterior.predict(cross.as_ref(), &[1.5]).unwrap();
    let flow = GradientFlow::new(0.0, f64::INFINITY).unwrap();
    let ensemble =
        TrainedEnsemble::train(BothKernels { nngp: kernel.clone(), ntk: kernel }, targets.as_ref(), flow).unwrap();
    let (found, _) = ensemble.predict(BothKernels { nngp: cross.as_ref(), ntk: cross.as_ref() }, &[1.5], 0.0).unwrap();
    assert!((found.mean - expected.mean).norm_max() < 1e-14);
    assert!((found.variance[0] - expected.variance[0]).abs() < 1e-14);
}

#[test]
fn it_foretells_gradient_descent_on_wide_networks() {
    const MEMBERS: u64 = 200;
    const STEPS: usize = 150;
    let (ridge, time) = (0.2, 1.5);
    let layers = "{ type = 'dense', channels = 1000, weight_var = 2.0, bias_var = 0.3 }, { type = 'erf' }, \
                  { type = 'dense', channels = 1, bias_var = 0.1 }";
    let arch = network(2, layers);
    let (x, y, x_test) = ([1.0, 0.2, -0.5, 1.1, 0.1, -1.3], [1.5, -1.0, 0.5], [0.8, 0.9, -1.0, -0.4]);
    let foretold = trained(&arch, &x, &y, &x_test, GradientFlow::new(ridge, time).unwrap()).prediction;

    let [batch, test_batch] =
        [&x[..], &x_test].map(|x| Batch::new(&arch, &Inputs::new(arch.input(), x.to_vec()).unwrap()));
    let train_member = |member: u64| {
        let start: Vec<f64> = arch.draw_weights(&mut stream(0, "ensemble members", member));
        let (mut network, mut weights, mut gradient) = (Network::new(&arch), start.clone(), start.clone());
        for _ in 0..STEPS {
            let residuals: Vec<f64> = network.forward(&weights, &batch).iter().zip(y).map(|(f, y)| f - y).collect();
            network.backward(&weights, &batch, &residuals, &mut gradient);
            for ((weight, start), slope) in weights.iter_mut().zip(&start).zip(&gradient) {
                *weight -= time / STEPS as f64 * (slope + ridge * (*weight - start));
            }
        }
        network.forward(&weights, &test_batch).to_vec()
    };
    let members: Vec<Vec<f64>> = (0..MEMBERS).map(train_member).collect();
    for test in 0..2 {
        let mean = foretold.mean[(test, 0)];
        let outputs = Moments::of(members.iter().map(|outputs| outputs[test]));
        let squares = Moments::of(members.iter().map(|outputs| (outputs[test] - mean).powi(2)));
        assert!((outputs.mean - mean).abs() < 4.0 * outputs.std_error(), "{} for {mean}", outputs.mean);
        assert!((squares.mean - foretold.variance[test]).abs() < 4.0 * squares.std_error(), "{}", squares.mean);
    }
}

/// A smooth kernel on close inputs has eigenvalues far below rounding, and rough targets lie along them.
#[test]
fn an_interpolation_beyond_double_precision_is_flagged() {
    let arch = network(
        1,
        "{ type = 'dense', channels = 9, bias_var = 0.5 }, { type = 'erf' }, { type = 'dense', channels = 1 }",
    );
    let x: Vec<f64> = (0..60).map(|i| f64::from(i) / 60.0).collect();
    let y: Vec<f64> = (0..60).map(|i| f64::from(i * i % 7)).collect();
    let at_ridge = |ridge| trained(&arch, &x, &y, &[0.51], GradientFlow::new(ridge, f64::INFINITY).unwrap());
    let (bare, steadied) = (at_ridge(0.0), at_ridge(1e-3));
    assert!(bare.untrained_directions > 0 && bare.rounding.warning().is_some());
    assert!(steadied.untrained_directions == 0 && steadied.rounding.warning().is_none());
}

#[test]
fn a_flow_that_is_not_one_is_refused() {
    for (ridge, time) in [(-1.0, 1.0), (f64::NAN, 1.0), (f64::INFINITY, 1.0), (0.0, -1.0), (0.0, f64::NAN)] {
        assert!(GradientFlow::new(ridge, time).is_err(), "V = {ridge}, T = {time}");
    }
}
