//! `cargo xtask package`: the crates work from their packages and from git, away from this workspace.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

const LIBRARIES: [&str; 8] =
    ["bnn-numerics", "cnn-arch", "gp-kernel", "ldp-rate", "bnn-posterior", "pac-bayes", "bnn-io", "bnn-tasks"];
/// The dependencies of each scratch project. It runs the first example in the README of the first.
const PROJECTS: [&[&str]; 4] = [&["pac-bayes"], &["gp-kernel"], &["bnn-io", "pac-bayes"], &["bnn-tasks"]];
/// The files that those examples read, and the stored samples that stand for them.
const SAMPLES: [(&str, &str); 3] = [("cert.json", "gp.json"), ("x.npy", "x.npy"), ("y.npy", "y.npy")];
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn run(shell: &Shell) -> Result<()> {
    let (root, target, scratch) = (shell.current_dir(), crate::target_folder(shell)?, shell.create_temp_dir()?);
    cmd!(shell, "cargo package --locked --workspace --exclude xtask --exclude benches --exclude bnn-py").run()?;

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
    for (name, sample) in SAMPLES {
        shell.copy_file(root.join("crates/bnn-io/tests/samples").join(sample), name)?;
    }
    for dependencies in PROJECTS {
        run_project(shell, dependencies, &patched)?;
    }
    ensure!(shell.path_exists("bnn-report/report.html"), "the project on bnn-tasks wrote no report");

    let url = format!("file://{}", root.display());
    // In a folder of its own: Cargo would take the workspace's last build for that of any commit.
    cmd!(shell, "cargo install --locked --git {url} bnn-cli --root from-git --target-dir git-build").run()?;
    analyze(shell, &scratch.path().join("from-git"))?;
    println!("Both installed binaries wrote a report, and every scratch project ran.");
    Ok(())
}

/// Builds and runs a project with only these `dependencies`, which the configuration `patched` finds.
fn run_project(shell: &Shell, dependencies: &[&str], patched: &Path) -> Result<()> {
    let name = dependencies[0];
    let readme = shell.read_file(format!("{name}-{VERSION}/README.md"))?;
    let block = readme.split("```").find(|block| block.starts_with("rust")).and_then(|block| block.split_once('\n'));
    shell.write_file(format!("user-{name}/src/main.rs"), block.context("a README has no example")?.1)?;
    let dependencies: String = dependencies.iter().map(|name| format!("{name} = \"{VERSION}\"\n")).collect();
    let manifest = format!("[package]\nname = \"user\"\nedition = \"2024\"\n[dependencies]\n{dependencies}");
    shell.write_file(format!("user-{name}/Cargo.toml"), manifest)?;
    // Only the main job is too slow without optimisation.
    let profile = if name == "bnn-tasks" { "release" } else { "dev" };
    Ok(cmd!(shell, "cargo run --profile {profile} --config {patched} --manifest-path user-{name}/Cargo.toml").run()?)
}

/// Runs the main job in an empty folder, with the binary installed under `root`.
fn analyze(shell: &Shell, root: &Path) -> Result<()> {
    let empty = shell.create_temp_dir()?;
    let _inside = shell.push_dir(empty.path());
    cmd!(shell, "{root}/bin/bnn analyze").run()?;
    ensure!(shell.path_exists("bnn-report/report.html"), "bnn analyze wrote no report");
    Ok(())
}
