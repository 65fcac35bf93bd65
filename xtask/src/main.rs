//! Chores of the workspace, run as `cargo xtask`.

mod bench;
mod problem;
mod reproduce;

use std::path::Path;

use anyhow::{Context, Result};
use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Chores of the bnn workspace")]
enum Task {
    /// Measure the release binary against its peers; with no name, print the kernel table and list the others
    Bench(bench::Args),
    /// Redraw the experiment of Langford and Caruana (2002) under docs/
    Reproduce(reproduce::Args),
}

fn main() -> Result<()> {
    let task = Task::parse();
    let shell = Shell::new()?;
    shell.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask lies inside the workspace")?);
    match task {
        Task::Bench(args) => bench::run(&shell, args),
        Task::Reproduce(args) => reproduce::run(&shell, &args),
    }
}
