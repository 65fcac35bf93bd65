//! Chores of the workspace, run as `cargo xtask`.

mod audit;
mod bench;
mod docs;
mod package;
mod problem;
mod python;
mod report;
mod reproduce;
mod semver;
mod slurm;
mod table;
mod test;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;
use serde_json::Value;
use xshell::{Shell, cmd};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Chores of the bnn workspace")]
enum Task {
    /// Run the Rust tests, then those of the Python package
    Test(test::Args),
    /// Put seeded random questions to the libraries, and hold each answer to an independent truth
    Audit(audit::Args),
    /// Measure the release binary against its peers; with no name, print the kernel table and list the others
    Bench(bench::Args),
    /// Build the API docs, run the commands in the README and docs/, and check the links
    Docs(docs::Args),
    /// Package the crates, and use them from outside the workspace as a newcomer would
    Package,
    /// Open reports in headless Chromium, check them, and save screenshots under target/reports
    Report(report::Args),
    /// Check that the libraries still offer all that the last release did
    Semver,
    /// Start a one-node Slurm, run `bnn slurm` on it with one task killed, and stop it (needs root)
    Slurm(slurm::Args),
    /// Redraw the pictures under docs/ from fresh runs; with no name, all of them
    Reproduce(reproduce::Args),
    /// Test the Python package against PyTorch
    Torch(python::torch::Args),
    /// Build the Python package's wheel and source distribution, and install it as a newcomer would
    Wheel(python::wheel::Args),
}

fn main() -> Result<()> {
    let task = Task::parse();
    let shell = Shell::new()?;
    shell.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask lies inside the workspace")?);
    match task {
        Task::Test(args) => test::run(&shell, args),
        Task::Torch(args) => python::torch::run(&shell, args),
        Task::Wheel(args) => python::wheel::run(&shell, &args),
        Task::Audit(args) => audit::run(&args),
        Task::Bench(args) => bench::run(&shell, args),
        Task::Docs(args) => docs::run(&shell, args),
        Task::Package => package::run(&shell),
        Task::Report(args) => report::run(&shell, args),
        Task::Semver => semver::run(&shell),
        Task::Slurm(args) => slurm::run(&shell, args),
        Task::Reproduce(args) => reproduce::run(&shell, &args),
    }
}

/// The binary given with `--bnn`, or else a fresh release build, and Cargo's target folder.
fn release_binary(shell: &Shell, given: Option<PathBuf>) -> Result<(PathBuf, PathBuf)> {
    let given = given.map(|path| path.canonicalize().with_context(|| format!("--bnn {}", path.display())));
    let given = given.transpose()?;
    if given.is_none() {
        cmd!(shell, "cargo build --release --package bnn-cli").run()?;
    }
    let target = target_folder(shell)?;
    Ok((given.unwrap_or_else(|| target.join("release/bnn")), target))
}

fn target_folder(shell: &Shell) -> Result<PathBuf> {
    let metadata: Value = serde_json::from_str(&cmd!(shell, "cargo metadata --no-deps --format-version 1").read()?)?;
    Ok(metadata["target_directory"].as_str().context("cargo names no target folder")?.into())
}
