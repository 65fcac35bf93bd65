//! `bnn-posterior`: the Gaussian process's solves, and the two samplers of a finite network.

mod support;

use bnn_posterior::{Gaussian, GpPosterior, Mat, Problem, SamplerOptions, best_noise_var, importance, smc};
use cnn_arch::{Inputs, Silent};
use criterion::Criterion;
use gp_kernel::{Kernel, KernelOptions};

const NOISE_VAR: f64 = 0.3;
const GP_EXAMPLES: usize = 512;
const GP_TESTS: usize = 128;
const SAMPLED_WIDTH: usize = 16;
const SAMPLED_EXAMPLES: usize = 10;
const SAMPLED_TESTS: usize = 4;
/// Each sampler stops after about this many draws.
const DRAWS: usize = 1000;

/// A smooth function of each input.
fn targets(inputs: &Inputs) -> Vec<f64> {
    (0..inputs.count()).map(|example| inputs.get(example)[0].sin()).collect()
}

/// All but the kernel, which is computed beforehand.
fn gaussian_process(criterion: &mut Criterion, noise: Gaussian) {
    let arch = support::preset("dense");
    let train = support::inputs(&arch, GP_EXAMPLES, 0);
    let test = support::inputs(&arch, GP_TESTS, 1);
    let values = targets(&train);
    let targets = Mat::from_fn(GP_EXAMPLES, 1, |example, _| values[example]);
    let kernel = Kernel::new(&arch, KernelOptions::default()).expect("the processor has the default SIMD level");
    let among = kernel.matrix(&train, &Silent).expect("the inputs fit").values;
    let cross = kernel.cross(&train, &test, &Silent).expect("the inputs fit").values;
    let diagonal = kernel.diagonal(&test, &Silent).expect("the inputs fit");
    let fit = || GpPosterior::fit(among.as_ref(), targets.as_ref(), noise).expect("the kernel is a covariance");
    let posterior = fit();

    let mut group = criterion.benchmark_group("gp");
    group.bench_function("fit", |bencher| bencher.iter(fit));
    group.bench_function("predict", |bencher| {
        bencher.iter(|| posterior.predict(cross.as_ref(), &diagonal).expect("the sizes agree"));
    });
    group.bench_function("best noise", |bencher| {
        bencher.iter(|| best_noise_var(among.as_ref(), targets.as_ref()).expect("the kernel is a covariance"));
    });
    group.finish();
}

fn samplers(criterion: &mut Criterion, noise: Gaussian) {
    let arch = support::preset("dense").with_width(SAMPLED_WIDTH).expect("the width is in range");
    let train = support::inputs(&arch, SAMPLED_EXAMPLES, 0);
    let test = support::inputs(&arch, SAMPLED_TESTS, 1);
    let targets = targets(&train);
    let problem = Problem::new(&arch, &train, &targets, &noise, &test).expect("the data fit");
    let mut options = SamplerOptions::default();
    options.most_draws = Some(DRAWS);

    let mut group = criterion.benchmark_group("finite width");
    group.bench_function("importance", |bencher| {
        bencher.iter(|| importance(problem, options, &Silent).expect("the likelihood is finite"));
    });
    group.bench_function("smc", |bencher| {
        bencher.iter(|| smc(problem, options, &Silent).expect("the likelihood is finite"));
    });
    group.finish();
}

fn main() {
    let noise = Gaussian::new(NOISE_VAR).expect("the variance is positive");
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    gaussian_process(&mut criterion, noise);
    samplers(&mut criterion, noise);
    criterion.final_summary();
}
