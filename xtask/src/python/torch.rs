//! `cargo xtask torch`: `from_torch` and `to_torch` against PyTorch itself, which is too large for the default tests.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::PACKAGE;

#[derive(clap::Args)]
pub struct Args {
    /// An interpreter that has torch, numpy and pytest [default: install them from conda-forge, with micromamba]
    #[arg(long, value_name = "FILE")]
    python: Option<PathBuf>,
}

pub fn run(shell: &Shell, args: Args) -> Result<()> {
    let target = crate::target_folder(shell)?;
    let folder = target.join("python/torch");
    if args.python.is_none() && !folder.exists() {
        cmd!(shell, "micromamba create --yes --quiet --prefix {folder} --channel conda-forge pytorch-cpu numpy pytest")
            .run()
            .context("install micromamba, or name an interpreter that has PyTorch with --python")?;
    }
    let python = args.python.unwrap_or_else(|| folder.join("bin/python"));
    let package = super::build_for_tests(shell, &target)?;
    Ok(cmd!(shell, "{python} -m pytest -q -p no:cacheprovider {PACKAGE}/tests_torch")
        .env("PYTHONPATH", package)
        .run()?)
}
