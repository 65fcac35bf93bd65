//! `bnn forward`: the outputs of one network with given weights.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use cnn_arch::{Architecture, Batch, Cancelled, Inputs, Monitor, Network, Stage};
use faer::MatRef;
use rayon::prelude::*;
use serde_json::json;

use crate::data::{npy, shape_text};
use crate::error::refuse;
use crate::files::OutputFile;
use crate::flags::{ArchArgs, InputArgs};
use crate::outcome::{Outcome, corner};
use crate::session::Session;
use crate::{json, memory, weights};

/// The inputs that a thread runs at once. It is fixed, so that rounding does not depend on the number of threads.
const BATCH: usize = 16;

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

pub fn run(args: &Args, session: &Session) -> Result<Outcome> {
    let out = OutputFile::check_optional("--out", args.out.as_deref(), &session.files)?;
    let arch = args.arch.load()?;
    let network = weights::read(&args.weights, &arch)?;
    let x = args.input.reader().inputs(&args.x)?;
    let class_order = weights::class_order_warning(&x);
    let files = x.pictures().to_vec();
    let inputs = args.input.fit(x, &arch)?;
    let prints_all = session.json && out.is_none();
    require_memory(&arch, inputs.count(), prints_all, session)?;

    let outputs = outputs(&arch, &network.parameters, &inputs, &session.progress("forward pass"))?;
    let each = arch.output().values();
    if let Some(index) = outputs.iter().position(|output| !output.is_finite()) {
        refuse!(
            "{}: the output on input {} (from 0) is {}; scale the inputs down with --divide-by, or check the weights",
            args.x.display(),
            index / each,
            outputs[index]
        );
    }
    let shape = [&[inputs.count(), arch.output().channels], &arch.output().spatial[..]].concat();
    let mut text = format!("Weights: {}.\n", network.mapping());
    writeln!(text, "Outputs of shape {}, a row for each input:", shape_text(&shape))?;
    text += &corner(MatRef::from_row_major_slice(&outputs, inputs.count(), each));
    let mut fields = json!({"shape": shape, "tensors": network.tensors});
    if !files.is_empty() {
        fields["files"] = files.into();
    }
    let is_saved = out.map_or(Ok(false), |out| out.write(|file| npy::write(file, &shape, outputs.iter().copied())))?;
    let mut unprinted = None;
    if session.json && !is_saved {
        // Without --out, the room was found before the work began.
        match if prints_all { Ok(()) } else { require_room_to_print(outputs.len()) } {
            Ok(()) => fields["outputs"] = json::nested(&outputs, &shape),
            Err(error) => unprinted = Some(error.to_string()),
        }
    }
    Ok(Outcome::new(text, &fields)?.with_warnings(network.warnings).with_warnings(class_order).with_warnings(unprinted))
}

fn require_room_to_print(outputs: usize) -> Result<()> {
    memory::require(json::BYTES_PER_NUMBER * outputs as f64, "printing the unsaved outputs", "give another --out")
}

/// Row-major, as (inputs, channels, *sites).
fn outputs(
    arch: &Architecture,
    weights: &[f64],
    inputs: &Inputs,
    monitor: &dyn Monitor,
) -> Result<Vec<f64>, Cancelled> {
    let each = arch.output().values();
    let mut outputs = vec![0.0; inputs.count() * each];
    let run_batch = |network: &mut Network<f64>, (batch, rows): (usize, &mut [f64])| {
        let indices: Vec<usize> = (batch * BATCH..).take(rows.len() / each).collect();
        monitor.progress("inputs", indices[0] as u64, inputs.count() as u64)?;
        let by_cell = network.forward(weights, &Batch::select(arch, inputs, &indices));
        for (index, output) in rows.iter_mut().enumerate() {
            *output = by_cell[index % each * indices.len() + index / each];
        }
        Ok(())
    };
    outputs.par_chunks_mut(BATCH * each).enumerate().try_for_each_init(|| Network::new(arch), run_batch)?;
    Ok(outputs)
}

fn require_memory(arch: &Architecture, count: usize, prints_all: bool, session: &Session) -> Result<()> {
    // A stage keeps its input, what each step of its block makes of that, and its output.
    let maps = |stage: &Stage| {
        let input = stage.block().input_sites().max(stage.block().patches().input_sites()) * stage.input_channels();
        (stage.block().ops().len() + 1) as f64 * input as f64 + stage.output().values() as f64
    };
    let first = &arch.stages()[0];
    let features = first.output().sites() as f64 * first.fan_in() as f64;
    let at_once = count.min(BATCH * session.threads) as f64;
    let working = 8.0 * at_once * (features + arch.stages().iter().map(maps).sum::<f64>());
    let each_output = if prints_all { json::BYTES_PER_NUMBER } else { 8.0 };
    memory::require(
        working + each_output * count as f64 * arch.output().values() as f64,
        &format!("running the network on {count} inputs"),
        "use fewer inputs or --threads, or save the outputs with --out",
    )
}
