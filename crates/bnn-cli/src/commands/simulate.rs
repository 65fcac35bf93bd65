//! `bnn simulate`: finite networks drawn from the prior.

use std::path::PathBuf;

use anyhow::Result;
use bnn_io::wording::shape_text;
use bnn_tasks::simulate::{Request, Simulation};
use bnn_tasks::spelling::SPACES;
use bnn_tasks::{Context, SavedFile};
use gp_kernel::Space;

use crate::answer::Answer;
use crate::flags::{ArchArgs, InputArgs, one_of};
use crate::text::array_corner;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bnn simulate --arch dense --width 64 --x x.npy --draws 1000 --outputs f.npy")]
pub struct Args {
    #[command(flatten)]
    arch: ArchArgs,
    /// The inputs
    #[arg(long, value_name = "FILE")]
    x: PathBuf,
    #[command(flatten)]
    input: InputArgs,
    /// The number of networks, 2 or more
    #[arg(long, value_name = "S")]
    draws: usize,
    /// How the networks are drawn; both ways give the same law
    #[arg(long, default_value = "kernel", value_parser = one_of(SPACES))]
    space: Space,
    /// Save every network's last kernel, as (draws, rows, columns)
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Save every network's output, as (draws, inputs, channels, *sites)
    #[arg(long, value_name = "FILE")]
    outputs: Option<PathBuf>,
}

pub fn run(args: &Args, context: &Context) -> Result<Answer> {
    let mut request = Request::new(args.arch.network(), args.x.clone(), args.draws);
    request.input = args.input.options();
    request.space = args.space;
    request.out = args.out.clone();
    request.outputs = args.outputs.clone();
    let outcome = request.run(context)?;
    Answer::new(&outcome, context, |found| text(found, &outcome.saved))
}

fn text(found: &Simulation, saved: &[SavedFile]) -> String {
    let Simulation { draws, width, shape: [rows, columns], .. } = found;
    let mut text = format!("The last kernel of {draws} networks of width {width}: {rows} x {columns}.\n");
    for (title, matrix) in [
        ("Mean", &found.mean),
        ("Standard error of the mean", &found.std_error),
        ("Variance", &found.variance),
        ("Standard error of the variance", &found.variance_std_error),
    ] {
        text += &format!("{title}:\n{}", array_corner(matrix));
    }
    for file in saved {
        let what = if file.argument == "out" { "kernels" } else { "outputs" };
        text.extend(file.shape.as_ref().map(|shape| format!("Saved the {what}, with shape {}.\n", shape_text(shape))));
    }
    text
}
