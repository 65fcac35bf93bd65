//! Benchmarks of the whole program, one module each. Every one prints a Markdown table.

mod certificates;
mod coverage;
mod fashion_kernels;
mod kernel;
mod machine;
mod peer;
mod posterior;
mod rate;
mod scaling;
mod timing;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use serde_json::Value;
use xshell::{Shell, cmd};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    benchmark: Option<Benchmark>,
    /// Measure this binary, in place of building one
    #[arg(long, value_name = "FILE", global = true)]
    bnn: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Benchmark {
    /// Time per kernel entry, against Neural Tangents on the same cores
    Kernel(kernel::Args),
    /// The kernel against the cost of its activations alone; threads, memory and growth
    Scaling(scaling::Args),
    /// Time per kernel entry for every activation and geometry, against ReLU
    Coverage(coverage::Args),
    /// Time, memory and accuracy of kernels on Fashion-MNIST, and a projection to CIFAR-10
    FashionKernels(fashion_kernels::Args),
    /// Accuracy and time of rates, tails and widths, against independent truths
    Rate(rate::Args),
    /// Tightness, time and memory of certificates
    Certificates(certificates::Args),
    /// Effective samples per CPU-second of smc, against NumPyro's NUTS
    Posterior(posterior::Args),
    /// What smc reaches in a fixed time on 500 digits, with 32 channels and ten outputs
    PosteriorLarge(posterior::LargeArgs),
}

/// What every benchmark needs.
struct Bench<'a> {
    shell: &'a Shell,
    /// Cargo's target folder.
    target: PathBuf,
    /// The release binary.
    bnn: PathBuf,
}

pub fn run(shell: &Shell, args: Args) -> Result<()> {
    let given = args.bnn.map(|path| path.canonicalize().with_context(|| format!("--bnn {}", path.display())));
    let given = given.transpose()?;
    if given.is_none() {
        cmd!(shell, "cargo build --release --package bnn-cli").run()?;
    }
    let metadata: Value = serde_json::from_str(&cmd!(shell, "cargo metadata --no-deps --format-version 1").read()?)?;
    let target = PathBuf::from(metadata["target_directory"].as_str().context("cargo names no target folder")?);
    let bench = Bench { shell, bnn: given.unwrap_or_else(|| target.join("release/bnn")), target };

    println!("{}\n", machine::describe());
    let Some(benchmark) = args.benchmark else {
        kernel::run(&bench, &kernel::Args::parse_from(["kernel"]))?;
        println!("\nThe other benchmarks, each run as `cargo xtask bench NAME`:\n");
        let all = Benchmark::augment_subcommands(clap::Command::new("bench"));
        for other in all.get_subcommands().filter(|each| each.get_name() != "kernel") {
            println!("- `{}`: {}", other.get_name(), other.get_about().unwrap_or_default());
        }
        return Ok(());
    };
    match benchmark {
        Benchmark::Kernel(args) => kernel::run(&bench, &args),
        Benchmark::Scaling(args) => scaling::run(&bench, &args),
        Benchmark::Coverage(args) => coverage::run(&bench, &args),
        Benchmark::FashionKernels(args) => fashion_kernels::run(&bench, &args),
        Benchmark::Rate(args) => rate::run(&bench, &args),
        Benchmark::Certificates(args) => certificates::run(&bench, &args),
        Benchmark::Posterior(args) => posterior::run(&bench, &args),
        Benchmark::PosteriorLarge(args) => posterior::run_large(&bench, &args),
    }
}
