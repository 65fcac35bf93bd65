//! How near the kernel runs to the hardware's floor, and how it grows with threads and entries.

use anyhow::{Context, Result};
use xshell::cmd;

use super::timing::{self, Case, NETWORKS, PRECISIONS, verdict};
use super::{Bench, machine};

/// One entry of conv8-gap takes eight ReLUs on every pair of its 32 × 32 sites.
const CONV8_GAP_ACTIVATIONS: f64 = 8.0 * 1024.0 * 1024.0;

#[derive(clap::Parser)]
pub struct Args {
    /// Names of files in benches/networks
    #[arg(value_name = "NETWORK", default_values = NETWORKS)]
    networks: Vec<String>,
    /// About how long the smaller kernel should take
    #[arg(long, default_value_t = 1.0)]
    seconds: f64,
    /// The least time of this many runs counts
    #[arg(long, default_value_t = 1)]
    repeats: usize,
}

pub(super) fn run(bench: &Bench, args: &Args) -> Result<()> {
    let networks = args.networks.iter().map(|name| timing::network(bench, name)).collect::<Result<Vec<_>>>()?;
    let conv8_gap = timing::network(bench, "conv8-gap")?;
    println!("| conv8-gap, one thread | activations alone, ms per entry | bnn, ms per entry | ratio | at most 3 |");
    println!("| --- | ---: | ---: | ---: | --- |");
    for precision in PRECISIONS {
        let floor = CONV8_GAP_ACTIVATIONS * activation_seconds(bench, precision)?;
        let case = Case { threads: 1, ..Case::new(bench, &conv8_gap, precision) };
        let ours = case.lasting(args.seconds, args.repeats)?.per_entry();
        let ratio = ours / floor;
        println!("| {precision} | {:.3} | {:.3} | {ratio:.2} | {} |", 1e3 * floor, 1e3 * ours, verdict(ratio <= 3.0));
    }

    println!(
        "\n| network, f32 | inputs | two threads over one | at least 1.8 | time for ten times the entries | 9 to 11 | working MB | under 200 |"
    );
    println!("| --- | --- | ---: | --- | ---: | --- | ---: | --- |");
    for (name, network) in args.networks.iter().zip(&networks) {
        let pair = Case { threads: 2, ..Case::new(bench, network, "f32") };
        let base = pair.lasting(args.seconds, args.repeats)?;
        let (rows, columns) = (base.rows, base.columns);
        let alone = Case { threads: 1, ..pair }.best_of(rows, columns, args.repeats)?;
        let tenfold = pair.best_of(5 * rows, 2 * columns, args.repeats)?;
        let (gain, growth) = (alone.seconds / base.seconds, tenfold.seconds / base.seconds);
        let megabytes = base.working_bytes.max(tenfold.working_bytes) / 1e6;
        let [a, b, c] = [gain >= 1.8, (9.0..=11.0).contains(&growth), megabytes < 200.0].map(verdict);
        println!("| {name} | {rows} × {columns} | {gain:.2} | {a} | {growth:.2} | {b} | {megabytes:.0} | {c} |");
    }
    if machine::cores() < 2 {
        println!("\nThere is one core, so a second thread cannot gain.");
    }
    Ok(())
}

/// One ReLU moment on this core, by `floor.c` compiled for it.
fn activation_seconds(bench: &Bench, precision: &str) -> Result<f64> {
    let (shell, scratch) = (bench.shell, bench.shell.create_temp_dir()?);
    let program = scratch.path().join("floor");
    let kind = if precision == "f32" { ["-DREAL=float", "-DDEGREE=5"] } else { ["-DREAL=double", "-DDEGREE=14"] };
    let wide = cfg!(target_arch = "x86_64").then_some("-mprefer-vector-width=512");
    let compile =
        cmd!(shell, "cc -O3 -march=native {wide...} -ffast-math {kind...} benches/peers/floor.c -o {program} -lm");
    compile.quiet().run().context("the floor needs a C compiler")?;
    Ok(1e-9 * cmd!(shell, "{program}").read()?.parse::<f64>()?)
}
