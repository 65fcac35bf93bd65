//! `cargo xtask docs`: the API docs build, the manual's commands run, and its links lead somewhere.

mod commands;
mod page;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use self::commands::Runner;
use self::page::Page;

/// The page whose first block makes the files that the other pages' examples use.
const TUTORIAL: &str = "docs/tutorial.md";

#[derive(clap::Args)]
pub struct Args {
    /// Run the commands of these pages alone
    #[arg(value_name = "PAGE")]
    pages: Vec<PathBuf>,
    /// Also run the blocks marked `slow`: benchmarks, tests and installs. They take hours, and some need root
    #[arg(long)]
    slow: bool,
    /// Use this binary, in place of building one
    #[arg(long, value_name = "FILE")]
    bnn: Option<PathBuf>,
}

pub fn run(shell: &Shell, args: Args) -> Result<()> {
    let pages = read_pages(&shell.current_dir())?;
    check_links(&shell.current_dir(), &pages)?;
    if let Some(unknown) = args.pages.iter().find(|path| pages.iter().all(|page| page.path != **path)) {
        anyhow::bail!("{} is no page; name one as in {TUTORIAL}", unknown.display());
    }
    cmd!(shell, "cargo doc --workspace --no-deps --locked").env("RUSTDOCFLAGS", "-D warnings").run()?;

    let (bnn, target) = crate::release_binary(shell, args.bnn)?;
    let runner = Runner::new(shell, &bnn, &target, args.slow)?;
    let tutorial = Page::read(&shell.current_dir(), Path::new(TUTORIAL))?;
    let (mut run, mut passed_over) = (0, 0);
    for page in pages.iter().filter(|page| args.pages.is_empty() || args.pages.contains(&page.path)) {
        let counts = runner.run(page, tutorial.blocks.first().filter(|_| page.path != tutorial.path))?;
        (run, passed_over) = (run + counts.0, passed_over + counts.1);
    }
    println!("The links hold, and {run} blocks ran. {passed_over} more are marked slow; --slow runs them.");
    Ok(())
}

/// The README, the manual and the crates' READMEs.
fn read_pages(root: &Path) -> Result<Vec<Page>> {
    let mut paths = vec![PathBuf::from("README.md")];
    for (folder, file) in [("docs", None), ("crates", Some("README.md"))] {
        for entry in std::fs::read_dir(root.join(folder))? {
            let path = Path::new(folder).join(entry?.file_name());
            paths.push(file.map_or(path.clone(), |file| path.join(file)));
        }
    }
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.sort();
    paths.iter().map(|path| Page::read(root, path)).collect()
}

fn check_links(root: &Path, pages: &[Page]) -> Result<()> {
    let broken: Vec<String> = pages.iter().flat_map(|page| page.broken_links(root)).collect();
    ensure!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manuals_links_hold() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
        check_links(root, &read_pages(root).unwrap()).unwrap();
    }

    #[test]
    fn a_missing_file_or_heading_is_found() {
        let shell = Shell::new().unwrap();
        let folder = shell.create_temp_dir().unwrap();
        let text =
            "# The `gp` method, again\n[a](#the-gp-method-again) [b](a.md#lost) ![c](lost.png) [d](https://x.org)";
        shell.write_file(folder.path().join("a.md"), text).unwrap();
        let broken = Page::read(folder.path(), Path::new("a.md")).unwrap().broken_links(folder.path());
        assert_eq!(broken, ["a.md: a.md#lost", "a.md: lost.png"]);
    }
}
