//! An infinite rate is given exactly when no network can do it.

use cnn_arch::{Architecture, Inputs, Silent};
use gp_kernel::Mat;
use ldp_rate::{BuiltinStatistic, Event, Side, Tail, TailMethod, last_kernel_rate, tail};

use crate::support::{network, quick};

fn after_relu(bias: f64, activation: &str) -> (Architecture, Inputs) {
    let layers = format!(
        "{{type='dense', channels=4}}, {{type='relu'}}, {{type='dense', channels=4, bias_var={bias}}}, \
         {{type='{activation}'}}, {{type='dense', channels=1}}"
    );
    network("channels=1, shape=[]", &layers, &[1.0])
}

fn chance((arch, x): &(Architecture, Inputs), statistic: &BuiltinStatistic, side: Side, threshold: f64) -> Tail {
    tail(arch, x, Event::new(statistic, side, threshold), quick(0), &Silent).unwrap()
}

fn assert_chance(found: &Tail, truth: f64) {
    assert!(found.rate.unreachable.is_none(), "{found:?}");
    assert!((found.log10_probability - truth.log10()).abs() < 4.0 * found.log10_std_error, "{found:?}");
}

#[test]
fn a_bias_keeps_later_kernels_from_vanishing() {
    let net = after_relu(0.01, "identity");
    let rate = last_kernel_rate(&net.0, &net.1, Mat::zeros(1, 1).as_ref(), quick(0), &Silent).unwrap();
    assert_eq!(rate.value, f64::INFINITY);
    assert_eq!(chance(&net, &BuiltinStatistic::Trace, Side::Below, 0.0).method, TailMethod::Impossible);
}

#[test]
fn a_sign_vanishes_only_if_its_input_can() {
    let below_half = |bias| chance(&after_relu(bias, "sign"), &BuiltinStatistic::Trace, Side::Below, 0.5);
    assert_chance(&below_half(0.0), 0.5_f64.powi(4));
    assert_eq!(below_half(0.1).method, TailMethod::Impossible);
}

#[test]
fn overlapping_windows_can_share_every_maximum() {
    let layers = "{type='conv', channels=3, kernel=1}, {type='max_pool', window=2, stride=1}, \
                  {type='conv', channels=1, kernel=1}";
    let net = network("channels=3, shape=[3]", layers, &[1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]);
    assert_chance(&chance(&net, &BuiltinStatistic::Correlation(0, 1), Side::Above, 1.0), 3.0_f64.powi(-3));
}

#[test]
fn nearly_parallel_inputs_can_differ_in_sign() {
    let layers = "{type='dense', channels=4}, {type='sign'}, {type='dense', channels=1}";
    let target = Mat::from_fn(2, 2, |i, j| if i == j { 1.0 } else { 0.8 });
    let rate = |angle: f64| {
        let (arch, x) = network("channels=2, shape=[]", layers, &[1.0, 0.0, angle.cos(), angle.sin()]);
        last_kernel_rate(&arch, &x, target.as_ref(), quick(0), &Silent).unwrap()
    };
    assert_eq!(rate(0.0).value, f64::INFINITY);
    // The share of channels whose signs differ is binomial.
    let (found, differ) = (rate(4e-3), 4e-3 / std::f64::consts::PI);
    let truth = 0.1 * (0.1 / differ).ln() + 0.9 * (0.9 / (1.0 - differ)).ln();
    assert!(found.doubts.is_empty() && (found.value - truth).abs() < 4.0 * found.std_error, "{found:?}");
    // No sample falls on so thin a sliver, and the result must say that it is not the rate.
    let unseen = rate(4e-5);
    assert!(unseen.unreachable.is_none() && unseen.std_error.is_infinite() && !unseen.doubts.is_empty(), "{unseen:?}");
}

#[test]
fn a_narrow_layer_reaches_an_edge_that_a_wide_one_cannot() {
    let correlated = |channels: usize| {
        let layers = format!(
            "{{type='dense', channels={channels}}}, {{type='dense', channels=8}}, {{type='dense', channels=1}}"
        );
        network("channels=2, shape=[]", &layers, &[1.0, 0.0, 0.0, 1.0])
    };
    let at_one = |channels| chance(&correlated(channels), &BuiltinStatistic::Correlation(0, 1), Side::Above, 1.0);
    // One channel makes the two inputs proportional, and as likely of one sign as of the other.
    assert_chance(&at_one(1), 0.5);
    assert_eq!(at_one(8).method, TailMethod::Impossible);
}

#[test]
fn equal_inputs_stay_equal_where_the_rest_is_lost_in_rounding() {
    let layers = "{type='dense', channels=64, bias_var=1}, {type='tanh'}, {type='dense', channels=1}";
    let line: Vec<f64> = (0..10).chain([3]).map(|point| 0.2 * f64::from(point) - 1.0).collect();
    let (arch, x) = network("channels=1, shape=[]", layers, &line);
    let target = Mat::<f64>::identity(11, 11) * 0.5;
    let rate = last_kernel_rate(&arch, &x, target.as_ref(), quick(0), &Silent).unwrap();
    assert!(rate.unreachable.is_some_and(|reason| reason.contains("subspace")));
}
