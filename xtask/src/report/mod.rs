//! `cargo xtask report`: the report in a real browser, on a phone, on a desk and on paper.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

use crate::table;

/// Names that would run, load or break something if they were taken for markup.
const FILE: &str = "<img src=x onerror=alert(1)>.csv";
const COLUMNS: [&str; 3] = ["<script>alert(2)</script>", "größe & 'weight'", "</title><h1>kind"];
const CLASSES: [&str; 3] =
    ["<b>low</b>", "</svg>&amp;", "a_very_long_class_name_with_no_place_to_break_it_anywhere_at_all"];
const WIDTHS: [(&str, usize); 2] = [("phone", 360), ("desk", 1000)];
/// The least height of a plot's letters on a screen, in pixels.
const SMALLEST_TEXT: f64 = 9.0;

#[derive(clap::Args)]
pub struct Args {
    /// The browser: Chromium or Chrome
    #[arg(long, value_name = "FILE", default_value = "chromium")]
    browser: PathBuf,
    /// Also redraw docs/report.png, the README's picture
    #[arg(long)]
    picture: bool,
    /// Use this binary, in place of building one
    #[arg(long, value_name = "FILE")]
    bnn: Option<PathBuf>,
}

struct Browser<'a> {
    shell: &'a Shell,
    program: &'a Path,
}

pub fn run(shell: &Shell, args: Args) -> Result<()> {
    let (bnn, target) = crate::release_binary(shell, args.bnn)?;
    let (root, folder) = (shell.current_dir(), shell.create_dir(target.join("reports"))?);
    let browser = Browser { shell, program: &args.browser };
    let _inside = shell.push_dir(&folder);
    shell.write_file(
        FILE,
        table::wavy(150, COLUMNS, |height| CLASSES[(1.5 + height).clamp(0.0, 2.0) as usize].into()),
    )?;
    shell.write_file("small.csv", table::wavy(20, ["a", "b", "y"], |height| (1e6 * height).to_string()))?;
    let names: Vec<&str> = [FILE].into_iter().chain(COLUMNS).chain(CLASSES).collect();
    for (case, flags, names) in [
        ("digits", &[][..], &[][..]),
        ("names", &["--x", FILE, "--y", COLUMNS[2]], &names),
        ("regression", &["--x", "small.csv", "--y", "y"], &[]),
    ] {
        cmd!(shell, "{bnn} analyze {flags...} --out {case}").ignore_stdout().run()?;
        for (device, width) in WIDTHS {
            let frame = frame(shell, case, width, "")?;
            let found = browser.inspect(&frame)?;
            check(&found, names).with_context(|| format!("the {case} report on a {device}"))?;
            browser.shoot(
                &frame,
                [width, found["height"].as_u64().unwrap_or(0) as usize],
                &folder.join(format!("{case}-{device}.png")),
            )?;
        }
        let (page, pdf) = (folder.join(case).join("report.html"), folder.join(format!("{case}.pdf")));
        browser.run(|command| {
            command.arg("--no-pdf-header-footer").arg(format!("--print-to-pdf={}", pdf.display())).arg(&page)
        })?;
        ensure!(shell.read_binary_file(&pdf)?.starts_with(b"%PDF"), "the {case} report did not print");
    }
    if args.picture {
        browser.shoot(
            &frame(shell, "digits", 900, "#finite_posterior .figures")?,
            [900, 380],
            &root.join("docs/report.png"),
        )?;
    }
    println!("All three reports passed. Look at the screenshots and PDFs in {}", folder.display());
    Ok(())
}

/// A page that shows a report at an exact width, which a headless window cannot, and measures it from outside.
fn frame(shell: &Shell, case: &str, width: usize, scroll_to: &str) -> Result<PathBuf> {
    let report = shell.read_file(format!("{case}/report.html"))?.replace('&', "&amp;").replace('"', "&quot;");
    let path = shell.current_dir().join(case).join("frame.html");
    let style = format!("border: 0; display: block; width: {width}px; height: 100vh");
    let page = format!(
        "<!DOCTYPE html><meta charset=utf-8><body style='margin: 0'><script>{}</script><pre hidden></pre>\
         <iframe style='{style}' onload='probe(this, \"{scroll_to}\")' srcdoc=\"{report}\"></iframe>",
        include_str!("probe.js")
    );
    shell.write_file(&path, page)?;
    Ok(path)
}

fn check(found: &Value, names: &[&str]) -> Result<()> {
    for key in ["active_elements", "requests", "too_wide", "unlabelled_plots", "clipped_labels"] {
        ensure!(found[key].as_array().is_some_and(Vec::is_empty), "{key}: {}", found[key]);
    }
    ensure!(found["opens_with_findings"] == true, "it does not open with its findings");
    ensure!(found["plots"].as_u64() >= Some(6), "it has {} plots", found["plots"]);
    ensure!(found["smallest_text"].as_f64() >= Some(SMALLEST_TEXT), "a plot's text is {} px", found["smallest_text"]);
    let text = found["text"].as_str().unwrap_or_default();
    names
        .iter()
        .try_for_each(|name| text.contains(name).then_some(()).with_context(|| format!("{name} is not shown as text")))
}

impl Browser<'_> {
    fn run(&self, finish: impl FnOnce(Cmd) -> Cmd) -> Result<String> {
        let (Self { shell, program }, profile) = (self, self.shell.create_temp_dir()?);
        let profile = profile.path();
        // Chromium will not start as root with its sandbox. Everyone else keeps that protection.
        let unconfined = (cmd!(shell, "id -u").read()? == "0").then_some("--no-sandbox");
        let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --hide-scrollbars";
        let quiet = quiet.split_whitespace();
        let command = finish(cmd!(shell, "{program} {quiet...} {unconfined...} --user-data-dir={profile}"));
        command.ignore_stderr().read().context("install Chromium, or name a browser with --browser")
    }

    fn inspect(&self, frame: &Path) -> Result<Value> {
        let page = self.run(|command| command.args(["--window-size=1100,800", "--dump-dom"]).arg(frame))?;
        let found = page.split_once("<pre hidden=\"\">").and_then(|(_, rest)| rest.split_once("</pre>"));
        serde_json::from_str(found.context("the browser did not load the page")?.0).context("the page was not measured")
    }

    fn shoot(&self, frame: &Path, [width, height]: [usize; 2], out: &Path) -> Result<()> {
        let flags = [format!("--window-size={width},{height}"), format!("--screenshot={}", out.display())];
        self.run(|command| command.args(flags).arg(frame)).map(drop)
    }
}
