//! Time per kernel entry, against Neural Tangents.
//!
//! The peer is timed at its best: compilation excluded, with its best batch size and its better precision.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;
use xshell::cmd;

use super::timing::{self, Case, NETWORKS, PRECISIONS, verdict};
use super::{Bench, machine, peer};

/// How long one of our runs should take.
const SECONDS: f64 = 2.0;
/// The least time of this many runs counts, as it does for the peer.
const REPEATS: usize = 3;
/// Bounds the peer's batch size.
const PEER_INPUTS: &str = "512";
/// Those that have targets, beside the covariances of [`NETWORKS`].
const FURTHER_KERNELS: [&str; 3] = ["myrtle5:ntk", "resnet", "resnet:ntk"];

#[derive(clap::Parser)]
pub struct Args {
    /// Names of files in benches/networks, each followed by :ntk for its tangent kernel
    #[arg(value_name = "NETWORK", default_values = NETWORKS.into_iter().chain(FURTHER_KERNELS))]
    networks: Vec<String>,
    /// Cap our SIMD level, as `bnn kernel --simd` does
    #[arg(long, value_name = "LEVEL")]
    simd: Option<String>,
    /// Skip the peer's larger batches where one run of them would take more than this; the table counts them
    #[arg(long, value_name = "S", default_value_t = f64::INFINITY)]
    peer_seconds: f64,
}

/// The ratios to reach, in the order of `PRECISIONS`.
fn targets(network: &str) -> Option<[f64; 2]> {
    match network {
        "conv8-flatten" => Some([25.0, 15.0]),
        _ if FURTHER_KERNELS.contains(&network) => Some([100.0, 35.0]),
        _ => NETWORKS.contains(&network).then_some([150.0, 50.0]),
    }
}

fn file_and_kind(name: &str) -> (&str, &str) {
    name.split_once(':').unwrap_or((name, "nngp"))
}

pub(super) fn run(bench: &Bench, args: &Args) -> Result<()> {
    let networks =
        args.networks.iter().map(|name| timing::network(bench, file_and_kind(name).0)).collect::<Result<Vec<_>>>()?;
    let python = peer::python(bench, "neural-tangents")?;
    let adds_avx2 = args.simd.is_none() && machine::has_avx512();

    let (titles, rules) = if adds_avx2 { (" AVX2 alone | its ratio |", " ---: | ---: |") } else { ("", "") };
    println!("| network | precision | peer | its batch | bnn | ratio | target |{titles} path |");
    println!("| --- | --- | ---: | --- | ---: | ---: | --- |{rules} --- |");
    for (name, network) in args.networks.iter().zip(&networks) {
        let kind = file_and_kind(name).1;
        let [single, double] =
            PRECISIONS.map(|precision| time_peer(Case { kind, ..Case::new(bench, network, precision) }, &python, args));
        let peers = [single?, double?];
        let best = if peers[0].seconds < peers[1].seconds { &peers[0] } else { &peers[1] };
        let peer = best.seconds;
        let cells = |seconds: f64| format!("{:.2} | {:.1}", 1e6 * seconds, peer / seconds);
        for (index, precision) in PRECISIONS.into_iter().enumerate() {
            let time = |simd| Case { kind, simd, ..Case::new(bench, network, precision) }.lasting(SECONDS, REPEATS);
            let ours = time(args.simd.as_deref())?;
            let avx2 = if adds_avx2 { format!(" {} |", cells(time(Some("avx2"))?.per_entry())) } else { String::new() };
            let judge =
                |least: [f64; 2]| format!("{}: {}", least[index], verdict(peer / ours.per_entry() >= least[index]));
            let (target, figures) = (targets(name).map_or("none".into(), judge), cells(ours.per_entry()));
            println!(
                "| {name} | {precision} | {:.1} | {} | {figures} | {target} |{avx2} {} |",
                1e6 * peer,
                best.batch,
                ours.path
            );
        }
    }
    println!("\nTimes are microseconds per entry. The peer's is that of its faster precision.");
    Ok(())
}

/// The peer at its best.
struct Peer {
    /// Per entry.
    seconds: f64,
    /// The best batch, and how much of the search was made.
    batch: String,
}

fn time_peer(Case { bench, network, kind, precision, .. }: Case, python: &Path, args: &Args) -> Result<Peer> {
    let (script, limit) = ("benches/peers/nt_peer.py", args.peer_seconds.to_string());
    let timing = cmd!(bench.shell, "{python} {script} time {network} --inputs {PEER_INPUTS} --precision {precision}");
    let found: Value = serde_json::from_str(&timing.args(["--kind", kind, "--limit", &limit]).read()?)?;
    let skipped = if found["skipped"] == 0 { String::new() } else { format!(", {} skipped", found["skipped"]) };
    let batch = format!("{} on {}, {precision}{skipped}", found["batch"], found["devices"]);
    Ok(Peer { seconds: timing::number(&found, "seconds_per_entry")?, batch })
}
