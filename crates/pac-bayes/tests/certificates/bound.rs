use pac_bayes::{
    Bound,
    BoundForm::{LangfordSeeger, Maurer},
    CertifyError, Delta, bernoulli_kl, kl_inverse,
};
use proptest::{prelude::*, test_runner::RngSeed};

/// The last column comes from bisection at 50 digits, rounded down.
#[test]
fn bounds_lie_just_above_their_exact_values() {
    for (error, kl, m, delta, form, exact) in [
        (0.3, 2.0, 1_000_000_000, 0.05, Maurer, 0.3000821091831415),
        (0.999, 0.5, 20_000, 0.05, Maurer, 0.9996787571168153),
        (0.1, 10000000.0, 500, 0.05, LangfordSeeger, 0.9999999999999999),
        (0.0135, 41.7, 30_000, 0.025, Maurer, 0.021388193117359285),
        (0.02, 1500.0, 100, 0.05, Maurer, 0.9999998082933983),
        (0.2, 12.5, 100, 0.05, LangfordSeeger, 0.5068902396775661),
        (0.05, 30.0, 60_000, 1e-305, LangfordSeeger, 0.09184016537905995),
        (0.0, 0.0, 1_000, 0.05, LangfordSeeger, 0.009855599157285205),
    ] {
        let bound = Bound::new(error, kl, m, Delta::try_from(delta).unwrap(), form).unwrap().value;
        assert!(exact < bound && bound < exact + 2e-12 && bound <= 1.0, "{bound} against {exact}");
    }
}

#[test]
fn the_inverse_has_its_closed_forms_at_the_ends() {
    assert!((kl_inverse(0.0, 0.3) - (1.0 - (-0.3f64).exp())).abs() < 2e-12);
    assert!((0.25..0.25 + 2e-12).contains(&kl_inverse(0.25, 0.0)));
    for (q, budget) in [(1.0, 0.0), (0.2, f64::INFINITY), (0.2, f64::NAN), (f64::NAN, 0.1)] {
        assert_eq!(kl_inverse(q, budget), 1.0);
    }
}

#[test]
fn impossible_figures_are_refused() {
    for delta in [0.0, 1.0, -0.1, f64::NAN] {
        assert!(matches!(Delta::try_from(delta), Err(CertifyError::Delta(_))));
    }
    let bound = |error, kl, m, form| Bound::new(error, kl, m, Delta::default(), form);
    assert!(matches!(bound(1.5, 1.0, 100, Maurer), Err(CertifyError::EmpiricalError(_))));
    assert!(matches!(bound(0.1, f64::NAN, 100, Maurer), Err(CertifyError::Divergence(_))));
    assert!(matches!(bound(0.1, 1.0, 7, Maurer), Err(CertifyError::TooFewExamples { least: 8, found: 7 })));
    assert!(matches!(bound(0.1, 1.0, 0, LangfordSeeger), Err(CertifyError::TooFewExamples { .. })));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_inverse_overshoots_but_barely(q in 0.0..1.0f64, exponent in -12.0..1.0f64) {
        let budget = 10f64.powf(exponent);
        let p = kl_inverse(q, budget);
        prop_assert!(bernoulli_kl(q, p) >= budget);
        prop_assert!(bernoulli_kl(q, (p - 2e-12).max(q)) <= budget);
        prop_assert!(p <= q + (budget / 2.0).sqrt() + 2e-12, "Pinsker's inequality");
    }
}
