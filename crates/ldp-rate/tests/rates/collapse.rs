//! Paths that no descent from the limit finds: an early, narrow layer collapses under a bounded activation.

use cnn_arch::Silent;
use gp_kernel::Mat;
use ldp_rate::{BuiltinStatistic, CheckOutcome, Event, Side, last_kernel_rate, learnt_kernels, tail};

use crate::support::{network, quick};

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
