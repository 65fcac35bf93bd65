//! `bnn simulate`: finite networks drawn from the prior.

use std::path::PathBuf;

use anyhow::Result;
use gp_kernel::{SimulationOptions, simulate};
use serde_json::json;

use crate::data::{npy, shape_text};
use crate::files::OutputFile;
use crate::flags::{ArchArgs, InputArgs};
use crate::kernels::explain;
use crate::outcome::{Outcome, corner};
use crate::session::Session;
use crate::{json, memory};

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
    #[arg(long, default_value = "kernel")]
    space: Space,
    /// Save every network's last kernel, as (draws, rows, columns)
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Save every network's output, as (draws, inputs, channels, *sites)
    #[arg(long, value_name = "FILE")]
    outputs: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Space {
    /// Draw each stage's channels from the kernel before it: faster for wide networks
    Kernel,
    /// Draw the weights and run the network: faster for many or large inputs
    Weight,
}

pub fn run(args: &Args, session: &Session) -> Result<Outcome> {
    let kernels_file = OutputFile::check_optional("--out", args.out.as_deref(), &session.files)?;
    let outputs_file = OutputFile::check_optional("--outputs", args.outputs.as_deref(), &session.files)?;
    let arch = args.arch.load()?;
    let inputs = args.input.fit(args.input.reader().inputs(&args.x)?, &arch)?;
    let (draws, size) = (args.draws, inputs.count() * arch.output().sites());

    let mut options = SimulationOptions::new(draws, session.seed);
    options.space = match args.space {
        Space::Kernel => gp_kernel::Space::Kernel,
        Space::Weight => gp_kernel::Space::Weight,
    };
    options.keep_kernels = kernels_file.is_some();
    options.keep_outputs = outputs_file.is_some();
    let printed_numbers = if session.json { 4.0 * (size as f64).powi(2) } else { 0.0 };
    memory::require(
        options.bytes_needed(&arch, inputs.count(), session.threads) as f64 + json::BYTES_PER_NUMBER * printed_numbers,
        &format!("simulating {draws} networks on the {} inputs of {}", inputs.count(), args.x.display()),
        "use fewer inputs, --draws or --threads, or a smaller --width",
    )?;
    let result = simulate(&arch, &inputs, options, &session.progress("finite networks")).map_err(explain)?;

    let mut text = format!("The last kernel of {draws} networks of width {}: {size} x {size}.\n", arch.width());
    let mut fields = json!({"draws": draws, "width": arch.width(), "shape": [size, size]});
    for (key, title, matrix) in [
        ("mean", "Mean", &result.mean),
        ("std_error", "Standard error of the mean", &result.mean_std_error),
        ("variance", "Variance", &result.variance),
        ("variance_std_error", "Standard error of the variance", &result.variance_std_error),
    ] {
        text += &format!("{title}:\n{}", corner(matrix.as_ref()));
        if session.json {
            fields[key] = json::matrix(matrix.as_ref());
        }
    }
    let output_shape = [&[draws, inputs.count(), arch.output().channels], &arch.output().spatial[..]].concat();
    for (what, file, shape, values) in [
        ("kernels", kernels_file, vec![draws, size, size], result.kernels),
        ("outputs", outputs_file, output_shape, result.outputs),
    ] {
        if let Some(file) = file
            && file.write(|writer| npy::write(writer, &shape, values))?
        {
            text += &format!("Saved the {what}, with shape {}.\n", shape_text(&shape));
        }
    }
    Outcome::new(text, &fields)
}
