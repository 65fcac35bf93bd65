//! `--weights`, against files and outputs from PyTorch (`tests/data/pytorch/make.py`).

use std::fs;
use std::path::{Path, PathBuf};

use cnn_arch::{Architecture, Batch, Inputs, Network};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};

use crate::support::{Scratch, load, numbers, wiggles};

/// `sensitivity` certifies given weights as they are, so they come back as the posterior's means.
const CERTIFY: &str = "certify --arch net.toml --x x.npy --y y.npy --method sensitivity --draws 10 --weights w";
const FORWARD: &str = "forward --arch net.toml --x x.npy --weights w";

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

/// The same for `forward`, whose result it returns.
#[track_caller]
fn assert_forward(scratch: &Scratch, expected: &str) -> Value {
    let result = scratch.json(&format!("{FORWARD} --out f.npy"));
    let (shape, found) = load(&scratch.path("f.npy"));
    assert_eq!((&shape[..], &result["shape"]), (&[8, 3][..], &json!([8, 3])));
    assert!(found.iter().zip(load(&fixture(expected)).1).all(|(a, b)| (a - b).abs() < 1e-12), "{result}");
    result
}

/// Saves tensors of these names and shapes as `w`, each with `value` times the identity in its first two axes.
fn save_diagonal(scratch: &Scratch, tensors: &[(&str, &[usize], f64)]) {
    let bytes = |shape: &[usize], value: f64| -> Vec<u8> {
        let taps: usize = shape[2..].iter().product();
        let entry = |index: usize| if index / taps / shape[1] == index / taps % shape[1] { value } else { 0.0 };
        (0..shape.iter().product()).flat_map(|index| entry(index).to_le_bytes()).collect()
    };
    let data: Vec<Vec<u8>> = tensors.iter().map(|&(_, shape, value)| bytes(shape, value)).collect();
    let views = tensors.iter().zip(&data).map(|(&(name, shape, _), data)| {
        (format!("{name}.weight"), TensorView::new(Dtype::F64, shape.to_vec(), data).unwrap())
    });
    scratch.write("w", safetensors::serialize(views, None).unwrap());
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
        assert_eq!(assert_forward(&scratch, &format!("{kind}.npy"))["warnings"], json!([]));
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

#[test]
fn tensors_are_found_by_shape_and_the_mapping_is_printed() {
    let scratch = with_fixture();
    let net = fs::read_to_string(fixture("net.toml")).unwrap();
    scratch.write("net.toml", net.replace("stride = 2,", "stride = 2, padding = 1,"));
    let renamed = |name: &str| {
        let (place, part) = name.split_once('.').unwrap();
        let (_, module) = [("0", "stem"), ("3", "body"), ("7", "hidden"), ("10", "head")]
            .into_iter()
            .find(|(old, _)| *old == place)
            .unwrap();
        vec![format!("{module}.{part}")]
    };
    save_renamed(&scratch, renamed);
    let result = assert_forward(&scratch, "f32.npy");
    assert_eq!(result["tensors"], json!(["stem.weight", "body.weight", "hidden.weight", "head.weight"]));
    assert_eq!(numbers(&scratch.json(FORWARD)["outputs"]), load(&scratch.path("f.npy")).1);
    assert!(scratch.text(FORWARD).contains("stage 2 takes \"body.weight\""));
    assert!(scratch.json(CERTIFY)["notes"][0].as_str().unwrap().contains("stage 4 takes \"head.weight\""));
    assert_outputs(&scratch, "f32.npy");
    scratch.assert_refused(&format!("{FORWARD} --out w"), &["--weights"]);
}

#[cfg(target_os = "linux")]
#[test]
fn outputs_that_cannot_be_saved_are_printed() {
    let scratch = with_fixture();
    save_renamed(&scratch, |name| vec![name.into()]);
    let run = scratch.command(&format!("{FORWARD} --out /dev/full --json")).output().unwrap();
    assert_eq!(run.status.code(), Some(1));
    let result: Value = serde_json::from_slice(&run.stdout).unwrap();
    assert_eq!(numbers(&result["outputs"]), numbers(&scratch.json(FORWARD)["outputs"]));
    assert!(scratch.json(&format!("{FORWARD} --out f.npy")).get("outputs").is_none());
}

#[test]
fn layers_of_equal_shape_go_by_name_or_are_flagged() {
    let scratch = Scratch::new();
    scratch.save("x.npy", &[1, 2], &[0.5, -1.0]);
    let network = |names: [&str; 3]| {
        let [first, second, third] =
            names.map(|name| if name.is_empty() { name.into() } else { format!(", name = '{name}'") });
        let layers = format!(
            "{{ type = 'dense', channels = 2{first} }}, {{ type = 'tanh' }}, {{ type = 'dense', channels = 2{second} }}, \
             {{ type = 'dense', channels = 1{third} }}"
        );
        scratch.write("net.toml", format!("input = {{ channels = 2, shape = [] }}\nlayers = [{layers}]"));
    };
    let save = |[first, second, third]: [&str; 3]| {
        save_diagonal(&scratch, &[(first, &[2, 2], 2.0), (second, &[2, 2], 3.0), (third, &[1, 2], 1.0)]);
    };
    let assert_right = || {
        let result = scratch.json(FORWARD);
        assert!((numbers(&result["outputs"])[0] - 3.0 * 1.0_f64.tanh()).abs() < 1e-14, "{result}");
        assert_eq!(result["warnings"], json!([]));
    };
    network(["", "", ""]);
    save(["fc2", "fc10", "out"]);
    assert_right();
    save(["mid", "last", "out"]);
    assert!(scratch.json(FORWARD)["warnings"][0].as_str().unwrap().contains("\"last.weight\", \"mid.weight\""));
    save(["fc1", "fc", "out"]);
    assert!(scratch.json(FORWARD)["warnings"][0].as_str().unwrap().contains("\"fc.weight\", \"fc1.weight\""));
    save(["mid", "last", "head"]);
    scratch.assert_refused(FORWARD, &["last.weight", "mid.weight", "`name`"]);
    for names in [["mid", "last", "head"], ["mid", "", ""], ["", "last", ""]] {
        network(names);
        assert_right();
    }
    network(["midd", "", ""]);
    scratch.assert_refused(FORWARD, &["midd.weight", "did you mean \"mid\""]);
    network(["head", "", ""]);
    scratch.assert_refused(FORWARD, &["head.weight", "(1, 2)", "(2, 2)"]);

    // A saved network comes back under its names, even one that is another layer's place in the list.
    network(["3", "last", ""]);
    scratch.save("y.npy", &[1], &[0.3]);
    let posterior = "posterior --method importance --arch net.toml --x x.npy --y y.npy --x-test x.npy --noise-var 1";
    scratch.text(&format!("{posterior} --target-ess 50 --save-network w"));
    assert_eq!(scratch.json(FORWARD)["tensors"], json!(["3.weight", "last.weight", "3_.weight"]));
}

#[test]
fn uneven_padding_is_flagged_and_a_number_mends_it() {
    let scratch = Scratch::new();
    let x = wiggles(4 * 37);
    scratch.save("x.npy", &[37, 4], &x);
    save_diagonal(&scratch, &[("0", &[1, 1, 3], 1.0)]);
    let run = |padding: &str| {
        let layer = format!("{{ type = 'conv', channels = 1, kernel = 3, stride = 2, padding = {padding} }}");
        scratch.write("net.toml", format!("input = {{ channels = 1, shape = [4] }}\nlayers = [{layer}]"));
        scratch.json(FORWARD)
    };
    assert!(run("'same'")["warnings"][0].as_str().unwrap().contains("layer 1 (conv)"));
    let result = run("1");
    assert_eq!((&result["warnings"], &result["shape"]), (&json!([]), &json!([37, 1, 2])));
    let sums = x.chunks(4).flat_map(|x| [x[0] + x[1], x[1] + x[2] + x[3]]);
    assert!(sums.zip(numbers(&result["outputs"])).all(|(a, b)| (a - b).abs() < 1e-14));
}

#[test]
fn a_padded_network_has_the_kernel_of_padded_inputs_in_a_store_too() {
    let scratch = Scratch::new();
    let network = |length: usize, padding: &str| {
        let conv = format!("{{ type = 'conv', channels = 4, kernel = 3, stride = 2, padding = {padding} }}");
        let rest = "{ type = 'relu' }, { type = 'global_avg_pool' }, { type = 'dense', channels = 1 }";
        format!("input = {{ channels = 1, shape = [{length}] }}\nlayers = [{conv}, {rest}]")
    };
    let x = wiggles(3 * 6);
    scratch.save("x.npy", &[3, 6], &x);
    scratch.save(
        "padded.npy",
        &[3, 10],
        &x.chunks(6).flat_map(|x| [&[0.0; 2], x, &[0.0; 2]].concat()).collect::<Vec<_>>(),
    );
    scratch.write("net.toml", network(6, "2"));
    scratch.write("valid.toml", network(10, "'valid'"));
    let kernel = |flags: &str| {
        scratch.text(&format!("kernel --out k.npy {flags}"));
        load(&scratch.path("k.npy")).1
    };
    let expected = kernel("--arch valid.toml --x padded.npy --plain");
    for flags in ["--plain", "--width 9", "--store s", "--store s"] {
        let found = kernel(&format!("--arch net.toml --x x.npy {flags}"));
        assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-13), "{flags}");
    }
    scratch.write("net.toml", network(6, "'same'"));
    scratch.assert_refused("kernel --arch net.toml --x x.npy --store s", &["padding = [2]", "padding = \"same\""]);
}

#[test]
fn class_folders_that_torchvision_orders_otherwise_are_flagged() {
    for (digits, is_flagged) in [(1, true), (2, false)] {
        let scratch = Scratch::new();
        let layers = "[{ type = 'flatten' }, { type = 'dense', channels = 11 }]";
        scratch.write("net.toml", format!("input = {{ channels = 1, shape = [1, 2] }}\nlayers = {layers}"));
        save_diagonal(&scratch, &[("fc", &[11, 2], 1.0)]);
        (0..11).for_each(|class| scratch.save_picture(&format!("all/{class:0digits$}/a.png"), &[class, 1]));
        for command in [FORWARD, CERTIFY] {
            let result = scratch.json(&command.replace("x.npy", "all").replace("y.npy", "all"));
            assert_eq!(result["warnings"].to_string().contains("torchvision"), is_flagged, "{result}");
        }
    }
}
