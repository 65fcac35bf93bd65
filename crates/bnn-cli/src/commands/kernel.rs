//! `bnn kernel`: the network's covariance at infinite width.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use faer::MatRef;
use gp_kernel::{Kernel, KernelOptions, Precision, SimdLevel};
use serde::Serialize;

use crate::data::npy;
use crate::error::refuse;
use crate::files::OutputFile;
use crate::flags::{ArchArgs, InputArgs, positive_count};
use crate::kernels::{PathTaken, explain};
use crate::memory;
use crate::outcome::{Outcome, corner};
use crate::report::short;
use crate::session::Session;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bnn kernel --arch myrtle5 --x train.npy --x2 test.npy --precision f32 --out k.npy")]
pub struct Args {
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
    /// The kernel of the K-th conv or dense stage, from 1 [default: the last]
    #[arg(long, value_name = "K", value_parser = positive_count)]
    layer: Option<usize>,
    /// The type that the tuned path works in, and that --out holds
    #[arg(long, default_value = "f64")]
    precision: Float,
    /// Use no wider instructions than these [default: the best this processor has]
    #[arg(long, value_name = "LEVEL", conflicts_with = "plain")]
    simd: Option<Simd>,
    /// Use the plain recursion even where the tuned path would serve
    #[arg(long)]
    plain: bool,
    /// Save the kernel as a .npy file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Float {
    F64,
    F32,
}

/// From the narrowest.
#[derive(Clone, Copy, clap::ValueEnum)]
enum Simd {
    Scalar,
    Neon,
    Avx2,
    Avx512,
}

impl Simd {
    /// The widest level that this processor has, up to this one.
    fn cap(self) -> SimdLevel {
        let levels = [SimdLevel::Scalar, SimdLevel::Neon, SimdLevel::Avx2, SimdLevel::Avx512];
        let allowed = |level: &SimdLevel| levels[..=self as usize].contains(level);
        SimdLevel::available().into_iter().rfind(allowed).unwrap_or(SimdLevel::Scalar)
    }
}

#[derive(Serialize)]
struct Fields {
    shape: [usize; 2],
    layer: usize,
    precision: &'static str,
    #[serde(flatten)]
    path: PathTaken,
    /// The largest of any entry; 0 unless a block had to be sampled.
    std_error: f64,
}

pub fn run(args: &Args, session: &Session) -> Result<Outcome> {
    let out = OutputFile::check_optional("--out", args.out.as_deref())?;
    let whole = args.arch.load()?;
    let stages = whole.stages().len();
    let layer = args.layer.unwrap_or(stages);
    let Some(arch) = whole.truncated(layer) else {
        refuse!("--layer {layer}: the network has {stages} conv and dense stages; use 1 to {stages}");
    };
    let rows = args.input.read(&args.x, &arch)?;
    let columns = args.x2.as_ref().map(|path| args.input.read(path, &arch)).transpose()?;

    let mut options = KernelOptions::default();
    options.precision = if args.precision == Float::F32 { Precision::F32 } else { Precision::F64 };
    options.simd = args.simd.map(Simd::cap);
    options.plain = args.plain;
    options.seed = session.seed;
    let kernel = Kernel::new(&arch, options).map_err(explain)?;
    let shape = [&rows, columns.as_ref().unwrap_or(&rows)].map(|inputs| inputs.count() * arch.output().sites());
    memory::require(
        8.0 * shape[0] as f64 * shape[1] as f64 + kernel.working_bytes(session.threads) as f64,
        &format!("a {} x {} kernel of {}", shape[0], shape[1], args.x.display()),
        "compute it in blocks with --x and --x2, use fewer --threads, or pool the sites",
    )?;

    let progress = session.progress("infinite width");
    let result = match &columns {
        Some(columns) => kernel.cross(&rows, columns, &progress),
        None => kernel.matrix(&rows, &progress),
    };
    let result = result.map_err(explain)?;
    if let Some(out) = &out {
        out.write(|file| save(file, result.values.as_ref(), args.precision))?;
    }

    let (path, precision) = (PathTaken::of(&kernel), options.precision.name());
    let mut text = format!("Kernel {layer}: {} x {}, {precision}, by the {path}.\n", shape[0], shape[1]);
    text += &corner(result.values.as_ref());
    if result.std_error > 0.0 {
        text += &format!("Sampled: the largest standard error of an entry is {}.\n", short(result.std_error));
    }
    text += &args.out.as_ref().map_or("Use --out to save it.".into(), |out| format!("Saved in {}", out.display()));
    let warning = "through `sign`, f32 entries of nearly parallel inputs can be off by 1e-3 of their variance, and by \
                   more after a second `sign`; use --precision f64";
    let outcome = Outcome::new(text, &Fields { shape, layer, precision, path, std_error: result.std_error })?;
    Ok(outcome.with_warnings(kernel.loses_single_precision().then(|| warning.to_owned())))
}

fn save(file: &mut dyn Write, matrix: MatRef<'_, f64>, precision: Float) -> io::Result<()> {
    let shape = [matrix.nrows(), matrix.ncols()];
    let entries = matrix.row_iter().flat_map(|row| row.iter().copied());
    match precision {
        Float::F64 => npy::write(file, &shape, entries),
        Float::F32 => npy::write(file, &shape, entries.map(|entry| entry as f32)),
    }
}
