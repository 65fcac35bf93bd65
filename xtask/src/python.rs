//! Python environments under the target folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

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
