//! `bound`, `certify` and `posterior`, as a user meets them.

use crate::support::{Scratch, numbers, pooled_network, wiggles, with_network};

const DATA: &str = "--method gp --arch net.toml --x x.npy --y y.npy";

/// Sixty images whose sign is their label, in `x.npy` and `y.npy`.
fn with_two_classes() -> Scratch {
    let scratch = with_network();
    let labels: Vec<f64> = (0..60).map(|i| if i % 2 == 0 { -1.0 } else { 1.0 }).collect();
    let pixels: Vec<f64> = wiggles(960).iter().enumerate().map(|(i, noise)| labels[i / 16] + 0.3 * noise).collect();
    scratch.save("x.npy", &[60, 16], &pixels);
    scratch.save("y.npy", &[60], &labels);
    scratch
}

#[test]
fn a_certificate_is_the_bound_of_its_own_figures_at_its_share_of_delta() {
    let scratch = with_two_classes();
    let found = scratch.json(&format!("certify {DATA} --delta 0.08 --tries 5 --x-test x.npy --y-test y.npy"));
    let (error, kl) = (&found["empirical_error"], &found["kl"]);
    let expected = scratch.json(&format!("bound --empirical {error} --kl {kl} --m 60 --delta 0.001"));
    let bound = numbers(&found["bound"])[0];
    assert!((bound - numbers(&expected["bound"])[0]).abs() < 1e-12 && bound < 0.5, "{found}");
    assert!(numbers(&found["test_error"])[0] < bound);
    assert_eq!((&found["delta"], &found["vacuous"]), (&0.08.into(), &false.into()));
}

#[test]
fn a_certificate_names_its_assumption_and_admits_being_vacuous() {
    let scratch = with_two_classes();
    scratch.save("x.npy", &[60, 16], &[1.0; 960]);
    let text = scratch.text(&format!("certify {DATA}"));
    assert!(text.contains("vacuous") && text.contains("independent draws"), "{text}");
}

#[test]
fn what_cannot_be_certified_is_refused() {
    let scratch = with_two_classes();
    scratch.assert_refused(&format!("certify {DATA} --delta 1"), &["--delta", "between 0 and 1"]);
    scratch.assert_refused(&format!("certify {DATA} --tries 0"), &["--tries"]);
    scratch.write("net.toml", pooled_network(1).replace("avg_pool", "max_pool"));
    scratch.assert_refused(&format!("certify {DATA}"), &["net.toml", "max_pool", "avg_pool"]);
    scratch.assert_refused("bound --empirical 0.1 --kl 1 --m 7", &["--m", "8", "langford-seeger"]);
}

#[test]
fn predicted_labels_are_spelt_as_given_and_jitter_is_reported() {
    let scratch = with_two_classes();
    let run = |noise| scratch.json(&format!("posterior {DATA} --x-test x.npy --labels --noise-var {noise}"));
    let found = run("0.1");
    assert_eq!(numbers(&found["predicted"]), [-1.0, 1.0].repeat(30));
    assert_eq!(found["jitter"], 0.0);

    scratch.save("x.npy", &[60, 16], &[1.0; 960]);
    let found = run("1e-30");
    assert!(numbers(&found["jitter"])[0] > 0.0 && found["warnings"].to_string().contains("jitter"));
    scratch.assert_refused(&format!("posterior {DATA} --x-test x.npy --noise-var 0"), &["--noise-var", "positive"]);
}
