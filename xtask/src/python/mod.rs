//! Python environments under the target folder, and the package in them.

pub mod torch;
pub mod wheel;

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

pub const PACKAGE: &str = "crates/bnn-py";

/// The interpreter of the environment that has the tools for tests and checks.
pub fn development(shell: &Shell, target: &Path) -> Result<PathBuf> {
    environment(shell, "python3", &target.join("python/environment"), "xtask/requirements.txt")
}

/// Builds the package with what `cargo test` has compiled, and returns the folder for `PYTHONPATH`.
pub fn build_for_tests(shell: &Shell, target: &Path) -> Result<PathBuf> {
    // With the examples, the dependencies have the features that they have in the tests.
    cmd!(shell, "cargo build --workspace --locked --lib --bins --examples").run()?;
    stage(shell, &target.join("debug"))
}

/// Puts the Python source and the library in the folder `built` together, and returns the folder for `PYTHONPATH`.
pub fn stage(shell: &Shell, built: &Path) -> Result<PathBuf> {
    let folder = built.join("python");
    shell.remove_path(&folder)?;
    cmd!(shell, "cp -R {PACKAGE}/python {folder}").quiet().run()?;
    shell.copy_file(built.join(format!("{DLL_PREFIX}bnn_py{DLL_SUFFIX}")), folder.join("bnn/_native.abi3.so"))?;
    Ok(folder)
}

/// The interpreter of an environment in `folder`, made by `base`, with the packages that the file `pins` lists.
pub fn environment(shell: &Shell, base: &str, folder: &Path, pins: &str) -> Result<PathBuf> {
    let python = folder.join("bin/python");
    if !python.exists() {
        cmd!(shell, "{base} -m venv {folder}").run().with_context(|| format!("the packages in {pins} need {base}"))?;
    }
    // Quick and offline when the pins are met, and it completes an install that was interrupted.
    cmd!(shell, "{python} -m pip install --quiet --disable-pip-version-check -r {pins}").run()?;
    Ok(python)
}
