//! Tail probabilities and widths against exact laws.

use std::f64::consts::{FRAC_PI_2, LN_10, SQRT_2};

use cnn_arch::support::{integrate, log_sum_exp};
use cnn_arch::{Architecture, Silent};
use gp_kernel::{SimulationOptions, simulate};
use ldp_rate::{
    BuiltinStatistic, CheckMethod, Event, RateError, RateOptions, Side, Tail, TailMethod, Tolerance, tail, width,
};

use crate::support::{assert_calibrated, dense, inputs, limit, log_chi_square_tail, log_relu_tail, network, quick};

fn trace_tail(arch: &Architecture, side: Side, ratio: f64, options: RateOptions) -> Tail {
    let x = inputs(arch, 1);
    let event = Event::new(&BuiltinStatistic::Trace, side, ratio * limit(arch, &x)[(0, 0)]);
    tail(arch, &x, event, options, &Silent).unwrap()
}

fn score(found: &Tail, log_truth: f64) -> f64 {
    assert!(found.doubts.is_empty() && found.log10_std_error < 0.05, "{found:?}");
    (found.log10_probability - log_truth / LN_10) / found.log10_std_error
}

#[test]
fn stated_errors_match_real_ones() {
    for (side, ratio) in [(Side::Above, 6.0), (Side::Below, 0.05)] {
        let (arch, truth) = (dense(2, &[20], "relu"), log_relu_tail(20, ratio, side));
        assert_calibrated(
            &(0..20).map(|seed| score(&trace_tail(&arch, side, ratio, quick(seed)), truth)).collect::<Vec<_>>(),
        );
    }
}

#[test]
fn a_kernel_vanishes_when_any_layer_switches_off() {
    let found = trace_tail(&dense(2, &[30, 30, 31], "relu"), Side::Below, 0.0, quick(0));
    assert!(score(&found, (2.5 * 0.5_f64.powi(30)).ln()).abs() < 4.0, "{found:?}");
    let never = trace_tail(&dense(2, &[30], "identity"), Side::Below, 0.0, quick(0));
    assert_eq!((never.log10_probability, never.method), (f64::NEG_INFINITY, TailMethod::Impossible));
}

#[test]
fn an_event_that_holds_at_the_limit_has_rate_zero() {
    let found = trace_tail(&dense(2, &[10], "identity"), Side::Above, 0.8, quick(0));
    assert_eq!(found.rate.value, 0.0);
    assert!(score(&found, log_chi_square_tail(10.0, 8.0, Side::Above)).abs() < 4.0);
}

#[test]
fn a_network_too_wide_to_simulate_is_extrapolated() {
    let found = trace_tail(&dense(2, &[1_000_000], "identity"), Side::Above, 1.01, quick(0));
    assert_eq!(found.method, TailMethod::Extrapolated);
    assert!(score(&found, log_chi_square_tail(1e6, 1.01e6, Side::Above)).abs() < 4.0, "{found:?}");
}

#[test]
fn the_width_is_the_least_that_suffices() {
    let arch = dense(2, &[8], "relu");
    for (tolerance, probability) in [(1.0, 0.05), (0.9, 1e-3)] {
        let (share, x) = (Tolerance::Relative(tolerance), inputs(&arch, 1));
        let found = width(&arch, &x, &BuiltinStatistic::Trace, share, probability, quick(0), &Silent).unwrap();
        let below = |n| if tolerance < 1.0 { log_relu_tail(n, 1.0 - tolerance, Side::Below).exp() } else { 0.0 };
        let strays = |n| log_relu_tail(n, 1.0 + tolerance, Side::Above).exp() + below(n);
        let slack = (4.0 * found.std_error).ceil() as usize;
        let n = found.width as usize;
        assert!(strays(n + slack) <= probability && strays(n - slack - 1) > probability, "{found:?}");
        assert!(found.std_error < 0.1 * n as f64);
    }
}

#[test]
fn a_seed_gives_one_answer_on_any_number_of_threads() {
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let found = pool.install(|| trace_tail(&dense(2, &[6, 6], "tanh"), Side::Above, 1.4, quick(3)));
        (found.rate.value, found.log10_probability)
    };
    assert_eq!(on(1), on(3));
}

#[test]
fn a_rate_through_max_pooling_has_the_variance_of_simulated_networks() {
    const SHARE: f64 = 0.02;
    let layers = "{type='conv', channels=100, kernel=3}, {type='relu'}, {type='max_pool', window=2}, \
                  {type='conv', channels=100, kernel=3}, {type='relu'}, {type='flatten'}, {type='dense', channels=1}";
    let (arch, x) = network("channels=1, shape=[6]", layers, &[0.3, -1.0, 0.8, 1.5, -0.2, 0.6]);
    let simulated = simulate(&arch, &x, SimulationOptions::new(10_000, 0), &Silent).unwrap();
    let variance = simulated.variance[(0, 0)];
    let gaussian = (SHARE * limit(&arch, &x)[(0, 0)]).powi(2) / (2.0 * arch.width() as f64 * variance);
    // The skew moves either side's rate by about the share itself.
    let gaussian_error = gaussian * (simulated.variance_std_error[(0, 0)] / variance).hypot(SHARE);
    for (side, ratio) in [(Side::Above, 1.0 + SHARE), (Side::Below, 1.0 - SHARE)] {
        let event = Event::new(&BuiltinStatistic::Trace, side, ratio * limit(&arch, &x)[(0, 0)]);
        let found = tail(&arch, &x, event, quick(0), &Silent).unwrap().rate;
        assert!((found.value - gaussian).abs() < 4.0 * found.std_error.hypot(gaussian_error), "{gaussian}: {found:?}");
        assert!(found.doubts.is_empty() && found.checks[0].method == CheckMethod::GaussianRate, "{found:?}");
    }
}

#[test]
fn samples_that_would_not_fit_are_refused() {
    let arch = dense(2, &[8, 8], "tanh");
    let mut options = quick(0);
    options.memory_limit = Some(50_000_000);
    assert!(trace_tail(&arch, Side::Above, 1.2, options).doubts.is_empty());
    options.effort = 100.0;
    let refusal =
        tail(&arch, &inputs(&arch, 1), Event::new(&BuiltinStatistic::Trace, Side::Below, 0.01), options, &Silent);
    assert!(matches!(refusal, Err(RateError::OutOfMemory { available: 50_000_000, .. })), "{refusal:?}");
}

#[test]
fn a_correlation_near_one_is_right_or_owned_up_to() {
    // Between two independent Gaussian vectors of C numbers, the angle has a density proportional to sin^(C − 2).
    let log_truth = |channels: i32, threshold: f64| {
        let mass = |end: f64| integrate(&|angle: f64| (angle.sin() / end.sin()).powi(channels - 2), &[0.0, end], 1e-10);
        let end = threshold.acos();
        (0.5 * mass(end) / mass(FRAC_PI_2)).ln() + f64::from(channels - 2) * end.sin().ln()
    };
    for (channels, threshold, must_be_trusted) in
        [(8, 0.9, true), (8, 0.99, false), (40, 0.97, false), (200, 0.97, false)]
    {
        let layers = format!("{{type='dense', channels={channels}}}, {{type='dense', channels=1}}");
        let (arch, x) = network("channels=2, shape=[]", &layers, &[1.0, 0.0, 0.0, 1.0]);
        let event = Event::new(&BuiltinStatistic::Correlation(0, 1), Side::Above, threshold);
        let found = tail(&arch, &x, event, quick(0), &Silent).unwrap();
        let miss = found.log10_probability - log_truth(channels, threshold) / LN_10;
        assert!(miss.abs() < 4.0 * found.log10_std_error, "{miss} off in {found:?}");
        assert!(found.doubts.is_empty() || !must_be_trusted, "{found:?}");
    }
}

/// ln P that both eigenvalues of a 2 × 2 white Wishart matrix with `degrees` are at most `cap` times the degrees.
fn log_wishart_cap(degrees: f64, cap: f64) -> f64 {
    const STEP: f64 = 0.05;
    const SMALLEST_GAP: f64 = 1e-5;
    let top = degrees * cap;
    // The gaps from the cap to the first eigenvalue and from that to the second, evenly spaced in their logarithms.
    let gaps = || (0..).map(|k| SMALLEST_GAP * (STEP * f64::from(k)).exp()).take_while(move |&gap| gap < top);
    let log_density = |(upper, lower): (f64, f64)| {
        let [first, second] = [top - upper, top - upper - lower];
        0.5 * (degrees - 3.0) * (first * second).ln() - 0.5 * (first + second) + (upper * lower * lower).ln()
    };
    let pairs = gaps().flat_map(|upper| gaps().map(move |lower| (upper, lower)));
    let logs: Vec<f64> = pairs.filter(|(upper, lower)| upper + lower < top).map(log_density).collect();
    log_sum_exp(&logs) + (0.25 * STEP * STEP).ln() - libm::lgamma(degrees - 1.0)
}

#[test]
fn a_cap_on_two_eigenvalues_is_extrapolated_as_a_corner() {
    let far_from_the_limit = [(200_000, 0.7, true), (10_000, 0.8, true)];
    let near_it = [(200_000, 0.95, false), (1_000_000, 0.99, false), (1_000_000, 0.998, false)];
    for (channels, cap, must_be_trusted) in far_from_the_limit.into_iter().chain(near_it) {
        let layers = format!("{{type='dense', channels={channels}}}, {{type='dense', channels=1}}");
        let (arch, x) = network("channels=2, shape=[]", &layers, &[SQRT_2, 0.0, 0.0, SQRT_2]);
        let event = Event::new(&BuiltinStatistic::TopEigenvalue, Side::Below, cap);
        let found = tail(&arch, &x, event, quick(0), &Silent).unwrap();
        let miss = found.log10_probability - log_wishart_cap(f64::from(channels), cap) / LN_10;
        assert!(miss.abs() < 4.0 * found.log10_std_error, "{miss} off in {found:?}");
        assert!(found.doubts.is_empty() && found.log10_std_error < 0.4 || !must_be_trusted, "{found:?}");
    }
}

#[test]
fn the_width_of_a_max_pooled_network_is_right_at_the_least_effort() {
    const DRAWS: usize = 4000;
    const SIMULATED_WIDTH: usize = 60;
    /// A normal variable strays this many deviations with probability 0.001.
    const DEVIATIONS: f64 = 3.2905;
    const TOLERANCE: f64 = 0.1;
    let prior = "weight_var=2, bias_var=0.1";
    let stage = |channels| {
        format!(
            "{{type='conv', channels={channels}, kernel=3, padding='valid', {prior}}}, {{type='relu'}}, \
             {{type='max_pool', window=2}}"
        )
    };
    let head = format!(
        "{{type='flatten'}}, {{type='dense', channels=12, {prior}}}, {{type='relu'}}, {{type='dense', channels=1}}"
    );
    let image: Vec<f64> = (0..10 * 10).map(|pixel| f64::from(pixel * pixel).sin().max(0.0)).collect();
    let (arch, x) = network("channels=1, shape=[10, 10]", &format!("{}, {}, {head}", stage(6), stage(6)), &image);

    // So small a tolerance lies in the range of the central limit, where the variance falls as 1/n.
    let mut simulation = SimulationOptions::new(DRAWS, 1);
    simulation.space = gp_kernel::Space::Weight;
    let simulated = simulate(&arch.with_width(SIMULATED_WIDTH).unwrap(), &x, simulation, &Silent).unwrap();
    let per_variance = SIMULATED_WIDTH as f64 * (DEVIATIONS / (TOLERANCE * simulated.mean[(0, 0)])).powi(2);
    let truth = per_variance * simulated.variance[(0, 0)];
    let truth_error = per_variance * simulated.variance_std_error[(0, 0)];

    let mut options = quick(0);
    options.effort = 0.01;
    let tolerance = Tolerance::Relative(TOLERANCE);
    let found = width(&arch, &x, &BuiltinStatistic::Trace, tolerance, 1e-3, options, &Silent).unwrap();
    assert!(found.doubts.is_empty(), "{found:?}");
    assert!((found.width as f64 - truth).abs() < 4.0 * found.std_error.hypot(truth_error), "{truth}: {found:?}");
}
