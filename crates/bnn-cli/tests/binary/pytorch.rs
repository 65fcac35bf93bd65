//! `--weights`, against files and outputs from PyTorch (`tests/data/pytorch/make.py`).

use std::fs;
use std::path::{Path, PathBuf};

use cnn_arch::{Architecture, Batch, Inputs, Network};
use safetensors::SafeTensors;
use serde_json::Value;

use crate::support::{Scratch, load, numbers};

/// `sensitivity` certifies given weights as they are, so they come back as the posterior's means.
const CERTIFY: &str = "certify --arch net.toml --x x.npy --y y.npy --method sensitivity --draws 10 --weights w";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/pytorch").join(name)
}

fn with_fixture() -> Scratch {
    let scratch = Scratch::new();
    for name in ["net.toml", "x.npy"] {
        scratch.write(name, fs::read(fixture(name)).unwrap());
    }
    scratch.save("y.npy", &[8], &[0., 1., 2., 0., 1., 2., 0., 1.]);
    scratch
}

/// Checks the outputs of the network that `certify` reads from the file `w`.
fn assert_outputs(scratch: &Scratch, expected: &str) {
    scratch.text(&format!("{CERTIFY} --out c.json"));
    let file: Value = serde_json::from_slice(&fs::read(scratch.path("c.json")).unwrap()).unwrap();
    let posterior = &file["certificate"]["posterior"]["weights"];
    assert!(posterior["learnt_centre"].is_null(), "given weights must not enter the prior");
    let arch = Architecture::from_toml(file["architecture"].as_str().unwrap()).unwrap();
    let scales = pac_bayes::effective_scales(&arch);
    let weights: Vec<f64> = numbers(&posterior["means"]).iter().zip(scales).map(|(mean, scale)| mean / scale).collect();
    let inputs = Inputs::new(arch.input(), load(&fixture("x.npy")).1).unwrap();
    let mut network = Network::<f64>::new(&arch);
    for (input, row) in load(&fixture(expected)).1.chunks(3).enumerate() {
        let batch = Batch::select(&arch, &inputs, &[input]);
        let found = network.forward(&weights, &batch);
        assert!((0..3).all(|c| (found[c] - row[c]).abs() < 1e-12), "{expected}: {found:?} against {row:?}");
    }
}

/// Saves the f32 fixture as `w`, with each tensor under the names that `rename` gives it.
fn save_renamed(scratch: &Scratch, rename: impl Fn(&str) -> Vec<String>) {
    let bytes = fs::read(fixture("f32.safetensors")).unwrap();
    let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    let renamed = tensors.iter().flat_map(|(name, view)| rename(name).into_iter().map(move |name| (name, view)));
    scratch.write("w", safetensors::serialize(renamed, None).unwrap());
}

#[test]
fn every_float_type_gives_pytorchs_outputs() {
    let scratch = with_fixture();
    for kind in ["f16", "bf16", "f32", "f64"] {
        scratch.write("w", fs::read(fixture(&format!("{kind}.safetensors"))).unwrap());
        assert_outputs(&scratch, &format!("{kind}.npy"));
    }
    let part = |name: &str| if name.starts_with(['0', '3']) { "features" } else { "classifier" };
    save_renamed(&scratch, |name| vec![format!("{}.{name}", part(name))]);
    assert_outputs(&scratch, "f32.npy");
}

#[test]
fn tensors_that_do_not_fit_are_named() {
    let scratch = with_fixture();
    let cases: [(&str, &[&str], &[&str]); 6] = [
        ("3.weight", &[], &["missing", "4 conv and dense"]),
        ("7.bias", &[], &["7.bias", "missing"]),
        ("7.weight", &[], &["7.bias", "7.weight"]),
        ("3.weight", &["3.weight", "4.weight"], &["extra", "4.weight"]),
        ("0.bias", &["0.bias", "3.bias"], &["3.bias", "bias_var"]),
        ("0.bias", &["0.bias", "1.running_mean"], &["running_mean"]),
    ];
    for (old, new, words) in cases {
        save_renamed(
            &scratch,
            |name| if name == old { new.iter().map(|&n| n.into()).collect() } else { vec![name.into()] },
        );
        scratch.assert_refused(CERTIFY, words);
    }
    save_renamed(&scratch, |name| vec![name.into()]);
    scratch.write("net.toml", fs::read_to_string(fixture("net.toml")).unwrap().replace("[2, 3]", "[2, 2]"));
    scratch.assert_refused(CERTIFY, &["3.weight", "(4, 3, 2, 3)", "(4, 3, 2, 2)"]);
    scratch.write("w", "not tensors");
    scratch.assert_refused(CERTIFY, &["--weights", "safetensors"]);
}
