//! Bad input gets exit status 2 and a message that names the place, and leaves nothing behind.

use std::fs;

use crate::support::{Scratch, pooled_network, wiggles, with_network};

const KERNEL: &str = "kernel --arch net.toml --x x.npy --out k.npy";

fn npy_with_header(header: &str) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), &[0; 64]].concat()
}

#[test]
fn a_wrong_shape_is_named_with_the_right_one() {
    let scratch = with_network();
    scratch.save("x.npy", &[5, 2, 8], &wiggles(80));
    scratch.assert_refused(KERNEL, &["x.npy", "(5, 2, 8)", "(P, 1, 4, 4)"]);
}

#[test]
fn a_value_that_is_not_finite_is_located() {
    let scratch = with_network();
    for (value, word) in [(f64::NAN, "NaN"), (f64::NEG_INFINITY, "-inf")] {
        let mut values = wiggles(80);
        values[3 * 16 + 2 * 4 + 1] = value;
        scratch.save("x.npy", &[5, 1, 4, 4], &values);
        scratch.assert_refused(KERNEL, &["x.npy", "[3, 0, 2, 1]", word]);
    }
}

#[test]
fn inputs_that_overflow_the_kernel_are_refused() {
    let scratch = with_network();
    scratch.save("x.npy", &[1, 16], &[1e200; 16]);
    scratch.assert_refused(KERNEL, &["--divide-by"]);
    scratch.assert_refused("simulate --arch net.toml --x x.npy --draws 5 --out k.npy", &["--divide-by"]);
}

#[test]
fn faults_in_the_architecture_name_the_file_and_the_fix() {
    let scratch = with_network();
    for (right, wrong, words) in [
        ("weight_var", "wieght_var", &["net.toml", "wieght_var", "weight_var"][..]),
        ("window = 2", "window = 5", &["net.toml", "avg_pool", "5"]),
        (r#"{ type = "flatten" },"#, "", &["net.toml", "flatten"]),
        ("layers = [", "layers = ", &["net.toml", "line"]),
    ] {
        scratch.write("net.toml", pooled_network(1).replace(right, wrong));
        scratch.assert_refused(KERNEL, words);
    }
    scratch.assert_refused("arch --arch mirtle5", &["mirtle5", "myrtle5"]);
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let scratch = with_network();
    let whole = fs::read(scratch.path("x.npy")).unwrap();
    for length in [1, 6, 7, 9, 10, 40, 128, 131, whole.len() - 1] {
        scratch.write("x.npy", &whole[..length]);
        scratch.assert_refused(KERNEL, &["x.npy", "truncated"]);
    }
    scratch.write("x.npy", "");
    scratch.assert_refused(KERNEL, &["x.npy", "empty"]);
    scratch.write("x.npy", [&whole[..], &whole[..]].concat());
    scratch.assert_refused(KERNEL, &["x.npy", "after its array"]);
}

#[test]
fn headers_are_not_taken_on_trust() {
    let scratch = with_network();
    let header = |dtype: &str, shape: &str| format!("{{'descr': {dtype}, 'fortran_order': False, 'shape': {shape}}}");
    for (header, word) in [
        (header("'<f8'", "(1000000000000, 16)"), "truncated"),
        (header("'<f8'", "(4294967296, 4294967296, 16)"), "more values"),
        (header("'<f8'", "(-1, 16)"), "damaged"),
        (header("'<M8[s]'", "(8,)"), "plain array"),
        (header("'|V8'", "(8,)"), "astype"),
        (header("'|O'", "(8,)"), "objects"),
        (header(&"[".repeat(3000), "(8,)"), "plain array"),
    ] {
        scratch.write("x.npy", npy_with_header(&header));
        scratch.assert_refused(KERNEL, &["x.npy", word]);
    }
    scratch.write("x.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}");
    scratch.assert_refused(KERNEL, &["x.npy", "4294967295"]);
}

#[test]
fn missing_files_and_folders_are_named() {
    let scratch = with_network();
    scratch.assert_refused("kernel --arch net.toml --x lost.npy", &["lost.npy"]);
    scratch.assert_refused("kernel --arch lost.toml --x x.npy", &["lost.toml"]);
    scratch.assert_refused("kernel --arch net.toml --x x.npy --out lost/k.npy", &["--out", "lost", "does not exist"]);
    scratch.assert_refused("kernel --arch net.toml --x x.npy --out .", &["--out", "folder"]);
    scratch.assert_refused("analyze --out x.npy", &["--out", "x.npy"]);
}

#[test]
fn flags_out_of_range_are_named() {
    let scratch = with_network();
    for flag in ["--divide-by 0", "--divide-by nan", "--width 0", "--layer 0", "--layer 3", "--threads 0"] {
        let (name, value) = flag.split_once(' ').unwrap();
        scratch.assert_refused(&format!("{KERNEL} {flag}"), &[name, value]);
    }
    let simulate = "simulate --arch net.toml --x x.npy";
    scratch.assert_refused(&format!("{simulate} --draws 0"), &["--draws"]);
    scratch.assert_refused(&format!("{simulate} --draws 5 --out k.npy --outputs ./k.npy"), &["--out", "--outputs"]);
}

#[test]
fn a_job_too_large_for_memory_is_refused() {
    let scratch = Scratch::new();
    // Every site is an output, so the kernel has (512² · 4)² entries.
    let conv = r#"{ type = "conv", channels = 1, kernel = 3 }"#;
    scratch.write("net.toml", format!("input = {{ channels = 1, shape = [512, 512] }}\nlayers = [{conv}, {conv}]"));
    scratch.save("x.npy", &[4, 512, 512], &wiggles(4 * 512 * 512));
    scratch.assert_refused(KERNEL, &["memory"]);
    scratch.assert_refused("simulate --arch net.toml --x x.npy --draws 2", &["memory"]);

    let scratch = with_network();
    scratch.assert_refused("simulate --arch net.toml --x x.npy --draws 100000000000000 --outputs f.npy", &["memory"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_limit_on_address_space_counts_as_memory() {
    let scratch = with_network();
    scratch.save("x.npy", &[16_000, 16], &wiggles(16_000 * 16));
    let limited = format!("ulimit -v 1000000 && exec \"$0\" {KERNEL} --threads 1");
    let mut shell = std::process::Command::new("sh");
    let run = shell.args(["-c", &limited, crate::support::BNN]).current_dir(scratch.path("")).output().unwrap();
    assert_eq!(run.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&run.stderr).contains("memory"));
}
