//! Flags that several commands share, and the checked values they become.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cnn_arch::{Architecture, Inputs};

use crate::data::{self, Array};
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
        let text = str::from_utf8(&bytes).blame(format!("--arch {name}: expected TOML or JSON, saved as UTF-8"))?;
        let text = text.trim_start_matches('\u{feff}');
        let parse = if text.trim_start().starts_with('{') { Architecture::from_json } else { Architecture::from_toml };
        parse(text).blame(&name)?
    };
    match width {
        Some(width) => arch.with_width(width).blame(format!("--width {width}")),
        None => Ok(arch),
    }
}

/// How every file of inputs is read.
#[derive(clap::Args)]
pub struct InputArgs {
    /// Divide every input value by S, such as 255 for bytes
    #[arg(long, value_name = "S", value_parser = positive_number, allow_negative_numbers = true)]
    pub divide_by: Option<f64>,
}

impl InputArgs {
    /// The inputs in the file at `path`, shaped for `arch` and scaled.
    pub fn read(&self, path: &Path, arch: &Architecture) -> Result<Inputs> {
        data::inputs(Array::read(path)?, arch.input(), self.divide_by.unwrap_or(1.0))
    }
}

/// A `value_parser` for a finite number above 0.
pub fn positive_number(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|x: &f64| x.is_finite() && *x > 0.0).ok_or("expected a finite number above 0")
}

/// A `value_parser` for a whole number from 1.
pub fn positive_count(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&count| count > 0).ok_or("expected a whole number, 1 or more")
}
