//! Training, and the two methods that put a Gaussian on every weight. The audit shares no code with the library.

use std::f64::consts::PI;
use std::num::NonZeroU64;

use cnn_arch::{Silent, support::stream};
use pac_bayes::{Certificate, Method, Optimiser, Training, certify, classify, train};
use serde_json::Value;

use crate::langford_caruana::{DataSet, Net, quick};

const AUDIT_TRIALS: usize = 40_000;

fn coin_kl(q: f64, p: f64) -> f64 {
    q * (q / p).ln() + (1.0 - q) * ((1.0 - q) / (1.0 - p)).ln()
}

/// The point of `(low, high)` at which an increasing function reaches 0.
fn root((mut low, mut high): (f64, f64), function: impl Fn(f64) -> f64) -> f64 {
    for _ in 0..80 {
        let middle = 0.5 * (low + high);
        *if function(middle) < 0.0 { &mut low } else { &mut high } = middle;
    }
    high
}

/// The bound that follows from a stored certificate's own ê and KL, with δ split as the manual says.
fn implied_bound(stored: &Value) -> f64 {
    let number = |path: &str| stored.pointer(path).unwrap().as_f64().unwrap();
    let (error, m, index) =
        (number("/claim/empirical_error"), number("/claim/m"), number("/posterior/weights/prior_index"));
    let delta = number("/settings/delta") / number("/settings/tries") * 0.8 * 6.0 / (PI * index).powi(2);
    root((error, 1.0), |bound| m * coin_kl(error, bound) - number("/claim/kl") - (2.0 * m.sqrt() / delta).ln())
}

/// Names the first figure that plain recomputation does not confirm.
fn audit(stored: &Value, net: Net, data: &DataSet) -> Result<(), &'static str> {
    let number = |path: &str| stored.pointer(path).unwrap().as_f64().unwrap();
    let list = |key: &str| serde_json::from_value::<Vec<f64>>(stored["posterior"]["weights"][key].clone()).unwrap();
    let confirm = |name, holds: bool| if holds { Ok(()) } else { Err(name) };
    let (means, deviations) = (list("means"), list("deviations"));
    confirm("m", number("/claim/m") == data.0.len() as f64)?;

    let prior = 0.1 * 1.1_f64.powf(number("/posterior/weights/prior_index"));
    let term = |(mean, s): (&f64, &f64)| (prior / s).ln() + (s * s + mean * mean) / (2.0 * prior * prior) - 0.5;
    let kl: f64 = means.iter().zip(&deviations).map(term).sum();
    confirm("KL", (0.0..1e-9).contains(&(number("/claim/kl") - kl)))?;

    // With the right share of δ, undoing the Monte Carlo slack leaves a whole number of errors.
    let (at_most, draws) = (number("/claim/empirical_error"), number("/draws"));
    let nats = (number("/settings/tries") / (0.2 * number("/settings/delta"))).ln();
    let measured = root((0.0, at_most), |error| nats - draws * coin_kl(error, at_most));
    confirm("Monte Carlo slack", (measured * draws - (measured * draws).round()).abs() < 1e-4)?;

    let mut rng = stream(0, "audit", 0);
    let pairs = data.0.iter().cycle().take(AUDIT_TRIALS);
    let error = pairs.filter(|pair| net.errs(&means, &deviations, pair, &mut rng)).count() as f64 / AUDIT_TRIALS as f64;
    let std_error = (error * (1.0 - error) * (1.0 / draws + 1.0 / AUDIT_TRIALS as f64)).sqrt();
    confirm("empirical error", (error - measured).abs() < 4.0 * std_error)?;
    confirm("bound", (0.0..1e-9).contains(&(number("/claim/bound") - implied_bound(stored))))
}

#[test]
fn sgd_and_adam_both_learn() {
    let (data, unseen) = (DataSet::draw(1000, 1.0, 0), DataSet::draw(4000, 1.0, 1));
    for net in [Net::Dense, Net::Convolutional] {
        for optimiser in [Optimiser::Sgd, Optimiser::Adam] {
            let (arch, mut training) = (net.arch(), Training::default());
            (training.optimiser, training.epochs) = (optimiser, Some(30));
            let weights = train(&arch, &data.examples(&arch), None, (training, 0), &mut |_, _| {}, &Silent).unwrap();
            let classes = classify(&arch, &weights, &unseen.inputs(&arch));
            let wrong = classes.iter().zip(&unseen.0).filter(|(class, example)| **class != Some(example.1)).count();
            // No classifier errs less than 0.159, and a guess errs 0.5.
            assert!(wrong < 4000 / 5, "{net:?} by {optimiser:?}: {wrong} wrong");
        }
    }
}

#[test]
fn plain_code_confirms_each_figure_and_catches_a_halved_kl() {
    let data = DataSet::draw(1000, 1.0, 2);
    for net in [Net::Dense, Net::Convolutional] {
        for method in [Method::Sensitivity, Method::Optimized] {
            let (arch, mut request) = (net.arch(), quick(method, 30, 20_000));
            request.settings.tries = NonZeroU64::new(3).unwrap();
            let examples = data.examples(&arch);
            let certificate = certify(&arch, &examples, &request, None, &Silent).unwrap().certificate;
            assert!(certificate.claim.bound < 0.5, "{net:?} by {method:?}: {:?}", certificate.claim);
            let mut stored = serde_json::to_value(&certificate).unwrap();
            assert_eq!(audit(&stored, net, &data), Ok(()), "{net:?} by {method:?}");

            // What a library that halved KL would have written: the bound agrees with the wrong figure.
            stored["claim"]["kl"] = (certificate.claim.kl / 2.0).into();
            stored["claim"]["bound"] = (implied_bound(&stored) + 1e-12).into();
            assert_eq!(audit(&stored, net, &data), Err("KL"));
            let forged: Certificate = serde_json::from_value(stored).unwrap();
            assert_eq!(forged.verify(&arch, &examples, None, &Silent).unwrap().problems.len(), 2);
        }
    }
}

#[test]
fn a_learnt_prior_is_blind_to_the_starting_weights_and_pays_its_own_kl() {
    let (arch, mut request) = (Net::Dense.arch(), quick(Method::Optimized, 30, 20_000));
    let examples = DataSet::draw(1000, 1.0, 3).examples(&arch);
    request.prior_fraction = 0.5;
    let certified = certify(&arch, &examples, &request, None, &Silent).unwrap();
    let claim = certified.certificate.claim;
    assert!(claim.m == 500 && claim.bound < 0.35 && certified.hold_out.unwrap().bound < 0.3, "{certified:?}");

    let stored = serde_json::to_value(&certified.certificate).unwrap()["posterior"]["weights"].take();
    let grid = 0.001 * 1.1_f64.powf(stored["prior_index"].as_f64().unwrap());
    let term = |i: usize| {
        let [mean, s, centre] = ["means", "deviations", "learnt_centre"].map(|key| stored[key][i].as_f64().unwrap());
        let fan_in: f64 = match i {
            25 | 51 | 54 => 1.0,
            52 | 53 => 2.0,
            _ => 25.0,
        };
        let prior = grid / fan_in.sqrt();
        (prior / s).ln() + (s * s + (mean - centre).powi(2)) / (2.0 * prior * prior) - 0.5
    };
    assert!((claim.kl - (0..55).map(term).sum::<f64>()).abs() < 1e-9);

    request.start = Some(vec![0.5; 55]);
    let started = certify(&arch, &examples, &request, None, &Silent).unwrap().certificate;
    let started = serde_json::to_value(started).unwrap()["posterior"]["weights"].take();
    assert_eq!(started["learnt_centre"], stored["learnt_centre"]);
    assert_ne!(started["means"], stored["means"]);
}

#[test]
fn the_number_of_threads_changes_nothing() {
    // Wide enough that a minibatch is shared among the threads, and that the sensitivities are linearised.
    let arch = Net::Dense.arch().with_width(100).unwrap();
    let examples = DataSet::draw(128, 1.0, 4).examples(&arch);
    for method in [Method::Sensitivity, Method::Optimized] {
        let [one, three] = [1, 3].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| certify(&arch, &examples, &quick(method, 3, 600), None, &Silent).unwrap().certificate)
        });
        assert_eq!(one, three);
    }
}
