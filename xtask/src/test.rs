//! `cargo xtask test`: the Rust tests, then those of the Python package.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::python::{self, PACKAGE};

#[derive(clap::Args)]
pub struct Args {
    /// Leave out the Rust tests
    #[arg(long)]
    python_only: bool,
    /// Arguments for pytest, after `--`
    #[arg(last = true)]
    pytest: Vec<String>,
}

pub fn run(shell: &Shell, Args { python_only, pytest }: Args) -> Result<()> {
    if !python_only {
        cmd!(shell, "cargo test --workspace --locked").run()?;
    }
    let target = crate::target_folder(shell)?;
    let package = python::build_for_tests(shell, &target)?;
    let python = python::development(shell, &target)?;
    let _inside = shell.push_dir(PACKAGE);
    let pytest = cmd!(shell, "{python} -m pytest -q -p no:cacheprovider {pytest...}");
    Ok(pytest.env("PYTHONPATH", package).env("BNN_PROGRAM", target.join("debug/bnn")).run()?)
}
