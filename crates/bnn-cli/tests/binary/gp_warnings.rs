//! What `posterior --method gp` says when the targets, the noise or the kernel are of the wrong size.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::{Scratch, numbers, wiggles};

/// Runs on one of the stored data sets.
fn posterior(name: &str, flags: &str) -> Value {
    let scratch = Scratch::new();
    for file in ["toml", "npz"].map(|extension| format!("{name}.{extension}")) {
        fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/gp").join(&file), scratch.path(&file)).unwrap();
    }
    let data = format!("--arch {name}.toml --x {name}.npz:x --y {name}.npz:y --x-test {name}.npz:xt");
    scratch.json(&format!("posterior --method gp {data} {flags}"))
}

fn warns(found: &Value, words: &str) -> bool {
    found["warnings"].to_string().contains(words)
}

#[test]
fn targets_of_the_wrong_size_are_named_with_a_cure_that_works() {
    for (name, fault) in [("large", "targets are too large"), ("tiny", "targets are too small")] {
        for flags in ["", "--noise-var 0.01"] {
            let found = posterior(name, flags);
            assert!(warns(&found, fault) && warns(&found, "--fit-scale"), "{found}");
            assert_eq!(found["warnings"].as_array().unwrap().len(), 1, "{found}");
        }
        assert_eq!(posterior(name, "--fit-scale")["warnings"], serde_json::json!([]));
    }
}

#[test]
fn a_mean_is_accurate_or_rounding_is_blamed() {
    // The last means, by 50-digit arithmetic.
    let found = posterior("large", "--noise-var 1e-6");
    assert!((numbers(&found["mean"])[3] + 14_504.257_261).abs() < 1e-3 && !warns(&found, "rounding"), "{found}");
    let found = posterior("large", "--noise-var 1e-12");
    assert!((numbers(&found["mean"])[3] + 1_185.047_734).abs() < 1e-3 || warns(&found, "rounding"), "{found}");
}

#[test]
fn the_evidence_of_noiseless_targets_reaches_its_maximum() {
    let found = posterior("noiseless", "--fit-scale");
    assert!((numbers(&found["log_evidence"])[0] + 55.0).abs() < 0.05, "{found}");
    assert!((numbers(&found["output_scale"])[0] - 653.0).abs() < 1.0 && numbers(&found["noise_var"])[0] < 1e-6);
    assert!(!warns(&found, "too small"), "{found}");
}

fn dense_network(hidden_stages: usize, outputs: usize) -> String {
    let hidden = "{ type = 'dense', channels = 2 }, { type = 'relu' }, ".repeat(hidden_stages);
    format!("input = {{ channels = 2, shape = [] }}\nlayers = [{hidden}{{ type = 'dense', channels = {outputs} }}]")
}

const DATA: &str = "--arch net.toml --x x.npy --y y.npy --x-test x.npy";

#[test]
fn one_faint_channel_is_named_even_with_a_fitted_scale() {
    let scratch = Scratch::new();
    scratch.write("net.toml", dense_network(1, 2));
    scratch.save("x.npy", &[20, 2], &wiggles(40));
    let targets: Vec<f64> = wiggles(40).iter().zip([1.0, 1e-6].iter().cycle()).map(|(y, size)| y * size).collect();
    scratch.save("y.npy", &[20, 2], &targets);
    for flags in ["", "--fit-scale"] {
        let found = scratch.json(&format!("posterior --method gp {DATA} {flags}"));
        assert!(warns(&found, "targets of channel 1") && warns(&found, "too large"), "{found}");
    }
}

/// Whether 40 targets are called too large, and too small. The first input is multiplied by `outlier`.
fn size_faults(outlier: f64, targets: &[f64], flags: &str) -> [bool; 2] {
    let scratch = Scratch::new();
    scratch.write("net.toml", dense_network(1, 1));
    let mut inputs = wiggles(80);
    inputs[..2].iter_mut().for_each(|value| *value *= outlier);
    scratch.save("x.npy", &[40, 2], &inputs);
    scratch.save("y.npy", &[40], targets);
    let found = scratch.json(&format!("posterior --method gp {DATA} {flags}"));
    ["targets are too large", "targets are too small"].map(|fault| warns(&found, fault))
}

fn targets_of_size(size: f64) -> Vec<f64> {
    wiggles(40).iter().map(|value| size * value).collect()
}

#[test]
fn one_outlying_input_neither_hides_nor_causes_a_warning_of_size() {
    for outlier in [0.0, 1e-6, 1e4] {
        assert_eq!(size_faults(outlier, &targets_of_size(100.0), ""), [true, false], "{outlier}");
        assert_eq!(size_faults(outlier, &targets_of_size(1.0), ""), [false, false], "{outlier}");
        assert_eq!(size_faults(outlier, &targets_of_size(1e-3), ""), [false, true], "{outlier}");
    }
}

#[test]
fn sparse_targets_are_judged_by_their_size() {
    for (size, faults) in [(0.0, [false, false]), (1.0, [false, false]), (100.0, [true, false])] {
        assert_eq!(size_faults(1.0, &[0.0, 0.0, 0.0, size].repeat(10), "--noise-var 0.1"), faults, "{size}");
    }
}

#[test]
fn noise_that_is_given_explains_large_targets() {
    assert_eq!(size_faults(1.0, &targets_of_size(10.0), "--noise-var 100"), [false, false]);
    assert_eq!(size_faults(1.0, &targets_of_size(10.0), "--noise-var 0.01"), [true, false]);
    assert_eq!(size_faults(1.0, &targets_of_size(1e3), "--noise-var 100"), [true, false]);
}

#[test]
fn conjugate_gradients_warn_of_large_targets_too() {
    let scratch = Scratch::new();
    scratch.write("net.toml", dense_network(1, 1));
    scratch.save("x.npy", &[3000, 2], &wiggles(6000));
    scratch.save("t.npy", &[2, 2], &wiggles(4));
    scratch.save("y.npy", &[3000], &[1e4; 3000]);
    let data = DATA.replace("--x-test x.npy", "--x-test t.npy");
    let flags = "--noise-var 1 --store tiles --max-memory 120M --threads 1";
    let found = scratch.json(&format!("posterior --method gp {data} {flags}"));
    assert!(found["solver"] == "conjugate-gradients" && warns(&found, "targets are too large"), "{found}");
}

#[test]
fn every_command_refuses_a_kernel_that_underflows() {
    let scratch = Scratch::new();
    scratch.write("net.toml", dense_network(1100, 1));
    scratch.save("x.npy", &[10, 2], &wiggles(20));
    scratch.save("y.npy", &[10], &[1.0, -1.0].repeat(5));
    for command in [
        "kernel --arch net.toml --x x.npy",
        "kernel --arch net.toml --x x.npy --plain --store tiles",
        "simulate --arch net.toml --x x.npy --draws 10",
        &format!("posterior --method gp {DATA}"),
        &format!("posterior --method importance {DATA} --noise-var 0.1"),
        &format!("posterior --method smc {DATA} --noise-var 0.1"),
        &format!("posterior --method mean-field {DATA} --noise-var 0.1"),
        &format!("certify --method gp {DATA} --y-test y.npy"),
    ] {
        scratch.assert_refused(command, &["underflow"]);
    }
}
