//! `cargo xtask wheel`: the Python package works from its wheel and from git, away from this workspace.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::PACKAGE;

#[derive(clap::Args)]
pub struct Args {
    /// The interpreter to install into
    #[arg(long, value_name = "FILE", default_value = "python3")]
    python: String,
}

pub fn run(shell: &Shell, args: &Args) -> Result<()> {
    let (root, target) = (shell.current_dir(), crate::target_folder(shell)?);
    let readme = shell.read_file("README.md")?;
    let example = readme.split("```").find_map(|block| block.strip_prefix("python\n")).context("no Python example")?;
    // A source distribution's files have an old date, so Cargo would take any earlier build of them to be fresh.
    let builds = target.join("wheel-builds");
    shell.remove_path(&builds)?;
    let _target = shell.push_env("CARGO_TARGET_DIR", &builds);

    let (tools, wheels) = (super::development(shell, &target)?, target.join("wheels"));
    shell.remove_path(&wheels)?;
    cmd!(shell, "{tools} -m pip install --quiet --disable-pip-version-check maturin").run()?;
    // The wheel is built from the source distribution, which tests that too.
    cmd!(shell, "{tools} -m maturin build --release --sdist --out {wheels} --manifest-path {PACKAGE}/Cargo.toml")
        .run()?;
    let wheel = shell.read_dir(&wheels)?.into_iter().find(|file| file.extension().is_some_and(|end| end == "whl"));
    let wheel = wheel.context("maturin made no wheel")?.display().to_string();

    for requirement in [wheel, format!("git+file://{}#subdirectory={PACKAGE}", root.display())] {
        use_as_newcomer(shell, &args.python, &requirement, example)?;
    }
    println!("Both installations ran the README's example and wrote a report. See {}.", wheels.display());
    Ok(())
}

fn use_as_newcomer(shell: &Shell, python: &str, requirement: &str, example: &str) -> Result<()> {
    let empty = shell.create_temp_dir()?;
    let _inside = shell.push_dir(empty.path());
    let programs = empty.path().join("venv/bin");
    cmd!(shell, "{python} -m venv venv").run()?;
    cmd!(shell, "{programs}/pip install --quiet --disable-pip-version-check {requirement}").run()?;
    cmd!(shell, "{programs}/python -c {example}").quiet().run()?;
    cmd!(shell, "{programs}/bnn analyze").run()?;
    ensure!(shell.path_exists("bnn-report/report.html"), "bnn analyze wrote no report");
    Ok(())
}
