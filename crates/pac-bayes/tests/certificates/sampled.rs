use std::num::NonZeroU64;

use cnn_arch::Silent;
use pac_bayes::{Bound, BoundForm, Delta, Settings, StochasticClassifier, certify_sampled, kl_inverse};
use rand::{Rng, RngExt};

/// Errs on a fifth of its draws.
struct Coin;

impl StochasticClassifier for Coin {
    fn examples(&self) -> u64 {
        500
    }

    fn kl(&self) -> f64 {
        7.0
    }

    fn sample_error(&self, rng: &mut dyn Rng) -> f64 {
        f64::from(rng.random_bool(0.2))
    }

    fn prior_weight(&self) -> f64 {
        0.25
    }
}

#[test]
fn a_sampled_certificate_pays_for_its_draws_its_grid_and_its_tries() {
    let settings = Settings::new(Delta::try_from(0.1).unwrap(), NonZeroU64::new(2).unwrap());
    let guarantee = certify_sampled(&Coin, NonZeroU64::new(10_000).unwrap(), 0, &settings, &Silent).unwrap();
    let mean = guarantee.bound.empirical_error - guarantee.empirical_slack;
    assert!((mean - 0.2).abs() < 4.0 * (0.2 * 0.8 / 1e4f64).sqrt());

    // A try has 0.05: 0.01 for the draws, and a quarter of the other 0.04 for this prior.
    let error = kl_inverse(mean, 100f64.ln() / 1e4);
    let expected = Bound::new(error, 7.0, 500, Delta::try_from(0.01).unwrap(), BoundForm::Maurer).unwrap();
    assert!((guarantee.bound.value - expected.value).abs() < 1e-11);
}
