//! Flags that several commands share, and the checked values they become.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cnn_arch::{Architecture, Inputs};

use crate::data::{self, Array, FormatArgs, Reader};
use crate::error::{Blame, refuse};

/// Far above a list of a few thousand layers.
const MAX_ARCH_BYTES: u64 = 4 << 20;

/// `--arch` and `--width`.
#[derive(clap::Args)]
pub struct ArchArgs {
    /// An architecture file (TOML or JSON), or a preset's name (`bnn arch` lists them)
    #[arg(long, value_name = "FILE|PRESET")]
    pub arch: PathBuf,
    /// Rescale the hidden stages in proportion, so that the first has N channels
    #[arg(long, value_name = "N", value_parser = positive_count)]
    pub width: Option<usize>,
}

impl ArchArgs {
    /// The architecture at the width asked for.
    pub fn load(&self) -> Result<Architecture> {
        load_architecture(&self.arch, self.width)
    }
}

/// Reads the file at `source` if there is one, and otherwise takes `source` as a preset's name.
pub fn load_architecture(source: &Path, width: Option<usize>) -> Result<Architecture> {
    let name = source.display().to_string();
    let is_bare_word = !name.contains(['.', '/', '\\']);
    let arch = if is_bare_word && !source.is_file() {
        Architecture::preset(&name).blame(format!("--arch {name}: no such file"))?
    } else {
        let mut bytes = Vec::new();
        let read = File::open(source).and_then(|file| file.take(MAX_ARCH_BYTES + 1).read_to_end(&mut bytes));
        if read.blame(format!("--arch {name}: cannot read it"))? as u64 > MAX_ARCH_BYTES {
            refuse!(
                "--arch {name}: the file is over {MAX_ARCH_BYTES} bytes; expected a list of layers in TOML or JSON"
            );
        }
        parse_architecture(&bytes, &name)?
    };
    match width {
        Some(width) => arch.with_width(width).blame(format!("--width {width}")),
        None => Ok(arch),
    }
}

/// An architecture file's contents, in TOML or JSON.
pub fn parse_architecture(bytes: &[u8], name: &str) -> Result<Architecture> {
    let text = data::text(bytes);
    let parse = if text.trim_start().starts_with('{') { Architecture::from_json } else { Architecture::from_toml };
    parse(&text).blame(name)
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
    pub divide_by: Option<f64>,
    #[command(flatten)]
    pub format: FormatArgs,
}

impl InputArgs {
    /// One reader should read all of a command's files, so that their columns are matched.
    pub fn reader(&self) -> Reader {
        Reader::new(&self.format)
    }

    /// Inputs that have been read, shaped for `arch` and scaled.
    pub fn fit(&self, array: Array, arch: &Architecture) -> Result<Inputs> {
        data::inputs(array, arch.input(), self.divide_by.unwrap_or(1.0))
    }
}

/// A choice as the user types it.
pub fn spelling(choice: impl clap::ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// A `value_parser` for a finite number above 0.
pub fn positive_number(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|x: &f64| x.is_finite() && *x > 0.0).ok_or("expected a finite number above 0")
}

/// A `value_parser` for a whole number from 1.
pub fn positive_count(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&count| count > 0).ok_or("expected a whole number, 1 or more")
}
