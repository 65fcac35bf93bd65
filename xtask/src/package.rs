//! `cargo xtask package`: the crates work from their packages and from git, away from this workspace.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

const LIBRARIES: [&str; 5] = ["cnn-arch", "gp-kernel", "ldp-rate", "bnn-posterior", "pac-bayes"];
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn run(shell: &Shell) -> Result<()> {
    let (root, target, scratch) = (shell.current_dir(), crate::target_folder(shell)?, shell.create_temp_dir()?);
    cmd!(shell, "cargo package --locked --workspace --exclude xtask --exclude benches").run()?;

    let _inside = shell.push_dir(scratch.path());
    // Shared, so that the dependencies are not built for each step.
    let _target = shell.push_env("CARGO_TARGET_DIR", &target);
    for name in LIBRARIES.into_iter().chain(["bnn-cli"]) {
        // With today's date on every file, so that Cargo cannot take an earlier build for this one.
        cmd!(shell, "tar -xzmf {target}/package/{name}-{VERSION}.crate").run()?;
    }
    // The packages stand in for the registry's copies.
    let patches: String =
        LIBRARIES.iter().map(|name| format!("{name} = {{ path = \"{name}-{VERSION}\" }}\n")).collect();
    shell.write_file(
        "packages/.cargo/config.toml",
        format!("[patch.crates-io]\n{}", patches.replace("= \"", "= \"../")),
    )?;
    let patched = scratch.path().join("packages/.cargo/config.toml");

    cmd!(shell, "cargo install --config {patched} --path bnn-cli-{VERSION} --root from-packages").run()?;
    analyze(shell, &scratch.path().join("from-packages"))?;
    for name in ["pac-bayes", "gp-kernel"] {
        let readme = shell.read_file(format!("{name}-{VERSION}/README.md"))?;
        let example = readme.split_once("```rust\n").and_then(|(_, rest)| rest.split_once("```"));
        shell.write_file(format!("user-{name}/src/main.rs"), example.context("a README has no example")?.0)?;
        let manifest =
            format!("[package]\nname = \"user\"\nedition = \"2024\"\n[dependencies]\n{name} = \"{VERSION}\"\n");
        shell.write_file(format!("user-{name}/Cargo.toml"), manifest)?;
        cmd!(shell, "cargo run --config {patched} --manifest-path user-{name}/Cargo.toml").run()?;
    }

    let url = format!("file://{}", root.display());
    cmd!(shell, "cargo install --locked --git {url} bnn-cli --root from-git").run()?;
    analyze(shell, &scratch.path().join("from-git"))?;
    println!("Both installed binaries wrote a report, and both scratch projects ran.");
    Ok(())
}

/// Runs the main job in an empty folder, with the binary installed under `root`.
fn analyze(shell: &Shell, root: &Path) -> Result<()> {
    let empty = shell.create_temp_dir()?;
    let _inside = shell.push_dir(empty.path());
    cmd!(shell, "{root}/bin/bnn analyze").run()?;
    ensure!(shell.path_exists("bnn-report/report.html"), "bnn analyze wrote no report");
    Ok(())
}
