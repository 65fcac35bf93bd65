//! Summaries of samples, with and without weights.

use std::f64::consts::LN_2;

use bnn_numerics::{
    Moments, effective_size, effective_size_of_normalised, log_mean_exp, log_softmax, log_sum_exp, median, softmax,
};

#[test]
fn weights_far_beyond_overflow_keep_their_ratios() {
    for shift in [-1000.0, 0.0, 1000.0] {
        let log_weights = [1.0, 3.0, 0.0, 4.0].map(|weight: f64| shift + weight.ln());
        assert!((log_sum_exp(&log_weights) - shift - 3.0 * LN_2).abs() < 1e-12);
        assert!((log_mean_exp(&log_weights) - shift - LN_2).abs() < 1e-12);
        assert!((effective_size(&log_weights) - 64.0 / 26.0).abs() < 1e-12);

        let mut shares = log_weights;
        assert_eq!(softmax(&mut shares), log_sum_exp(&log_weights));
        assert!((shares[1] - 0.375).abs() < 1e-12 && shares[2] == 0.0);
        assert!((effective_size_of_normalised(&shares) - 64.0 / 26.0).abs() < 1e-12);
    }
    assert_eq!(log_softmax(&[1e300, 1e300], 0), -LN_2);
}

#[test]
fn no_weight_at_all_has_the_logarithm_minus_infinity() {
    assert_eq!(log_sum_exp(&[]), f64::NEG_INFINITY);
    assert_eq!(log_sum_exp(&[f64::NEG_INFINITY; 2]), f64::NEG_INFINITY);
}

#[test]
fn a_large_mean_costs_the_variance_no_precision() {
    let moments = Moments::of([1.0, 2.0, 3.0, 6.0].into_iter().map(|value| 1e12 + value));
    assert_eq!(moments.mean, 1e12 + 3.0);
    assert_eq!(moments.variance, 14.0 / 3.0);
    assert_eq!(moments.std_error(), (14.0_f64 / 12.0).sqrt());
    assert!(Moments::of([1.0].into_iter()).variance.is_nan());
}

#[test]
fn the_median_is_the_middle_of_the_sorted_sample() {
    assert_eq!(median(vec![9.0, 1.0, 2.0]), Some(2.0));
    assert_eq!(median(vec![9.0, 1.0, 2.0, 3.0]), Some(2.5));
    assert_eq!(median(Vec::new()), None);
}
