//! `bnn forward`: the outputs of one network with given weights.

use std::path::PathBuf;

use anyhow::Result;
use bnn_io::weights::mapping;
use bnn_io::wording::shape_text;
use bnn_tasks::Context;
use bnn_tasks::forward::{Forward, Request};

use crate::answer::Answer;
use crate::flags::{ArchArgs, InputArgs};
use crate::text::array_corner;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bnn forward --arch net.toml --weights w.safetensors --x x.npy --out f.npy")]
pub struct Args {
    #[command(flatten)]
    arch: ArchArgs,
    /// The network's weights: safetensors in PyTorch's layout
    #[arg(long, value_name = "FILE")]
    weights: PathBuf,
    /// The inputs
    #[arg(long, value_name = "FILE")]
    x: PathBuf,
    #[command(flatten)]
    input: InputArgs,
    /// Save the outputs as a .npy file of shape (inputs, channels, *sites)
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(args: &Args, context: &Context) -> Result<Answer> {
    let mut request = Request::new(args.arch.network(), args.weights.clone(), args.x.clone());
    request.input = args.input.options();
    request.out = args.out.clone();
    Answer::new(&request.run(context)?, context, text)
}

fn text(found: &Forward) -> String {
    let mut text = format!("Weights: {}.\n", mapping(&found.tensors));
    text += &format!("Outputs of shape {}, a row for each input:\n", shape_text(&found.shape));
    text.extend(found.outputs.as_ref().map(array_corner));
    text
}
