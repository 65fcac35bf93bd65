//! Running `bnn` in a scratch folder.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use npyz::WriterBuilder;
use serde_json::Value;
use tempfile::TempDir;

pub const BNN: &str = env!("CARGO_BIN_EXE_bnn");

/// A folder for one test's files, in which `bnn` runs.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn save(&self, name: &str, shape: &[u64], values: &[f64]) {
        let file = File::create(self.path(name)).unwrap();
        let mut array = npyz::WriteOptions::new().default_dtype().shape(shape).writer(file).begin_nd().unwrap();
        array.extend(values.iter().copied()).unwrap();
        array.finish().unwrap();
    }

    /// Saves a PNG picture of one row of grey pixels, and makes its folder.
    pub fn save_picture(&self, name: &str, pixels: &[u8]) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let encoder = png::Encoder::new(File::create(path).unwrap(), pixels.len() as u32, 1);
        encoder.write_header().unwrap().write_image_data(pixels).unwrap();
    }

    /// `bnn` with `args`, split at spaces.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(BNN);
        command.args(args.split_whitespace()).current_dir(self.0.path());
        command
    }

    /// The stdout of a run that must succeed.
    #[track_caller]
    pub fn text(&self, args: &str) -> String {
        let run = self.command(args).output().unwrap();
        assert!(run.status.success(), "bnn {args}: {}", String::from_utf8_lossy(&run.stderr));
        String::from_utf8(run.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{args} --json"))).unwrap()
    }

    /// Asserts exit status 2, a message with every one of `words`, no stdout and no new file.
    #[track_caller]
    pub fn assert_refused(&self, args: &str, words: &[&str]) {
        let files = || fs::read_dir(self.0.path()).unwrap().count();
        let before = files();
        let run = self.command(args).output().unwrap();
        let message = String::from_utf8_lossy(&run.stderr);
        assert_eq!(run.status.code(), Some(2), "bnn {args}: {message}");
        for word in words {
            assert!(message.contains(word), "bnn {args}: no {word:?} in {message}");
        }
        assert!(run.stdout.is_empty(), "bnn {args} printed a result");
        assert_eq!(files(), before, "bnn {args} left a file behind");
    }
}

/// The shape and values of a row-major array.
pub fn load(path: &Path) -> (Vec<u64>, Vec<f64>) {
    let file = npyz::NpyFile::new(std::io::BufReader::new(File::open(path).unwrap())).unwrap();
    assert_eq!(file.order(), npyz::Order::C);
    let shape = file.shape().to_vec();
    let values = match file.try_data::<f64>() {
        Ok(values) => values.map(Result::unwrap).collect(),
        Err(file) => match file.dtype().descr().trim_matches('\'') {
            "<f4" => file.into_vec::<f32>().unwrap().into_iter().map(f64::from).collect(),
            "|i1" => file.into_vec::<i8>().unwrap().into_iter().map(f64::from).collect(),
            _ => file.into_vec::<i64>().unwrap().into_iter().map(|value| value as f64).collect(),
        },
    };
    (shape, values)
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Every number in nested JSON lists, "inf" included.
pub fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        Value::String(word) => vec![word.parse().unwrap()],
        number => vec![number.as_f64().unwrap_or_else(|| panic!("{number} is not a number"))],
    }
}

/// `count` irregular values in (−1, 1).
pub fn wiggles(count: usize) -> Vec<f64> {
    (1..=count).map(|i| ((i * i) as f64).sin()).collect()
}

/// A small pooled ReLU network on 4 × 4 images, with `outputs` output channels.
pub fn pooled_network(outputs: usize) -> String {
    format!(
        r#"input = {{ channels = 1, shape = [4, 4] }}
layers = [
  {{ type = "conv", channels = 8, kernel = 3, weight_var = 2.0, bias_var = 0.1 }},
  {{ type = "relu" }},
  {{ type = "avg_pool", window = 2 }},
  {{ type = "flatten" }},
  {{ type = "dense", channels = {outputs} }},
]"#
    )
}

/// A scratch folder with [`pooled_network`] in `net.toml` and five inputs in `x.npy`.
pub fn with_network() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("net.toml", pooled_network(1));
    scratch.save("x.npy", &[5, 1, 4, 4], &wiggles(80));
    scratch
}
