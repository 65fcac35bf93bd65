//! What `arch`, `kernel` and `simulate` do beyond the reference cases.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::{Scratch, load, numbers, wiggles, with_network};

const KERNEL: &str = "kernel --arch net.toml --x x.npy";

#[track_caller]
fn assert_close(got: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(got.len(), expected.len());
    assert!(got.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance), "{got:?} is not {expected:?}");
}

fn kernel(scratch: &Scratch, flags: &str) -> Vec<f64> {
    scratch.text(&format!("{KERNEL} --out k.npy {flags}"));
    load(&scratch.path("k.npy")).1
}

/// The files under `tests/arrays` are `arange(24).reshape(2, 3, 4)` as NumPy saved it.
#[test]
fn every_dtype_byte_order_and_layout_reads_alike() {
    let scratch = Scratch::new();
    let conv = r#"{ type = "conv", channels = 1, kernel = 1 }"#;
    scratch.write("net.toml", format!("input = {{ channels = 1, shape = [3, 4] }}\nlayers = [{conv}]"));
    let value = |index: usize| (index % 2 * 12 + index / 2) as f64;
    let outer_product: Vec<f64> = (0..24 * 24).map(|entry| value(entry / 24) * value(entry % 24)).collect();
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/arrays")).unwrap();
    let files: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 23);
    for file in files {
        fs::copy(&file, scratch.path("x.npy")).unwrap();
        assert_eq!(kernel(&scratch, ""), outer_product, "{}", file.display());
    }
}

#[test]
fn inputs_may_be_images_or_rows_and_may_be_scaled() {
    let scratch = with_network();
    let expected = kernel(&scratch, "");
    for shape in [&[5, 4, 4][..], &[5, 16]] {
        scratch.save("x.npy", shape, &wiggles(80).iter().map(|x| 4.0 * x).collect::<Vec<_>>());
        assert_eq!(kernel(&scratch, "--divide-by 4"), expected);
        assert_close(&kernel(&scratch, "--divide-by 4 --x2 x.npy"), &expected, 1e-12);
    }
}

#[test]
fn kernel_says_which_path_ran_and_the_paths_agree() {
    let scratch = with_network();
    assert_eq!(scratch.json(KERNEL)["path"], "tuned");
    assert_eq!(scratch.json(&format!("{KERNEL} --plain"))["path"], "plain");
    assert_eq!(scratch.json(&format!("{KERNEL} --simd scalar"))["simd"], "scalar");
    let plain = kernel(&scratch, "--plain");
    assert_close(&kernel(&scratch, ""), &plain, 1e-12);
    assert_close(&kernel(&scratch, "--simd scalar"), &plain, 1e-12);
    assert_close(&kernel(&scratch, "--precision f32"), &plain, 1e-5);
}

#[test]
fn json_records_what_reproduces_it() {
    let result = with_network().json(&format!("{KERNEL} --seed 7 --divide-by 2.5"));
    assert_eq!((&result["version"], &result["seed"]), (&json!(env!("CARGO_PKG_VERSION")), &json!(7)));
    assert_eq!(result["warnings"], json!([]));
    for (flag, value) in [("x", json!("x.npy")), ("divide-by", json!(2.5)), ("precision", json!("f64"))] {
        assert_eq!(result["settings"][flag], value);
    }
}

#[test]
fn arch_counts_parameters_and_rescales_the_width() {
    let scratch = with_network();
    let result = scratch.json("arch --arch net.toml --width 20");
    // 20 masks of 9 taps and a bias; then 20 channels on 4 sites, with no bias.
    assert_eq!((&result["width"], &result["parameters"]), (&json!(20), &json!(20 * 10 + 20 * 4)));
    assert_eq!(result["stages"][0]["shape"], json!([4, 4]));
    for preset in scratch.json("arch")["presets"].as_array().unwrap() {
        assert!(scratch.text(&format!("arch --arch {}", preset["name"].as_str().unwrap())).contains("parameters"));
    }
}

#[test]
fn one_seed_gives_one_result_on_any_number_of_threads() {
    let scratch = with_network();
    for space in ["kernel", "weight"] {
        let run =
            |flags| scratch.json(&format!("simulate --arch net.toml --x x.npy --draws 300 --space {space} {flags}"));
        assert_eq!(run("--threads 1"), run("--threads 3"));
        assert_ne!(run("--seed 1")["mean"], run("--seed 2")["mean"]);
    }
}

#[test]
fn simulated_kernels_and_outputs_agree_with_the_limit() {
    const DRAWS: usize = 4000;
    let scratch = with_network();
    // With one hidden stage, the mean kernel is the limit at any width.
    let limit = kernel(&scratch, "");
    for space in ["kernel", "weight"] {
        let flags = format!("--draws {DRAWS} --space {space} --out k.npy --outputs f.npy");
        let result = scratch.json(&format!("simulate --arch net.toml --x x.npy {flags}"));
        let (mean, std_error) = (numbers(&result["mean"]), numbers(&result["std_error"]));
        let (shape, kernels) = load(&scratch.path("k.npy"));
        assert_eq!(shape, [DRAWS as u64, 5, 5]);
        for entry in 0..25 {
            assert!((mean[entry] - limit[entry]).abs() < 5.0 * std_error[entry], "{space}: entry {entry}");
            let saved_mean = kernels[entry..].iter().step_by(25).sum::<f64>() / DRAWS as f64;
            assert_close(&[saved_mean], &[mean[entry]], 1e-12);
        }

        let (shape, outputs) = load(&scratch.path("f.npy"));
        assert_eq!(shape, [DRAWS as u64, 5, 1]);
        for input in 0..5 {
            let moment = |power| outputs[input..].iter().step_by(5).map(|f| f.powi(power)).sum::<f64>() / DRAWS as f64;
            let std_error = ((moment(4) - moment(2).powi(2)) / DRAWS as f64).sqrt();
            assert!((moment(2) - limit[6 * input]).abs() < 5.0 * std_error, "{space}: output {input}");
        }
    }
}

#[test]
fn a_closed_pipe_is_forgiven() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let run = Scratch::new().command("arch").stdout(writer).output().unwrap();
    assert!(run.status.success() && run.stderr.is_empty(), "{run:?}");
}

#[test]
fn sign_in_single_precision_warns() {
    let scratch = with_network();
    let warnings = |flags: &str| scratch.json(&format!("{KERNEL} {flags}"))["warnings"].as_array().unwrap().len();
    assert_eq!(warnings("--precision f32"), 0);
    scratch.write("net.toml", crate::support::pooled_network(1).replace("relu", "sign"));
    assert_eq!(["--precision f32", "--precision f64", "--precision f32 --plain"].map(warnings), [1, 0, 0]);
}

#[test]
fn simulating_a_sign_network_ignores_the_scale_of_its_inputs() {
    let scratch = Scratch::new();
    let layers = "{ type = 'dense', channels = 50 }, { type = 'sign' }, { type = 'dense', channels = 1 }";
    scratch.write("net.toml", format!("input = {{ channels = 3, shape = [] }}\nlayers = [{layers}]"));
    for scale in [1e-200, 1.0, 1e200] {
        // At 60 degrees the signs agree two times in three.
        scratch.save("x.npy", &[2, 3], &[scale, scale, 0.0, 0.0, scale, scale]);
        let mean = numbers(&scratch.json("simulate --arch net.toml --x x.npy --draws 400")["mean"]);
        let std_error = (8.0_f64 / 9.0 / (50.0 * 400.0)).sqrt();
        assert_close(&mean, &[1.0, 1.0 / 3.0, 1.0 / 3.0, 1.0], 5.0 * std_error);
    }
}
