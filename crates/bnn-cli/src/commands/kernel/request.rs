//! The flags that say which kernel is wanted, which `kernel` and `slurm` share.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use cnn_arch::{Architecture, Inputs};
use gp_kernel::{Kernel, KernelOptions, Precision, SimdLevel};

use crate::error::refuse;
use crate::flags::{ArchArgs, InputArgs, positive_count, spelling};
use crate::kernels::explain;
use crate::store::Job;

#[derive(clap::Args)]
pub struct RequestArgs {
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
    /// The inputs along each side of a new store's tiles [default: some seconds of work]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..), requires = "store")]
    tile_size: Option<u16>,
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

/// A kernel with its inputs, read and checked.
pub struct Request {
    /// The stage whose kernel this is, from 1.
    pub layer: usize,
    arch: Architecture,
    kernel: Kernel,
    options: KernelOptions,
    rows: Inputs,
    columns: Option<Inputs>,
    side: Option<usize>,
}

impl Request {
    pub fn job(&self) -> Job<'_> {
        let Self { arch, kernel, options, rows, columns, side, .. } = self;
        Job { arch, kernel, options: *options, rows, columns: columns.as_ref(), side: *side }
    }
}

impl RequestArgs {
    /// Reads the files.
    pub fn load(&self, seed: u64) -> Result<Request> {
        let whole = self.arch.load()?;
        let stages = whole.stages().len();
        let layer = self.layer.unwrap_or(stages);
        let Some(arch) = whole.truncated(layer) else {
            refuse!("--layer {layer}: the network has {stages} conv and dense stages; use 1 to {stages}");
        };
        let mut reader = self.input.reader();
        let rows = self.input.fit(reader.inputs(&self.x)?, &arch)?;
        let columns = self.x2.as_ref().map(|path| self.input.fit(reader.inputs(path)?, &arch)).transpose()?;

        let mut options = KernelOptions::default();
        options.precision = if self.precision == Float::F32 { Precision::F32 } else { Precision::F64 };
        options.simd = self.simd.map(Simd::cap);
        options.plain = self.plain;
        options.seed = seed;
        let kernel = Kernel::new(&arch, options).map_err(explain)?;
        Ok(Request { layer, arch, kernel, options, rows, columns, side: self.tile_size.map(usize::from) })
    }

    /// The file of the row inputs.
    pub fn x(&self) -> impl std::fmt::Display {
        self.x.display()
    }

    /// The words that ask another process for the same kernel.
    pub fn words(&self) -> Vec<OsString> {
        fn text(value: Option<impl ToString>) -> Option<OsString> {
            value.map(|value| value.to_string().into())
        }
        // Every field is named, so that a new flag cannot be forgotten here.
        let Self { arch, x, x2, input, layer, precision, simd, plain, tile_size } = self;
        let (ArchArgs { arch, width }, InputArgs { divide_by, format }) = (arch, input);
        let flags = [
            ("--arch=", Some(arch.into())),
            ("--width=", text(*width)),
            ("--x=", Some(x.into())),
            ("--x2=", x2.as_ref().map(Into::into)),
            ("--divide-by=", text(*divide_by)),
            ("--layer=", text(*layer)),
            ("--precision=", text(Some(spelling(*precision)))),
            ("--simd=", text(simd.map(spelling))),
            ("--plain", plain.then(OsString::new)),
            ("--tile-size=", text(*tile_size)),
        ];
        let words = flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?].into_iter().collect()));
        words.chain(format.words()).collect()
    }
}
