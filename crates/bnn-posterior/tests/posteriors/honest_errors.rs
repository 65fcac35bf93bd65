//! Posteriors that are remote, sharp or have a rare mode. The stated error must cover the truth, which is by quadrature.

use std::f64::consts::TAU;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bnn_posterior::{
    FinitePosterior, Gaussian, Likelihood, Mat, Problem, SamplerOptions, StudentT, importance, mean_field, smc,
};
use cnn_arch::support::{log_sum_exp, normal_density};
use cnn_arch::{Architecture, Inputs, Silent};
use ldp_rate::RateOptions;

use crate::samplers::{Sampler, options};

fn scalar_network(layers: &str) -> Architecture {
    Architecture::from_toml(&format!("input = {{ channels = 1, shape = [] }}\nlayers = [{layers}]")).unwrap()
}

fn one_hidden_stage(width: usize, activation: &str) -> Architecture {
    let hidden = format!("{{ type = 'dense', channels = {width} }}, {{ type = '{activation}' }}");
    scalar_network(&format!("{hidden}, {{ type = 'dense', channels = 1 }}"))
}

fn inputs(arch: &Architecture, values: &[f64]) -> Inputs {
    Inputs::new(arch.input(), values.to_vec()).unwrap()
}

/// Noisy targets of the network v·σ(w·x), or of the sum of several such units.
struct Regression {
    activation: &'static str,
    x: Vec<f64>,
    y: Vec<f64>,
    x_test: f64,
    noise_var: f64,
}

struct Truth {
    log_evidence: f64,
    variance: f64,
}

impl Regression {
    fn sample(&self, sampler: Sampler, width: usize, options: SamplerOptions) -> FinitePosterior {
        let arch = one_hidden_stage(width, self.activation);
        let [x, x_test] = [&self.x[..], &[self.x_test]].map(|values| inputs(&arch, values));
        let noise = Gaussian::new(self.noise_var).unwrap();
        sampler(Problem::new(&arch, &x, &self.y, &noise, &x_test).unwrap(), options, &Silent).unwrap()
    }

    /// For one unit, by the trapezoid rule in w. Given w, the posterior of v is normal.
    fn truth(&self, activation: fn(f64) -> f64) -> Truth {
        const STEP: f64 = 5e-5;
        let mut log_masses = Vec::new();
        let mut moments = Vec::new();
        for w in (-160_000..=160_000).map(|k| f64::from(k) * STEP) {
            let features: Vec<f64> = self.x.iter().map(|x| activation(w * x)).collect();
            let pairs = || features.iter().zip(&self.y);
            let precision = 1.0 + features.iter().map(|f| f * f).sum::<f64>() / self.noise_var;
            let v = pairs().map(|(f, y)| f * y).sum::<f64>() / self.noise_var / precision;
            let misfit = v * v + pairs().map(|(f, y)| (y - v * f).powi(2)).sum::<f64>() / self.noise_var;
            let normaliser = precision.ln() + self.x.len() as f64 * (TAU * self.noise_var).ln();
            log_masses.push((STEP * normal_density(w)).ln() - 0.5 * (misfit + normaliser));
            let tested = activation(w * self.x_test);
            moments.push((v * tested, tested * tested / precision));
        }
        let log_evidence = log_sum_exp(&log_masses);
        let weighted = || log_masses.iter().map(|log_mass| (log_mass - log_evidence).exp()).zip(&moments);
        let mean: f64 = weighted().map(|(weight, (mean, _))| weight * mean).sum();
        let variance = weighted().map(|(weight, (own, spread))| weight * ((own - mean).powi(2) + spread)).sum();
        Truth { log_evidence, variance }
    }
}

#[track_caller]
fn assert_covers(value: f64, error: f64, truth: f64) {
    assert!((value - truth).abs() < 4.0 * error, "{value} ± {error}, and the truth is {truth}");
}

/// The frequency 5 lies five deviations out in the prior.
fn remote() -> Regression {
    let x = vec![-1.0, -0.45, 0.2, 0.7, 1.3, 1.0];
    let y = x.iter().map(|x: &f64| (5.0 * x).sin()).collect();
    Regression { activation: "sin", x, y, x_test: 0.8, noise_var: 1e-3 }
}

#[test]
fn the_evidence_of_a_remote_posterior_is_within_its_error() {
    let data = remote();
    // By the trapezoid rule over both hidden weights.
    let two_units = -6.8;
    for (width, truth) in [(1, data.truth(f64::sin).log_evidence), (2, two_units)] {
        let found = data.sample(smc, width, options(0, 500.0));
        assert_covers(found.log_evidence, found.log_evidence_std_error, truth);
        assert!(found.log_evidence_std_error < 2.0, "{found:?}");
    }
}

#[test]
fn importance_finds_a_remote_mode_behind_an_easy_one() {
    let data = Regression { noise_var: 0.03, ..remote() };
    let found = data.sample(importance, 1, options(0, 500.0));
    assert_covers(found.log_evidence, found.log_evidence_std_error, data.truth(f64::sin).log_evidence);
    assert!(found.log_evidence_std_error < 0.1);
}

/// Samples one `sin` unit on inputs of several channels, as many as `x_test` has values.
fn sample_channels(sampler: Sampler, x: &[f64], y: &[f64], x_test: &[f64], noise_var: f64) -> FinitePosterior {
    let layers = "{ type = 'dense', channels = 1 }, { type = 'sin' }, { type = 'dense', channels = 1 }";
    let text = format!("input = {{ channels = {}, shape = [] }}\nlayers = [{layers}]", x_test.len());
    let arch = Architecture::from_toml(&text).unwrap();
    let [x, x_test] = [x, x_test].map(|values| inputs(&arch, values));
    let noise = Gaussian::new(noise_var).unwrap();
    sampler(Problem::new(&arch, &x, y, &noise, &x_test).unwrap(), options(0, 500.0), &Silent).unwrap()
}

#[test]
fn repeating_an_input_over_channels_hides_no_remote_mode() {
    let data = Regression { noise_var: 0.03, ..remote() };
    let truth = data.truth(f64::sin);
    for (sampler, channels) in [(importance as Sampler, 4), (importance, 13), (importance, 40), (smc, 13)] {
        let x: Vec<f64> = data.x.iter().flat_map(|&x| vec![x; channels]).collect();
        let found = sample_channels(sampler, &x, &data.y, &vec![data.x_test; channels], data.noise_var);
        assert_covers(found.log_evidence, found.log_evidence_std_error, truth.log_evidence);
        assert_covers(found.variance[0], found.variance_std_error[0], truth.variance);
    }
}

#[test]
fn a_remote_mode_among_many_weights_is_flagged() {
    const CHANNELS: usize = 14;
    let one_hot = |channel: usize, value: f64| (0..CHANNELS).map(move |each| if each == channel { value } else { 0.0 });
    // The frequency 5 then lies 6.7 deviations out in the first channel's weight.
    let gain = 0.75 * (CHANNELS as f64).sqrt();
    let signal = remote().x;
    // A faint example in each other channel makes the inputs span them all.
    let faint = (1..CHANNELS).flat_map(|channel| one_hot(channel, 0.2));
    let x: Vec<f64> = signal.iter().flat_map(|x| one_hot(0, gain * x)).chain(faint).collect();
    for (frequency, is_remote) in [(5.0, true), (1.0, false)] {
        let y: Vec<f64> = signal.iter().map(|x| (frequency * x).sin()).chain([0.0; CHANNELS - 1]).collect();
        let found = sample_channels(importance, &x, &y, &x[..CHANNELS], 0.03);
        assert_eq!(found.warnings.iter().any(|warning| warning.contains("wider prior")), is_remote, "{found:?}");
        assert_eq!(found.converged, !is_remote, "{found:?}");
    }
}

#[test]
fn outputs_that_vanish_in_every_draw_are_flagged() {
    // The kernel keeps its size, but one network in 2⁴⁰ has an output that is not 0.
    let hidden = "{ type = 'dense', channels = 1, weight_var = 2 }, { type = 'relu' }, ".repeat(40);
    let arch = scalar_network(&format!("{hidden}{{ type = 'dense', channels = 1 }}"));
    let (x, noise) = (inputs(&arch, &[1.0]), Gaussian::new(0.1).unwrap());
    for sampler in [importance as Sampler, smc] {
        let mut options = options(0, 100.0);
        options.most_draws = Some(1000);
        let found = sampler(Problem::new(&arch, &x, &[0.5], &noise, &x).unwrap(), options, &Silent).unwrap();
        assert!(!found.converged && found.warnings.iter().any(|warning| warning.contains("vanish")), "{found:?}");
    }
}

#[test]
fn smoothing_leaves_a_sharp_posterior_its_variance() {
    let x: Vec<f64> = (0..12).map(|k| -2.0 + 4.0 * f64::from(k) / 11.0).collect();
    let y = x.iter().map(|x| 1.5 * (0.8 * x).tanh()).collect();
    let data = Regression { activation: "tanh", x, y, x_test: 3.0, noise_var: 1e-6 };
    let found = data.sample(importance, 1, options(0, 2000.0));
    assert_covers(found.variance[0], found.variance_std_error[0], data.truth(f64::tanh).variance);
    assert!(found.variance_std_error[0] < 0.03 * found.variance[0]);
}

/// A second frequency holds about 10⁻⁴ of the mass and most of the variance.
#[test]
fn a_rare_mode_that_carries_the_variance_is_not_passed_over() {
    let x = vec![0.122_880, -0.059_176, 1.430_892, 0.301_825];
    let y = vec![-0.277_119, 0.130_029, 0.277_157, -0.547_158];
    let data = Regression { activation: "sin", x, y, x_test: 1.123_781, noise_var: 4.236_575e-5 };
    let mut options = options(0, 500.0);
    options.most_draws = Some(2000);
    let found = data.sample(smc, 1, options);
    let errors_off = (found.variance[0] - data.truth(f64::sin).variance).abs() / found.variance_std_error[0];
    assert!(errors_off < 4.0 || !found.converged, "{found:?}");
}

/// With a likelihood that says nothing, the output is a product of independent normals, and its variance is 1.
#[test]
fn a_variance_with_heavy_tails_is_within_its_error_or_flagged() {
    let flat = StudentT::new(4.0, 1e30).unwrap();
    for (depth, must_converge) in [(3, true), (16, false)] {
        let arch = scalar_network(&"{ type = 'dense', channels = 1 }, ".repeat(depth));
        let x = inputs(&arch, &[1.0]);
        for seed in 0..4 {
            let mut options = options(seed, 300.0);
            options.most_draws = Some(30_000);
            let found = importance(Problem::new(&arch, &x, &[0.0], &flat, &x).unwrap(), options, &Silent).unwrap();
            assert!(found.converged || !must_converge, "{found:?}");
            if found.converged {
                assert_covers(found.variance[0], found.variance_std_error[0], 1.0);
            }
        }
    }
}

#[test]
fn smc_with_no_time_only_draws_its_particles_and_says_so() {
    /// Counts the examples that it is asked about.
    struct Counting(AtomicUsize);
    impl Likelihood for Counting {
        fn log_density(&self, outputs: &[f64], target: &[f64]) -> f64 {
            self.0.fetch_add(1, Ordering::Relaxed);
            -(outputs[0] - target[0]).abs()
        }

        fn gradient(&self, outputs: &[f64], target: &[f64], gradient: &mut [f64]) {
            gradient[0] = (target[0] - outputs[0]).signum();
        }
    }
    let arch = one_hidden_stage(8, "tanh");
    let data = remote();
    let x = inputs(&arch, &data.x);
    let likelihood = Counting(AtomicUsize::new(0));
    let mut options = options(0, 2000.0);
    options.time_limit = Some(Duration::ZERO);
    options.keep_draws = 10;
    let found = smc(Problem::new(&arch, &x, &data.y, &likelihood, &x).unwrap(), options, &Silent).unwrap();
    assert!(!found.converged && found.warnings[0].contains("time"), "{found:?}");
    assert_eq!(likelihood.0.into_inner(), found.draws * x.count());
    assert_eq!(found.samples.unwrap().chains, 4);
}

#[test]
fn the_mean_field_error_covers_the_truth_on_every_seed() {
    /// By quadrature over the one weight of a channel.
    const TRUTH: f64 = -0.3541;
    const SEEDS: u64 = 24;
    let arch = one_hidden_stage(64, "sin");
    let [x, x_test] = [&[-1.0, 0.4, 1.3][..], &[2.5]].map(|values| inputs(&arch, values));
    let y = Mat::from_fn(3, 1, |row, _| [0.5, 0.6, -0.4][row]);
    let mut squares = 0.0;
    for seed in 0..SEEDS {
        let mut options = RateOptions::default();
        options.seed = seed;
        options.effort = 0.1;
        let found = mean_field(&arch, &x, y.as_ref(), 0.01, &x_test, options, &Silent).unwrap();
        assert!(found.warnings.is_empty(), "{:?}", found.warnings);
        assert_covers(found.mean[(0, 0)], found.mean_std_error[(0, 0)], TRUTH);
        squares += ((found.mean[(0, 0)] - TRUTH) / found.mean_std_error[(0, 0)]).powi(2);
    }
    assert!(squares > 0.1 * SEEDS as f64, "the errors are far too large: {squares}");
}

/// The first layer gains so little from learning that a search leaves it as it is.
#[test]
fn the_mean_field_error_covers_a_search_that_stops_short() {
    /// By quadrature, minimising over both layers' tilts.
    const TRUTH: f64 = 0.153_97;
    let arch = scalar_network(
        "{ type = 'dense', channels = 4, weight_var = 2 }, { type = 'leaky_relu' },
         { type = 'dense', channels = 16, weight_var = 2 }, { type = 'tanh' },
         { type = 'dense', channels = 1, weight_var = 4 }",
    );
    let [x, x_test] = [-0.195_314, -0.200_174].map(|value| inputs(&arch, &[value]));
    let y = Mat::full(1, 1, 0.373_029);
    let found = mean_field(&arch, &x, y.as_ref(), 0.452_623, &x_test, RateOptions::default(), &Silent).unwrap();
    assert_covers(found.mean[(0, 0)], found.mean_std_error[(0, 0)], TRUTH);
    assert!(found.mean_std_error[(0, 0)] < 0.02 * TRUTH);
}

#[test]
fn a_rare_network_that_predicts_the_opposite_counts_in_the_variance() {
    const ANGLE: f64 = 0.004;
    const NOISE_VAR: f64 = 0.01;
    let layers = "{ type = 'dense', channels = 1 }, { type = 'sign' }, { type = 'dense', channels = 1 }";
    let arch =
        Architecture::from_toml(&format!("input = {{ channels = 2, shape = [] }}\nlayers = [{layers}]")).unwrap();
    let x = inputs(&arch, &[1.0, 0.0]);
    let x_test = inputs(&arch, &[ANGLE.cos(), ANGLE.sin()]);
    let noise = Gaussian::new(NOISE_VAR).unwrap();
    // Every draw has the same weight, and one in π / angle puts the test input on the other side of its unit.
    let opposite = 2.0 * ANGLE / TAU;
    let mean = 1.0 / (1.0 + NOISE_VAR);
    let truth = NOISE_VAR * mean + 4.0 * opposite * (1.0 - opposite) * mean * mean;
    for seed in 0..10 {
        let problem = Problem::new(&arch, &x, &[1.0], &noise, &x_test).unwrap();
        let found = importance(problem, options(seed, 300.0), &Silent).unwrap();
        assert!((found.variance[0] - truth).abs() < 4.0 * found.variance_std_error[0], "{truth}: {found:?}");
    }
}

#[test]
fn a_periodic_network_far_out_in_its_prior_is_flagged() {
    // By quadrature, modes at biases of 4.8 deviations hold 71% of this posterior, and modes half a period away the rest.
    let layers = "{ type = 'dense', channels = 1, weight_var = 9, bias_var = BIAS }, { type = 'cos' }, \
                  { type = 'dense', channels = 1, weight_var = 0.5, bias_var = 0.1 }";
    let x = [-0.16036, 2.16845, -1.09364, -1.26310, 0.36367, -0.11885, 1.18749, -0.03890];
    let y = [-0.36284, -0.03772, 0.25617, 0.12732, 0.23142, -0.32037, -0.53765, -0.21653];
    let noise = Gaussian::new(3.32e-4).unwrap();
    for (bias_var, is_remote) in [("0.1", true), ("2.0", false)] {
        let arch = scalar_network(&layers.replace("BIAS", bias_var));
        let [x, x_test] = [&x[..], &[-0.04]].map(|values| inputs(&arch, values));
        let found = smc(Problem::new(&arch, &x, &y, &noise, &x_test).unwrap(), options(515, 600.0), &Silent).unwrap();
        assert_eq!(found.warnings.iter().any(|warning| warning.contains("out in the prior")), is_remote, "{found:?}");
        assert!(!(is_remote && found.converged));
    }
}
