//! Paths that no descent from the limit finds: an early, narrow layer collapses under a bounded activation.

use cnn_arch::Silent;
use gp_kernel::Mat;
use ldp_rate::{BuiltinStatistic, CheckOutcome, Event, Side, last_kernel_rate, learnt_kernels, tail};

use crate::support::{dense, inputs, limit, log_chi_square_tail, network, quick};

/// For sines of variance 9 in layers of 16 and 64 channels, on an input of 1: the rate of a last kernel of 1, by
/// dynamic programming over scalar kernels, and log₁₀ P of at most 1, by convolving the channels' law.
const RATE: f64 = 1.7819;
const LOG10_PROBABILITY: f64 = -13.19;
/// Half of the last digit of each.
const ROUNDING: [f64; 2] = [5e-5, 5e-3];

fn sines(kind: &str) -> String {
    [16, 64, 1].map(|channels| format!("{{{kind}, channels={channels}, weight_var=9}}")).join(", {type='sin'}, ")
}

#[test]
fn one_input_collapses_among_several() {
    // A mask of one tap treats each site as an input of its own.
    for (input, kind) in [("channels=1, shape=[]", "type='dense'"), ("channels=1, shape=[2]", "type='conv', kernel=1")]
    {
        let (arch, x) = network(input, &sines(kind), &[1.0, -0.6, 1.7, 0.4]);
        let event = Event::new(&BuiltinStatistic::Entry(0, 0), Side::Below, 1.0);
        let found = tail(&arch, &x, event, quick(0), &Silent).unwrap();
        assert!(found.doubts.is_empty(), "{found:?}");
        assert!((found.rate.value - RATE).abs() < 4.0 * found.rate.std_error + ROUNDING[0], "{found:?}");
        assert!((found.log10_probability - LOG10_PROBABILITY).abs() < 4.0 * found.log10_std_error + ROUNDING[1]);
        assert!(found.rate.checks.iter().chain(&found.checks).all(|check| check.outcome == CheckOutcome::Agreed));
        assert_eq!([found.rate.checks.len(), found.checks.len()], [1, 1]);
    }
}

#[test]
fn a_whole_kernel_collapses_under_a_circular_mask() {
    // On a constant image every site is the same, so the kernel is one number times a matrix of ones.
    let (arch, x) = network("channels=1, shape=[4]", &sines("type='conv', kernel=3, padding='circular'"), &[1.0; 4]);
    let found = last_kernel_rate(&arch, &x, Mat::full(4, 4, 1.0).as_ref(), quick(0), &Silent).unwrap();
    assert!(found.doubts.is_empty() && found.dearest_layer() == Some(0), "{found:?}");
    assert!((found.value - RATE).abs() < 4.0 * found.std_error + ROUNDING[0], "{found:?}");
}

#[test]
fn a_collapse_that_saves_little_is_still_found() {
    // By dynamic programming. Another local optimum, with a quarter of the first layer's cost, has the rate 5.33.
    const LEAST_RATE: f64 = 5.2115;
    let layers = [1, 64, 100, 1].map(|channels| format!("{{type='dense', channels={channels}, weight_var=25}}"));
    let (arch, x) = network("channels=3, shape=[]", &layers.join(", {type='sigmoid'}, "), &[-1.3609, 2.1616, 1.3006]);
    for seed in 0..3 {
        let found = last_kernel_rate(&arch, &x, Mat::full(1, 1, 6.67018).as_ref(), quick(seed), &Silent).unwrap();
        assert!((found.value - LEAST_RATE).abs() < 4.0 * found.std_error && found.std_error < 0.03, "{found:?}");
    }
}

#[test]
fn channels_far_out_in_the_prior_are_found_or_owned_up_to() {
    // By quadrature of the dual problem. A ninth of the channels lie beyond five deviations; without them it is 31.06.
    const LEAST_COST: f64 = 17.67;
    let layers = "{type='dense', channels=64}, {type='sin'}, {type='dense', channels=1}";
    let (arch, x) = network("channels=1, shape=[]", layers, &[-0.5, 0.41, 0.03]);
    let y = Mat::from_fn(3, 1, |row, _| [-0.13, -0.27, 0.73][row]);
    let found = learnt_kernels(&arch, &x, y.as_ref(), 0.01, quick(0), &Silent).unwrap();
    assert!(!found.doubts.is_empty() || (found.value - LEAST_COST).abs() < 4.0 * found.std_error + 0.005, "{found:?}");
}

/// log₁₀ of the chance that the variance of a linear network falls to `ratio` times its limit. That ratio is a product
/// of χ²_C / C, so its logarithm's density is a convolution.
fn log10_linear_lower_tail(widths: &[usize], ratio: f64) -> f64 {
    const STEP: f64 = 0.02;
    const LARGEST_LOG: f64 = 4.0;
    let lowest = ratio.ln() - LARGEST_LOG * widths.len() as f64;
    let grid: Vec<f64> = (0..((LARGEST_LOG - lowest) / STEP) as usize).map(|k| lowest + STEP * k as f64).collect();
    let density = |width: usize, u: f64| {
        let shape = 0.5 * width as f64;
        (shape * (shape.ln() + u - u.exp()) - libm::lgamma(shape)).exp()
    };
    // The chance that the layers so far bring the logarithm to each point of the grid or below.
    let first_tail = |&u: &f64| log_chi_square_tail(widths[0] as f64, widths[0] as f64 * u.exp(), Side::Below).exp();
    let mut below: Vec<f64> = grid.iter().map(first_tail).collect();
    for &width in &widths[1..] {
        let convolved =
            |&u: &f64| grid.iter().zip(&below).map(|(v, chance)| STEP * chance * density(width, u - v)).sum();
        below = grid.iter().map(convolved).collect();
    }
    below[((ratio.ln() - lowest) / STEP).round() as usize].log10()
}

#[test]
fn layers_that_share_a_collapse_in_any_proportion_all_count() {
    for (widths, ratio) in [(&[4, 4][..], 1e-12), (&[2, 2, 2], 1e-12), (&[4, 5], 1e-10), (&[3, 3, 50], 1e-10)] {
        let arch = dense(2, widths, "identity");
        let x = inputs(&arch, 1);
        let event = Event::new(&BuiltinStatistic::Trace, Side::Below, ratio * limit(&arch, &x)[(0, 0)]);
        let found = tail(&arch, &x, event, quick(0), &Silent).unwrap();
        let miss = found.log10_probability - log10_linear_lower_tail(widths, ratio);
        assert!(found.doubts.is_empty() && found.log10_std_error < 0.03, "{found:?}");
        assert!(miss.abs() < 4.0 * found.log10_std_error, "{widths:?}: {miss} off in {found:?}");
    }
}

#[test]
fn a_cosine_layer_shares_a_collapse_with_the_next() {
    // By dynamic programming over scalar kernels, and a sampler that it guides.
    const LOG10_TRUTH: f64 = -15.176;
    const TRUTH_ERROR: f64 = 0.011;
    let stages = [
        (8, 25.0, "cos"),
        (64, 2.0, "cos"),
        (8, 25.0, "cos"),
        (8, 2.0, "leaky_relu"),
        (8, 4.0, "cos"),
        (8, 25.0, "cos"),
        (2, 0.5, "cos"),
        (8, 25.0, "cos"),
        (8, 25.0, "tanh"),
        (100, 25.0, "cos"),
    ];
    let hidden = stages.map(|(channels, variance, activation)| {
        format!("{{type='dense', channels={channels}, weight_var={variance}}}, {{type='{activation}'}},")
    });
    let layers = hidden.concat() + "{type='dense', channels=1, weight_var=9}";
    let (arch, x) = network("channels=3, shape=[]", &layers, &[0.380624, -1.209199, -0.382380]);
    let found =
        tail(&arch, &x, Event::new(&BuiltinStatistic::Trace, Side::Above, 8.848656), quick(0), &Silent).unwrap();
    assert!(
        (found.log10_probability - LOG10_TRUTH).abs() < 4.0 * found.log10_std_error.hypot(TRUTH_ERROR),
        "{found:?}"
    );
    assert!(found.log10_std_error < 0.06, "{found:?}");
}

#[test]
fn earlier_layers_grow_so_that_a_later_one_can_switch_off() {
    // By dynamic programming. A collapse of the first layer, which the others then share, has the rate 0.722.
    const LEAST_RATE: f64 = 0.6687;
    const TRUTH_ERROR: f64 = 5e-4;
    let stages = [(5, 9, "gelu"), (3, 2, "gelu"), (3, 2, "gelu"), (3, 2, "identity"), (3, 2, "gelu"), (8, 2, "gelu")];
    let hidden = stages.map(|(channels, variance, activation)| {
        format!("{{type='dense', channels={channels}, weight_var={variance}}}, {{type='{activation}'}},")
    });
    let layers = hidden.concat() + "{type='dense', channels=1, weight_var=9}";
    let (arch, x) = network("channels=1, shape=[]", &layers, &[-0.490904]);
    let found = last_kernel_rate(&arch, &x, Mat::full(1, 1, 6.77541e-4).as_ref(), quick(0), &Silent).unwrap();
    assert!((found.value - LEAST_RATE).abs() < 4.0 * found.std_error.hypot(TRUTH_ERROR), "{found:?}");
    assert!(found.doubts.is_empty() && found.dearest_layer() == Some(4), "{found:?}");
}

#[test]
fn earlier_layers_grow_so_that_the_last_can_switch_off() {
    // By dynamic programming over the first input's scalar kernels.
    const LEAST_RATE: f64 = 4.945;
    const TRUTH_ERROR: f64 = 2.5e-3;
    let hidden = [0.5, 2.0, 0.5]
        .map(|variance| format!("{{type='dense', channels=5, weight_var={variance}, bias_var=0.1}}, {{type='gelu'}},"));
    let layers = hidden.concat() + "{type='dense', channels=1, weight_var=0.5, bias_var=0.1}";
    let (arch, x) = network("channels=3, shape=[]", &layers, &[-1.21490, -0.39229, 0.71511]);
    let event = Event::new(&BuiltinStatistic::Trace, Side::Below, 0.10000000039601899);
    let rate = tail(&arch, &x, event, quick(0), &Silent).unwrap().rate;
    assert!((rate.value - LEAST_RATE).abs() < 4.0 * rate.std_error.hypot(TRUTH_ERROR), "{rate:?}");
    assert!(rate.std_error < 0.05, "{rate:?}");
}

#[test]
fn a_sine_that_collapses_beyond_its_samples_is_right_or_in_doubt() {
    // By dynamic programming. The last layer alone would give 66.
    const LEAST_RATE: f64 = 22.661;
    let hidden = [(2, "sin"), (100, "abs"), (100, "sin")].map(|(channels, activation)| {
        format!("{{type='dense', channels={channels}, weight_var=25, bias_var=0.01}}, {{type='{activation}'}},")
    });
    let layers = hidden.concat() + "{type='dense', channels=1, bias_var=0.01}";
    let (arch, x) = network("channels=2, shape=[]", &layers, &[-0.908442, -0.375420]);
    let rate = last_kernel_rate(&arch, &x, Mat::full(1, 1, 0.0494301).as_ref(), quick(0), &Silent).unwrap();
    let is_right = (rate.value - LEAST_RATE).abs() < 4.0 * rate.std_error;
    assert!(is_right || rate.doubts.iter().any(|doubt| doubt.contains("hidden layer 1 has sin")), "{rate:?}");
}
