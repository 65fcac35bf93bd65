//! Very wide linear networks, whose kernels have exact laws.

use std::f64::consts::LN_10;

use bnn_posterior::{Gaussian, GpPosterior, Problem, SamplerOptions, mean_field, smc};
use cnn_arch::support::log_sum_exp;
use cnn_arch::{Architecture, Inputs, Silent};
use faer::{Mat, mat};
use ldp_rate::{BuiltinStatistic, Event, RateOptions, Side, tail};

/// On a scalar input x, the kernel is x²·χ²ₙ/n.
fn linear(width: usize) -> Architecture {
    let layers = format!("{{ type = 'dense', channels = {width} }}, {{ type = 'dense', channels = 1 }}");
    Architecture::from_toml(&format!("input = {{ channels = 1, shape = [] }}\nlayers = [{layers}]")).unwrap()
}

/// k minimises (k − 1 − ln k)/2 + y²/(2(k + V)). For y² = 4.5 and V = 1 that is k = 2, so the slope is 2y/3.
#[test]
fn mean_field_learns_the_kernel_of_least_cost_across_chunks_of_test_inputs() {
    let (arch, y) = (linear(8), 4.5f64.sqrt());
    let inputs = Inputs::new(arch.input(), vec![1.0]).unwrap();
    for (tests, force_sampling) in [(600, false), (3, true)] {
        let test = Inputs::new(arch.input(), (0..tests).map(|i| f64::from(i).cos()).collect()).unwrap();
        let mut options = RateOptions::default();
        options.force_sampling = force_sampling;
        let found = mean_field(&arch, &inputs, mat![[y]].as_ref(), 1.0, &test, options, &Silent).unwrap();
        assert!(found.warnings.is_empty(), "{:?}", found.warnings);
        assert!(force_sampling || (found.kernel[(0, 0)] - 2.0).abs() < 1e-5);
        for (i, x) in test.values().iter().enumerate() {
            let error = found.mean_std_error[(i, 0)];
            assert!((error > 0.0) == force_sampling && error < 0.02, "{error}");
            assert!((found.mean[(i, 0)] - x * 2.0 * y / 3.0).abs() < 1e-5 + 4.0 * error, "test input {i}");
        }
    }
    assert!(
        mean_field(&arch, &inputs, Mat::zeros(2, 1).as_ref(), 1.0, &inputs, RateOptions::default(), &Silent).is_err()
    );
}

/// P(K ≥ t | y) is the prior's tail, times the mean likelihood within it, over the evidence.
#[test]
fn with_the_data_fixed_the_posterior_tail_has_the_priors_rate() {
    let (y, noise, threshold) = (3.0, Gaussian::new(0.5).unwrap(), 2.0f64);
    let rate = 0.5 * (threshold - 1.0 - threshold.ln());
    let mut gaps = Vec::new();
    for width in [16, 64, 256, 1024] {
        let (arch, n) = (linear(width), width as f64);
        let (inputs, targets) = (Inputs::new(arch.input(), vec![1.0]).unwrap(), [y]);
        let event = Event::new(&BuiltinStatistic::Trace, Side::Above, threshold);
        let prior = tail(&arch, &inputs, event, RateOptions::default(), &Silent).unwrap();
        assert!((prior.rate.value - rate).abs() < 1e-6);
        let mut options = SamplerOptions::default();
        options.target_ess = 200.0;
        let sampled = smc(Problem::new(&arch, &inputs, &targets, &noise, &inputs).unwrap(), options, &Silent).unwrap();

        // The gamma density times a weight, on a fine grid.
        let log_mass = |from: f64, log_weight: &dyn Fn(f64) -> f64| {
            let grid = (0..10_000).map(|i| from + 1e-3 * (f64::from(i) + 0.5));
            log_sum_exp(&grid.map(|k| (0.5 * n - 1.0) * k.ln() - 0.5 * n * k + log_weight(k)).collect::<Vec<_>>())
        };
        let process = |k: f64| GpPosterior::fit(mat![[k]].as_ref(), mat![[y]].as_ref(), noise).unwrap().log_evidence();
        let lift = log_mass(threshold, &process) - log_mass(threshold, &|_| 0.0) - sampled.log_evidence;
        let found = LN_10 * prior.log10_probability + lift;
        let likelihood = |k: f64| -0.5 * ((k + 0.5).ln() + y * y / (k + 0.5));
        let exact = log_mass(threshold, &likelihood) - log_mass(0.0, &likelihood);
        let error = sampled.log_evidence_std_error.hypot(LN_10 * prior.log10_std_error);
        assert!((found - exact).abs() < 0.005 + 4.0 * error, "{width}: {found}, not {exact}");
        assert!(lift > 0.5, "the data must favour the tail");
        gaps.push((-found / n - rate).abs());
    }
    assert!(gaps.windows(2).all(|pair| pair[1] < 0.5 * pair[0]) && gaps[3] < 0.03 * rate, "{gaps:?}");
}
