//! The tile store, shards and dry runs, against runs that use none of them.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::support::{BNN, Scratch, load, pooled_network, wiggles, with_network};

const KERNEL: &str = "kernel --arch net.toml --x x.npy";

fn bytes(scratch: &Scratch, name: &str) -> Vec<u8> {
    fs::read(scratch.path(name)).unwrap()
}

fn with_inputs(count: usize) -> Scratch {
    let scratch = with_network();
    scratch.save("x.npy", &[count as u64, 1, 4, 4], &wiggles(16 * count));
    scratch
}

/// Completes the store `s`, checks it against a run with no store, and returns what that run printed.
#[track_caller]
fn finish(scratch: &Scratch, job: &str) -> serde_json::Value {
    scratch.text(&format!("{job} --out plain.npy"));
    let result = scratch.json(&format!("{job} --store s --out stored.npy"));
    assert!(bytes(scratch, "plain.npy") == bytes(scratch, "stored.npy"), "{job}");
    result
}

#[test]
fn racing_shards_on_any_threads_give_the_bytes_of_a_plain_run() {
    for extra in ["", "--precision f32", "--x2 x2.npy", "--layer 1", "--plain --precision f32"] {
        let (scratch, job) = (with_inputs(23), format!("{KERNEL} {extra}"));
        scratch.save("x2.npy", &[7, 1, 4, 4], &wiggles(115)[3..]);
        let start = |i: usize| {
            let args = format!("{job} --store s --tile-size 5 --shard {}/3 --threads {}", i % 3, i + 1);
            scratch.command(&args).stdout(Stdio::null()).spawn().unwrap()
        };
        for mut shard in [0, 1, 2, 3].map(start) {
            assert!(shard.wait().unwrap().success());
        }
        let tiles = &finish(&scratch, &job)["tiles"];
        assert_eq!((&tiles["computed"], &tiles["side"]), (&0.into(), &5.into()));
    }
}

#[test]
fn a_killed_run_resumes() {
    let scratch = with_inputs(120);
    let mut run = scratch.command(&format!("{KERNEL} --store s --tile-size 4")).stdout(Stdio::null()).spawn().unwrap();
    while !scratch.path("s/tiles/0/2.tile").exists() && run.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    run.kill().unwrap();
    run.wait().unwrap();
    scratch.write("s/tiles/0/.bnn-half", "half a tile");
    let result = finish(&scratch, KERNEL);
    assert!(result["tiles"]["computed"].as_u64().unwrap() <= 465 - 3);
    assert_eq!(result["warnings"], serde_json::json!([]));
    assert_eq!(fs::read_dir(scratch.path("s/tiles/0")).unwrap().count(), 465);
}

#[test]
fn flipped_truncated_misplaced_and_foreign_tiles_are_computed_again() {
    let scratch = with_inputs(12);
    scratch.text(&format!("{KERNEL} --store s --tile-size 3"));
    scratch.text(&format!("{KERNEL} --store other --tile-size 3 --divide-by 2"));
    let mut flipped = bytes(&scratch, "s/tiles/0/0.tile");
    flipped[70] ^= 1;
    scratch.write("s/tiles/0/0.tile", flipped);
    scratch.write("s/tiles/0/1.tile", "");
    scratch.write("s/tiles/0/2.tile", bytes(&scratch, "s/tiles/0/5.tile"));
    scratch.write("s/tiles/0/3.tile", bytes(&scratch, "other/tiles/0/3.tile"));
    let result = finish(&scratch, KERNEL);
    assert_eq!(result["tiles"]["computed"], 4);
    assert!(result["warnings"][0].as_str().unwrap().starts_with("4 tiles were damaged"));
}

#[test]
fn another_job_or_folder_is_refused() {
    let scratch = with_network();
    scratch.write("other.toml", pooled_network(1).replace("relu", "erf"));
    scratch.write("max.toml", pooled_network(1).replace("avg_pool", "max_pool"));
    scratch.text(&format!("{KERNEL} --store s --tile-size 2"));
    for (flags, word) in [
        ("--store s --divide-by 2", "data of --x differs"),
        ("--store s --x2 x.npy", "data of --x2 differs"),
        ("--store s --precision f32", "stored: f64, now: f32"),
        ("--store s --layer 1", "architecture"),
        ("--store s --plain --dry-run", "path"),
        ("--store s --tile-size 3", "side 2"),
        ("--store .", "not a tile store"),
        ("--store x.npy", "folder"),
        ("--store s --shard 2/2", "I/N"),
        ("--shard 0/2", "--store"),
    ] {
        scratch.assert_refused(&format!("{KERNEL} {flags}"), &[word]);
    }
    scratch.assert_refused("kernel --arch other.toml --x x.npy --store s", &["relu", "erf"]);
    // The seed matters only where something is sampled. The shard is empty, so nothing is computed.
    scratch.text(&format!("{KERNEL} --store s --seed 1"));
    scratch.text("kernel --arch max.toml --x x.npy --store m --shard 0/9");
    scratch.assert_refused("kernel --arch max.toml --x x.npy --store m --seed 1", &["seed differs"]);

    let manifest = String::from_utf8(bytes(&scratch, "s/manifest.json")).unwrap();
    scratch.write("s/manifest.json", manifest.replace("\"version\": 1", "\"version\": 3"));
    scratch.assert_refused(&format!("{KERNEL} --store s"), &["version 3"]);
    scratch.write("s/manifest.json", &manifest[..40]);
    scratch.assert_refused(&format!("{KERNEL} --store s"), &["damaged"]);
}

#[cfg(unix)]
#[test]
fn a_full_disk_is_reported_and_loses_no_tile() {
    let scratch = with_inputs(64);
    let first = scratch.json(&format!("{KERNEL} --store s --tile-size 16 --shard 0/2"));
    let finished = first["tiles"]["computed"].as_u64().unwrap();
    let mut limited = Command::new("sh");
    limited.args(["-c", &format!("ulimit -f 1; exec \"$0\" {KERNEL} --store s --out k.npy"), BNN]);
    let run = limited.current_dir(scratch.path(".")).output().unwrap();
    assert_eq!(run.status.code(), Some(1), "{run:?}");
    assert!(String::from_utf8_lossy(&run.stderr).contains("the finished tiles are kept: make room"));
    assert!(!scratch.path("k.npy").exists());
    assert_eq!(fs::read_dir(scratch.path("s/tiles/0")).unwrap().count() as u64, finished);
    assert_eq!(finish(&scratch, KERNEL)["tiles"]["computed"], 10 - finished);
}

#[test]
fn a_store_of_version_1_is_still_read() {
    let (scratch, kept) = (Scratch::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/store-version-1"));
    fs::create_dir_all(scratch.path("s/tiles/0")).unwrap();
    for name in ["manifest.json", "tiles/0/0.tile", "tiles/0/1.tile", "tiles/0/2.tile"] {
        fs::copy(kept.join(name), scratch.path("s").join(name)).unwrap();
    }
    let manifest: serde_json::Value = serde_json::from_slice(&bytes(&scratch, "s/manifest.json")).unwrap();
    scratch.write("net.toml", manifest["architecture"].as_str().unwrap());
    scratch.save("x.npy", &[3, 1, 4, 4], &(0..48).map(|i| f64::from(i * i % 7 - 2)).collect::<Vec<_>>());
    assert_eq!(scratch.json(&format!("{KERNEL} --store s --out stored.npy"))["tiles"]["computed"], 0);
    scratch.text(&format!("{KERNEL} --plain --out plain.npy"));
    let (stored, plain) = (load(&scratch.path("stored.npy")).1, load(&scratch.path("plain.npy")).1);
    assert!(stored.len() == 9 && stored.iter().zip(&plain).all(|(a, b)| (a - b).abs() < 1e-12 * plain[0]));
}

#[test]
fn a_dry_run_writes_nothing_and_counts_what_is_left() {
    let scratch = with_inputs(20);
    let job = format!("{KERNEL} --precision f32 --store s --tile-size 6");
    let estimate = || scratch.json(&format!("{job} --out k.npy --dry-run"))["estimate"].clone();
    let fresh = estimate();
    assert!(!scratch.path("s").exists() && !scratch.path("k.npy").exists());
    assert_eq!((&fresh["pairs"], &fresh["out_bytes"]), (&210.into(), &1600.into()));
    assert!(fresh["seconds"].as_f64().unwrap() > 0.0);

    let shard = scratch.json(&format!("{job} --shard 1/2"));
    assert_eq!(estimate()["tiles_stored"], shard["tiles"]["computed"]);
    scratch.text(&job);
    let files = fs::read_dir(scratch.path("s/tiles/0")).unwrap();
    assert_eq!(fresh["store_bytes"], files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>());
    assert_eq!(estimate()["seconds"], 0.0);
}
