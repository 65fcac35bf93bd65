//! Time per kernel entry, against Neural Tangents.
//!
//! The peer is timed at its best: compilation excluded, with its best batch size and its better precision.

use std::path::Path;

use anyhow::Result;
use xshell::cmd;

use super::timing::{self, Case, NETWORKS, PRECISIONS, verdict};
use super::{Bench, machine, peer};

/// How long one of our runs should take.
const SECONDS: f64 = 2.0;
/// The least time of this many runs counts, as it does for the peer.
const REPEATS: usize = 3;
/// Bounds the peer's batch size.
const PEER_INPUTS: &str = "512";

#[derive(clap::Parser)]
pub struct Args {
    /// Names of files in benches/networks
    #[arg(value_name = "NETWORK", default_values = NETWORKS)]
    networks: Vec<String>,
    /// Cap our SIMD level, as `bnn kernel --simd` does
    #[arg(long, value_name = "LEVEL")]
    simd: Option<String>,
    /// A short run: one batch size for the peer, and one repeat on both sides
    #[arg(long)]
    quick: bool,
}

/// The ratios to reach, in the order of `PRECISIONS`.
fn targets(network: &str) -> Option<[f64; 2]> {
    NETWORKS.contains(&network).then_some(if network == "conv8-flatten" { [25.0, 15.0] } else { [150.0, 50.0] })
}

pub(super) fn run(bench: &Bench, args: &Args) -> Result<()> {
    let networks = args.networks.iter().map(|name| timing::network(bench, name)).collect::<Result<Vec<_>>>()?;
    let python = peer::python(bench, "neural-tangents")?;
    let repeats = if args.quick { 1 } else { REPEATS };
    let adds_avx2 = args.simd.is_none() && machine::has_avx512();

    let (titles, rules) = if adds_avx2 { (" AVX2 alone | its ratio |", " ---: | ---: |") } else { ("", "") };
    println!("| network | precision | peer | bnn | ratio | target |{titles} path |");
    println!("| --- | --- | ---: | ---: | ---: | --- |{rules} --- |");
    for (name, network) in args.networks.iter().zip(&networks) {
        let [single, double] = PRECISIONS.map(|precision| time_peer(bench, &python, network, precision, args.quick));
        let peers = [single?, double?];
        let peer = peers[0].min(peers[1]);
        let cells = |seconds: f64| format!("{:.2} | {:.1}", 1e6 * seconds, peer / seconds);
        for (index, precision) in PRECISIONS.into_iter().enumerate() {
            let time = |simd| Case { simd, ..Case::new(bench, network, precision) }.lasting(SECONDS, repeats);
            let ours = time(args.simd.as_deref())?;
            let avx2 = if adds_avx2 { format!(" {} |", cells(time(Some("avx2"))?.per_entry())) } else { String::new() };
            let judge =
                |least: [f64; 2]| format!("{}: {}", least[index], verdict(peer / ours.per_entry() >= least[index]));
            let (target, figures) = (targets(name).map_or("none".into(), judge), cells(ours.per_entry()));
            println!(
                "| {name} | {precision} | {:.1} | {figures} | {target} |{avx2} {} |",
                1e6 * peers[index],
                ours.path
            );
        }
    }
    println!("\nTimes are microseconds per entry. Each ratio is the better of the peer's two times over ours.");
    if args.quick {
        println!("With --quick the peer tried one batch size, which may not be its best.");
    }
    Ok(())
}

fn time_peer(bench: &Bench, python: &Path, network: &Path, precision: &str, quick: bool) -> Result<f64> {
    let script = "benches/peers/nt_peer.py";
    let timing = cmd!(bench.shell, "{python} {script} time {network} --inputs {PEER_INPUTS} --precision {precision}");
    timing::number(&serde_json::from_str(&timing.args(quick.then_some("--quick")).read()?)?, "seconds_per_entry")
}
