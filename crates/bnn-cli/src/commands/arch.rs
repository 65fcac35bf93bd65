//! `bnn arch`: a network's stages, or the list of presets.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use crate::flags::{load_architecture, positive_count};
use crate::outcome::{Outcome, columns};
use crate::session::Session;
use crate::stages::NetworkSummary;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bnn arch --arch myrtle5 --width 128")]
pub struct Args {
    /// An architecture file (TOML or JSON), or a preset's name [default: list the presets]
    #[arg(long, value_name = "FILE|PRESET")]
    arch: Option<PathBuf>,
    /// Rescale the hidden stages in proportion, so that the first has N channels
    #[arg(long, value_name = "N", value_parser = positive_count, requires = "arch")]
    width: Option<usize>,
}

pub fn run(args: &Args, _: &Session) -> Result<Outcome> {
    let Some(source) = &args.arch else { return list_presets() };
    let network = NetworkSummary::of(&load_architecture(source, args.width)?);
    let text = format!("{}\n{}.", columns(NetworkSummary::HEADINGS, network.rows()), network.sentence());
    Outcome::new(text, &network)
}

fn list_presets() -> Result<Outcome> {
    let presets = cnn_arch::presets();
    let text = columns(["preset", "network"], presets.iter().map(|p| [p.name.into(), p.about().into()]));
    let list: Vec<_> = presets.iter().map(|p| json!({"name": p.name, "about": p.about(), "toml": p.text})).collect();
    Outcome::new(text + "\nShow one with `bnn arch --arch PRESET`.", &json!({"presets": list}))
}
