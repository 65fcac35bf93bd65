//! What a call from Python costs, against the Rust program in the same run.

use anyhow::Result;
use xshell::cmd;

use super::Bench;
use crate::python;

pub(super) fn run(Bench { shell, target, bnn }: &Bench) -> Result<()> {
    cmd!(shell, "cargo build --release --package bnn-py").run()?;
    let package = python::stage(shell, &target.join("release"))?;
    let python = python::development(shell, target)?;
    let script = shell.current_dir().join("benches/python/overhead.py");
    Ok(cmd!(shell, "{python} {script} {bnn}").env("PYTHONPATH", package).quiet().run()?)
}
