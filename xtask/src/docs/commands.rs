//! Running a page's blocks, in order, in a scratch folder of its own.
//!
//! | block | what happens |
//! | --- | --- |
//! | `sh`, `python` | it runs, and must succeed. Commands that need the repository run there |
//! | `sh slow` | the same with `--slow`. Otherwise its `cargo xtask` lines are only parsed |
//! | `python torch` | nothing; `cargo xtask torch` runs it |
//! | `toml` that starts with `# NAME.toml` | it is saved under that name |
//! | `text`, `toml`, `rust` | nothing; `rust` blocks are the crates' doctests |

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use xshell::{Shell, cmd};

use super::page::{Block, Page};
use crate::python;

pub struct Runner<'a> {
    shell: &'a Shell,
    /// With `bnn` and the development environment's Python in front.
    path: OsString,
    /// The folder that holds the Python package.
    package: PathBuf,
    /// Where `cargo install` puts things, so that the user's own binaries are left alone.
    installs: PathBuf,
    slow: bool,
}

impl<'a> Runner<'a> {
    pub fn new(shell: &'a Shell, bnn: &Path, target: &Path, slow: bool) -> Result<Self> {
        let installs = target.join("manual");
        let python = python::development(shell, target)?;
        let programs = python.parent().context("an interpreter lies in a folder")?.to_owned();
        let package = python::build_for_tests(shell, target)?;
        let folder = shell.create_dir(installs.join("under-test"))?;
        shell.copy_file(bnn, folder.join("bnn"))?;
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([folder, programs].into_iter().chain(env::split_paths(&inherited)))?;
        Ok(Self { shell, path, package, installs, slow })
    }

    /// How many blocks ran, and how many were passed over as slow. `setup` runs first.
    pub fn run(&self, page: &Page, setup: Option<&Block>) -> Result<(usize, usize)> {
        let scratch = self.shell.create_temp_dir()?;
        // The tutorial takes the digits from the clone.
        for file in self.shell.read_dir("crates/bnn-tasks/assets")? {
            self.shell.copy_file(file, self.shell.create_dir(scratch.path().join("crates/bnn-tasks/assets"))?)?;
        }
        setup.map(|block| self.run_block(block, scratch.path())).transpose().context("the tutorial's first block")?;
        let (mut run, mut passed_over) = (0, 0);
        for block in &page.blocks {
            let (place, start) = (format!("{}:{}", page.path.display(), block.line), Instant::now());
            if block.tags.iter().any(|tag| tag == "slow") && !self.slow {
                parse_chores(&block.code).context(place.clone())?;
                println!("{place}: slow, so not run");
                passed_over += 1;
            } else if self.run_block(block, scratch.path()).context(place.clone())? {
                println!("{place}: ran in {:.1} s", start.elapsed().as_secs_f64());
                run += 1;
            }
        }
        Ok((run, passed_over))
    }

    /// Whether there was anything to run.
    fn run_block(&self, Block { tags, code, .. }: &Block, scratch: &Path) -> Result<bool> {
        let command = match tags[0].as_str() {
            "sh" => cmd!(self.shell, "bash -e -o pipefail -c {code}"),
            "python" if tags.iter().any(|tag| tag == "torch") => return Ok(false),
            "python" => cmd!(self.shell, "env python -c {code}"),
            "toml" => {
                let name =
                    code.lines().next().and_then(|line| line.strip_prefix("# ")).filter(|name| name.ends_with(".toml"));
                name.map(|name| self.shell.write_file(scratch.join(name), code)).transpose()?;
                return Ok(false);
            }
            "text" | "rust" | "rust,no_run" => return Ok(false),
            other => bail!("the block's language is {other:?}; use sh, python, toml, text or rust"),
        };
        let is_for_clone =
            ["cargo ", ".ci/", "pip install ./", "python crates/"].iter().any(|start| code.starts_with(start));
        let _inside = (!is_for_clone).then(|| self.shell.push_dir(scratch));
        let command = command.env("PATH", &self.path).env("PYTHONPATH", &self.package);
        let run = command.env("CARGO_INSTALL_ROOT", &self.installs).ignore_status().output()?;
        ensure!(run.status.success(), "this block failed:\n{code}\n{}", String::from_utf8_lossy(&run.stderr));
        Ok(true)
    }
}

fn parse_chores(code: &str) -> Result<()> {
    for line in code.lines().filter_map(|line| line.strip_prefix("cargo ")).filter(|line| line.starts_with("xtask")) {
        crate::Task::try_parse_from(line.split_whitespace().take_while(|&word| word != "#"))?;
    }
    Ok(())
}
