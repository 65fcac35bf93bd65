//! `bnn arch`: a network's stages, or the list of presets.

use std::path::PathBuf;

use anyhow::Result;
use bnn_tasks::arch::{Description, NetworkSummary, Request};
use bnn_tasks::{Context, Network};

use crate::answer::Answer;
use crate::flags::positive_count;
use crate::text::columns;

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

pub fn run(args: &Args, context: &Context) -> Result<Answer> {
    let mut request = Request::default();
    request.network = args.arch.clone().map(Network::from);
    if let Some(network) = &mut request.network {
        network.width = args.width;
    }
    Answer::new(&request.run(context)?, context, text)
}

fn text(description: &Description) -> String {
    match description {
        Description::Network(network) => {
            format!("{}\n{}.", columns(NetworkSummary::HEADINGS, network.rows()), network.sentence())
        }
        Description::Presets { presets } => {
            let rows = presets.iter().map(|preset| [preset.name.into(), preset.about.into()]);
            columns(["preset", "network"], rows) + "\nShow one with `bnn arch --arch PRESET`."
        }
    }
}
