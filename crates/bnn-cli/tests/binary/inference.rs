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
    scratch.assert_refused(&format!("certify {DATA}"), &["net.toml", "max_pool", "last-layer"]);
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

#[test]
fn pooling_between_activations_is_sampled_so_it_warns_and_is_not_certified() {
    let scratch = with_two_classes();
    let flatten = r#"{ type = "flatten" },"#;
    scratch.write("net.toml", pooled_network(1).replace(flatten, &format!(r#"{{ type = "abs" }}, {flatten}"#)));
    scratch.assert_refused(&format!("certify {DATA}"), &["net.toml", "between two activations"]);

    scratch.save("x.npy", &[2, 16], &wiggles(32));
    scratch.save("y.npy", &[2], &[-1.0, 1.0]);
    let found = scratch.json(&format!("posterior {DATA} --x-test x.npy --noise-var 0.1"));
    assert!(found["warnings"].to_string().contains("sampled"), "{found}");
}

#[test]
fn a_kernel_from_quadrature_has_an_allowance_and_is_certified() {
    let scratch = Scratch::new();
    scratch.save("x.npy", &[8, 3], &wiggles(24));
    scratch.save("y.npy", &[8], &[-1.0, 1.0].repeat(4));
    let error = |activations: &str| {
        let dense = r#"{ type = "dense", channels = 1 }"#;
        let input = "input = { channels = 3, shape = [] }";
        scratch.write("net.toml", format!("{input}\nlayers = [{dense}, {activations}, {dense}]"));
        numbers(&scratch.json(&format!("certify {DATA}"))["empirical_error"])[0]
    };
    // The same function twice: softplus is positive, but the chain has no closed form.
    let closed = error(r#"{ type = "softplus" }"#);
    let integrated = error(r#"{ type = "softplus" }, { type = "abs" }"#);
    assert!((integrated - closed).abs() < 1e-2, "{integrated} against {closed}");
    let arch = cnn_arch::Architecture::from_toml(&std::fs::read_to_string(scratch.path("net.toml")).unwrap()).unwrap();
    assert_eq!(gp_kernel::Kernel::new(&arch, Default::default()).unwrap().quadrature_error(), 1e-9);
}
