//! Running `bnn` in a scratch folder, with the commands that a reader of the manual would type.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::PathBuf;

use anyhow::{Context, Result};
use npyz::NpyFile;
use serde_json::Value;
use xshell::{Shell, TempDir, cmd};

const ASSETS: &str = "crates/bnn-tasks/assets";
const PIXELS: usize = 64;
/// The value of a full pixel, by which the tutorial divides the digits.
const FULL_PIXEL: f64 = 16.0;

pub struct Runs<'a> {
    shell: &'a Shell,
    bnn: PathBuf,
    scratch: TempDir,
}

/// The built-in digits, as the rows of two tables.
pub struct Digits {
    pub images: Vec<Vec<f64>>,
    pub labels: Vec<Vec<f64>>,
}

impl<'a> Runs<'a> {
    pub fn new(shell: &'a Shell, bnn: PathBuf) -> Result<Self> {
        Ok(Self { shell, bnn, scratch: shell.create_temp_dir()? })
    }

    /// The JSON result of a command whose tables came from [`Self::write_table`].
    pub fn bnn(&self, command: &str) -> Result<Value> {
        let (bnn, words) = (&self.bnn, command.split_whitespace());
        let _inside = self.shell.push_dir(self.scratch.path());
        Ok(serde_json::from_str(&cmd!(self.shell, "{bnn} {words...} --header no --json").read()?)?)
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.scratch.path().join(name), text)?)
    }

    /// Writes a table without a header.
    pub fn write_table(&self, name: &str, rows: &[impl AsRef<[f64]>]) -> Result<()> {
        let mut text = String::new();
        for row in rows {
            let cells: Vec<String> = row.as_ref().iter().map(|value| format!("{value:?}")).collect();
            text += &cells.join(",");
            text.push('\n');
        }
        self.write(name, &text)
    }

    /// The values of a `.npy` file that a command saved.
    pub fn read_array(&self, name: &str) -> Result<Vec<f64>> {
        Ok(NpyFile::new(BufReader::new(File::open(self.scratch.path().join(name))?))?.into_vec()?)
    }

    pub fn digits(&self) -> Result<Digits> {
        let read = |name: &str| -> Result<Vec<u8>> {
            Ok(NpyFile::new(&self.shell.read_binary_file(format!("{ASSETS}/{name}"))?[..])?.into_vec()?)
        };
        let scaled = |image: &[u8]| image.iter().map(|&pixel| f64::from(pixel) / FULL_PIXEL).collect();
        Ok(Digits {
            images: read("digits-x.npy")?.chunks(PIXELS).map(scaled).collect(),
            labels: read("digits-y.npy")?.into_iter().map(|label| vec![f64::from(label)]).collect(),
        })
    }
}

pub fn number(result: &Value, key: &str) -> Result<f64> {
    result[key].as_f64().with_context(|| format!("the result has no number {key}"))
}

pub fn numbers(result: &Value, key: &str) -> Result<Vec<f64>> {
    serde_json::from_value(result[key].clone()).with_context(|| format!("the result has no list of numbers {key}"))
}
