//! Flags that several commands share, and the parts of a request that they become.

mod format;
mod parsers;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use bnn_io::Source;
use bnn_tasks::{Context, InputOptions, Network};

pub use self::format::FormatArgs;
pub use self::parsers::{one_of, parse_delta, positive_count, positive_number};
use crate::shell::Shell;

/// Far above any one machine's cores; a mistyped count would otherwise exhaust the system's threads.
const MAX_THREADS: i64 = 4096;

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub struct GlobalArgs {
    /// Print one JSON object on stdout, and nothing else
    #[arg(long, global = true)]
    json: bool,
    /// Seed of all random draws; one seed gives one result on any number of threads
    #[arg(long, global = true, default_value_t = 0)]
    seed: u64,
    /// Worker threads [default: one per core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS))]
    threads: Option<u16>,
}

impl GlobalArgs {
    pub fn context(&self, shell: Shell) -> Context {
        let mut context = Context::default();
        context.seed = self.seed;
        context.threads = self.threads.map(usize::from).and_then(NonZeroUsize::new);
        context.frontend = Arc::new(shell);
        context.for_json = self.json;
        context
    }
}

/// `--arch` and `--width`.
#[derive(clap::Args)]
pub struct ArchArgs {
    /// An architecture file (TOML or JSON), or a preset's name (`bnn arch` lists them)
    #[arg(long, value_name = "FILE|PRESET")]
    arch: PathBuf,
    /// Rescale the hidden stages in proportion, so that the first has N channels
    #[arg(long, value_name = "N", value_parser = positive_count)]
    width: Option<usize>,
}

impl ArchArgs {
    pub fn network(&self) -> Network {
        let mut network = Network::from(self.arch.clone());
        network.width = self.width;
        network
    }
}

/// What `--help` says of the files that a command reads.
pub const DATA_HELP: &str = "Data are .npy, .npz, IDX, safetensors, CSV or TSV files, gzipped or not, or a folder with a \
    subfolder of PNG or JPEG pictures for each class. FILE:KEY names an array in an archive, or columns of a table: \
    data.csv:label, data.csv:a,b..d or data.csv:-id. The column of --y is never among the inputs.";

/// How every file of inputs is read.
#[derive(clap::Args)]
pub struct InputArgs {
    /// Divide every input value by S, such as 255 for bytes
    #[arg(long, value_name = "S", value_parser = positive_number, allow_negative_numbers = true)]
    divide_by: Option<f64>,
    #[command(flatten)]
    format: FormatArgs,
}

impl InputArgs {
    pub fn options(&self) -> InputOptions {
        let mut options = InputOptions::default();
        options.divide_by = self.divide_by;
        options.format = self.format.format();
        options
    }
}

/// The file behind a flag that may be left out.
pub fn source<T>(path: &Option<PathBuf>) -> Option<Source<T>> {
    path.clone().map(Source::File)
}
