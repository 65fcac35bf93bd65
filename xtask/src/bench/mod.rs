//! Benchmarks of the whole program, one module each. Every one prints a Markdown table.

mod kernel;
mod machine;
mod peer;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use serde_json::Value;
use xshell::{Shell, cmd};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    benchmark: Option<Benchmark>,
}

#[derive(clap::Subcommand)]
enum Benchmark {
    /// Time per kernel entry, against Neural Tangents on the same cores
    Kernel(kernel::Args),
}

/// What every benchmark needs.
struct Bench<'a> {
    shell: &'a Shell,
    /// Cargo's target folder.
    target: PathBuf,
    /// The release binary, freshly built.
    bnn: PathBuf,
}

pub fn run(shell: &Shell, args: Args) -> Result<()> {
    cmd!(shell, "cargo build --release --package bnn-cli").run()?;
    let metadata: Value = serde_json::from_str(&cmd!(shell, "cargo metadata --no-deps --format-version 1").read()?)?;
    let target = PathBuf::from(metadata["target_directory"].as_str().context("cargo names no target folder")?);
    let bench = Bench { shell, bnn: target.join("release/bnn"), target };

    println!("{}\n", machine::describe());
    let all = || vec![Benchmark::Kernel(kernel::Args::parse_from(["kernel"]))];
    args.benchmark.map_or_else(all, |one| vec![one]).into_iter().try_for_each(|benchmark| match benchmark {
        Benchmark::Kernel(args) => kernel::run(&bench, &args),
    })
}
