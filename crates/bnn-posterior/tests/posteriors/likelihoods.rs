//! The likelihoods, against known densities and finite differences.

use std::f64::consts::PI;

use bnn_posterior::{Bernoulli, Gaussian, Likelihood, Softmax, StudentT};

#[test]
fn gradients_match_finite_differences_at_every_scale() {
    let student = StudentT::new(3.5, 0.3).unwrap();
    let cases: [(&dyn Likelihood, &[f64], &[f64]); 5] = [
        (&Bernoulli, &[0.7], &[0.0]),
        (&Bernoulli, &[0.7], &[1.0]),
        (&Softmax, &[0.7, -1.1, 0.2], &[0.0]),
        (&Softmax, &[0.7, -1.1, 0.2], &[2.0]),
        (&student, &[0.7, -1.1, 0.0], &[0.1, 2.0, 0.0]),
    ];
    for (likelihood, outputs, target) in cases {
        for scale in [1.0_f64, -3.0, 1e3, -1e200] {
            let outputs: Vec<f64> = outputs.iter().map(|output| output * scale).collect();
            let mut gradient = vec![f64::NAN; outputs.len()];
            likelihood.gradient(&outputs, target, &mut gradient);
            for (k, slope) in gradient.iter().enumerate() {
                let step = 1e-5 * scale.abs();
                let at = |shift: f64| {
                    let mut moved = outputs.clone();
                    moved[k] += shift;
                    likelihood.log_density(&moved, target)
                };
                let difference = (at(step) - at(-step)) / (2.0 * step);
                assert!((slope - difference).abs() < 1e-7 * (slope.abs() + 1.0 / scale.abs()), "{outputs:?}, {k}");
            }
        }
    }
}

#[test]
fn class_probabilities_follow_the_odds() {
    let odds = 3_f64.ln();
    assert!((Bernoulli.probabilities(&[odds])[0] - 0.75).abs() < 1e-15);
    assert!((Bernoulli.log_density(&[odds], &[0.0]) - 0.25_f64.ln()).abs() < 1e-15);
    assert!((Softmax.probabilities(&[0.0, odds, 0.0])[1] - 0.6).abs() < 1e-15);
    assert!((Softmax.log_density(&[0.0, odds, 0.0], &[2.0]) - 0.2_f64.ln()).abs() < 1e-15);
    assert_eq!(Softmax.probabilities(&[1e300, 1e300, -1e300]), [0.5, 0.5, 0.0]);
    assert_eq!([-1e300, 1e300].map(|output| Bernoulli.probabilities(&[output])[0]), [0.0, 1.0]);
    assert_eq!(Bernoulli.log_density(&[-1e300], &[1.0]), -1e300);
}

#[test]
fn student_noise_runs_from_cauchy_to_gaussian() {
    let density = |degrees: f64| StudentT::new(degrees, 4.0).unwrap().log_density(&[1.0], &[4.0]);
    assert!((density(1.0) - (2.0 / (PI * 13.0)).ln()).abs() < 1e-14);
    assert!((density(1e15) - Gaussian::new(4.0).unwrap().log_density(&[1.0], &[4.0])).abs() < 1e-13);
    assert!((density(1e4) - density(1e4 + 1e-6)).abs() < 1e-10);
}

#[test]
fn bad_classes_and_settings_are_refused() {
    for class in [-1.0, 0.5, 2.0] {
        assert!(Bernoulli.check(1, &[class]).is_err() && Softmax.check(2, &[class]).is_err());
    }
    assert!(Bernoulli.check(2, &[0.0]).is_err() && Softmax.check(1, &[0.0]).is_err());
    for bad in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert!(StudentT::new(bad, 1.0).is_err() && StudentT::new(4.0, bad).is_err());
    }
}
