//! Time per kernel entry, against Neural Tangents.
//!
//! The peer is timed at its best: compilation excluded, with its best batch size and its better precision. We are
//! timed as a whole process, files included, on two different sets of inputs, so that symmetry saves nothing.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::cmd;

use super::{Bench, machine, peer};

const PRECISIONS: [&str; 2] = ["f32", "f64"];
/// Our inputs grow in number until one run takes this long, or they reach `MAX_INPUTS`.
const LONG_ENOUGH_S: f64 = 2.0;
const MAX_INPUTS: usize = 2048;
/// The least time of this many runs counts, as it does for the peer.
const REPEATS: usize = 3;
/// Bounds the peer's batch size.
const PEER_INPUTS: &str = "512";
const MAKE_INPUTS: &str = "
import sys, tomllib, numpy
network, count, *paths = sys.argv[1:]
spec = tomllib.load(open(network, 'rb'))['input']
for seed, path in enumerate(paths):
    shape = (int(count), spec['channels'], *spec['shape'])
    numpy.save(path, numpy.random.default_rng(seed).standard_normal(shape, dtype='f4'))
";

#[derive(clap::Parser)]
pub struct Args {
    /// Names of files in benches/networks
    #[arg(value_name = "NETWORK", default_values = ["myrtle5", "myrtle10", "conv8-gap", "conv8-flatten", "small-gap"])]
    networks: Vec<String>,
    /// Cap our SIMD level, as `bnn kernel --simd` does
    #[arg(long, value_name = "LEVEL")]
    simd: Option<String>,
}

pub(super) fn run(bench: &Bench, args: &Args) -> Result<()> {
    let file = |name: &String| bench.shell.current_dir().join(format!("benches/networks/{name}.toml"));
    let networks: Vec<PathBuf> = args.networks.iter().map(file).collect();
    for network in &networks {
        ensure!(network.is_file(), "{} does not exist; name a file of that folder", network.display());
    }
    let python = peer::python(bench, "neural-tangents")?;

    println!("| network | peer f32 | peer f64 | bnn f32 | bnn f64 | f32 ratio | f64 ratio | path |");
    println!("| --- | ---: | ---: | ---: | ---: | ---: | ---: | --- |");
    for (name, network) in args.networks.iter().zip(&networks) {
        let [peer32, peer64] = PRECISIONS.map(|precision| time_peer(bench, &python, network, precision));
        let [ours32, ours64] = PRECISIONS.map(|precision| time_ours(bench, args, &python, network, precision));
        let (peer32, peer64, (ours32, path), (ours64, _)) = (peer32?, peer64?, ours32?, ours64?);
        let times = [peer32, peer64, ours32, ours64].map(|seconds| format!("{:.2}", seconds * 1e6)).join(" | ");
        let peer = peer32.min(peer64);
        println!("| {name} | {times} | {:.1} | {:.1} | {path} |", peer / ours32, peer / ours64);
    }
    println!("\nTimes are microseconds per entry. Each ratio is the peer's better time over ours.");
    Ok(())
}

fn time_peer(bench: &Bench, python: &Path, network: &Path, precision: &str) -> Result<f64> {
    let script = "benches/peers/nt_peer.py";
    let timing = cmd!(bench.shell, "{python} {script} time {network} --inputs {PEER_INPUTS} --precision {precision}");
    let timing: Value = serde_json::from_str(&timing.read()?)?;
    timing["seconds_per_entry"].as_f64().context("the peer gave no time")
}

/// Seconds per entry, and the path that ran.
fn time_ours(bench: &Bench, args: &Args, python: &Path, network: &Path, precision: &str) -> Result<(f64, String)> {
    let Bench { shell, bnn, .. } = bench;
    let scratch = shell.create_temp_dir()?;
    let [x, x2, out] = ["x.npy", "x2.npy", "k.npy"].map(|name| scratch.path().join(name));
    let threads = machine::cores().to_string();
    let kernel = cmd!(shell, "{bnn} kernel --json --arch {network} --x {x} --x2 {x2} --out {out}")
        .args(["--precision", precision, "--threads", &threads])
        .args(args.simd.iter().flat_map(|level| ["--simd", level]));
    let timed = || -> Result<(f64, Value)> {
        let started = Instant::now();
        let result = kernel.read()?;
        Ok((started.elapsed().as_secs_f64(), serde_json::from_str(&result)?))
    };

    let mut inputs = 16;
    let (mut seconds, result) = loop {
        let count = inputs.to_string();
        cmd!(shell, "{python} -c {MAKE_INPUTS} {network} {count} {x} {x2}").quiet().run()?;
        let (seconds, result) = timed()?;
        if seconds >= LONG_ENOUGH_S || inputs >= MAX_INPUTS {
            break (seconds, result);
        }
        inputs *= 2;
    };
    for _ in 1..REPEATS {
        seconds = seconds.min(timed()?.0);
    }
    let words: Vec<_> = ["path", "simd"].iter().filter_map(|key| result[key].as_str()).collect();
    Ok((seconds / inputs.pow(2) as f64, words.join(", ")))
}
