//! `bnn kernel`: the network's covariance at infinite width, or its tangent kernel.

use std::path::PathBuf;

use anyhow::Result;
use bnn_io::store::Shard;
use bnn_io::wording::Bytes;
use bnn_tasks::Context;
use bnn_tasks::kernel::{Definition, Estimate, Kernel, Request};
use bnn_tasks::numbers::{short, time_text};
use bnn_tasks::spelling::{KINDS, PRECISIONS, SIMD_LEVELS};
use gp_kernel::{KernelKind, Precision, SimdLevel};

use crate::answer::Answer;
use crate::flags::{ArchArgs, InputArgs, one_of, positive_count, source};
use crate::text::corner;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bnn kernel --arch myrtle5 --x train.npy --x2 test.npy --precision f32 --out k.npy")]
pub struct Args {
    #[command(flatten)]
    kernel: KernelArgs,
    /// Save the kernel as a .npy file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Keep finished tiles in this folder, and compute only those that it lacks
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    /// Compute only share I of N of the store's tiles, with I from 0
    #[arg(long, value_name = "I/N", requires = "store")]
    shard: Option<Shard>,
    /// Estimate the time, memory and disk space, and write nothing
    #[arg(long)]
    dry_run: bool,
}

// The flags that say which kernel is wanted, which `slurm` takes too.
#[derive(clap::Args)]
pub struct KernelArgs {
    #[command(flatten)]
    arch: ArchArgs,
    /// The inputs of the rows
    #[arg(long, value_name = "FILE")]
    x: PathBuf,
    /// The inputs of the columns [default: those of the rows]
    #[arg(long, value_name = "FILE")]
    x2: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
    /// Which of the two infinite-width kernels
    #[arg(long, default_value = "nngp", value_parser = one_of(KINDS))]
    kind: KernelKind,
    /// Estimate the kernel from wide random networks with N channels between them; 0 forbids that [default: only if a
    /// sampled kernel would take over an hour]
    #[arg(long, value_name = "N")]
    features: Option<usize>,
    /// The kernel of the K-th conv or dense stage, from 1 [default: the last]
    #[arg(long, value_name = "K", value_parser = positive_count)]
    layer: Option<usize>,
    /// The type that the tuned engine works in, and that --out holds
    #[arg(long, default_value = "f64", value_parser = one_of(PRECISIONS))]
    precision: Precision,
    /// Use no wider instructions than these [default: the best this processor has]
    #[arg(long, value_name = "LEVEL", conflicts_with = "plain")]
    #[arg(value_parser = one_of(SIMD_LEVELS))]
    simd: Option<SimdLevel>,
    /// Use the plain recursion even where the tuned engine would serve
    #[arg(long)]
    plain: bool,
    /// The inputs along each side of a new store's tiles [default: some seconds of work]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..), requires = "store")]
    tile_size: Option<u16>,
}

impl KernelArgs {
    pub fn definition(&self) -> Definition {
        let mut kernel = Definition::new(self.arch.network(), self.x.clone());
        kernel.x2 = source(&self.x2);
        kernel.input = self.input.options();
        kernel.kind = self.kind;
        kernel.features = self.features;
        kernel.layer = self.layer;
        kernel.precision = self.precision;
        kernel.simd = self.simd;
        kernel.plain = self.plain;
        kernel.tile_size = self.tile_size;
        kernel
    }
}

pub fn run(args: &Args, context: &Context) -> Result<Answer> {
    let mut request = Request::new(args.kernel.definition());
    request.out = args.out.clone();
    request.store = args.store.clone();
    request.shard = args.shard;
    request.dry_run = args.dry_run;
    let outcome = request.run(context)?;
    Answer::new(&outcome, context, |kernel| text(kernel, args, !outcome.saved.is_empty()))
}

fn text(kernel: &Kernel, args: &Args, is_saved: bool) -> String {
    let Kernel { shape: [rows, columns], layer, precision, engine, .. } = kernel;
    let name = if kernel.kind == KernelKind::Ntk { "Tangent kernel" } else { "Kernel" };
    let mut text = format!("{name} {layer}: {rows} x {columns}, {precision}, by the {engine}.\n");
    if let Some(estimate) = &kernel.estimate {
        return text + &estimate_text(estimate);
    }
    if let Some((tiles, folder)) = kernel.tiles.zip(args.store.as_ref()) {
        if let Some(shard) = args.shard {
            text += &format!("Shard {shard} has {} of the {} tiles.\n", tiles.share, tiles.total);
        }
        let stored = tiles.share - tiles.computed;
        text += &format!("Tiles in {}: {} computed, {stored} already there.\n", folder.display(), tiles.computed);
    }
    text.extend(
        kernel.matrix.as_ref().map(|entries| corner(kernel.shape, |row, column| entries.get(row * columns + column))),
    );
    if let Some(std_error) = kernel.std_error.filter(|&error| error > 0.0) {
        text += &format!("Sampled: the largest standard error of an entry is {}.\n", short(std_error));
    }
    match &args.out {
        Some(out) if is_saved => text += &format!("Saved in {}", out.display()),
        None if args.shard.is_none() => text += "Use --out to save it.",
        _ => {}
    }
    text
}

fn estimate_text(estimate: &Estimate) -> String {
    let Estimate { threads, tiles, tiles_stored, pairs, pairs_timed, .. } = estimate;
    let about = if estimate.seconds_is_upper_bound { "at most" } else { "about" };
    let time = time_text(estimate.seconds);
    let basis = match pairs_timed {
        0 => format!("from a count of the work in {pairs} pairs"),
        _ => format!("from timing {pairs_timed} of {pairs} pairs"),
    };
    let lines = [
        "A dry run: nothing was written.".into(),
        format!("Time    {about} {time} with --threads {threads}, {basis}"),
        format!("Memory  up to about {}", Bytes(estimate.memory_bytes)),
        format!("Disk    {} for --store, {} for --out", Bytes(estimate.store_bytes), Bytes(estimate.out_bytes)),
        format!("Tiles   {tiles}, with {tiles_stored} already stored"),
    ];
    lines.join("\n")
}
