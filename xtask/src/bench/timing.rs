//! Timing `bnn kernel` as a whole process, on two different sets of random inputs, so that symmetry saves nothing.

use std::f32::consts::TAU;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::cmd;

use super::peer::MEASURE;
use super::{Bench, machine};

pub const PRECISIONS: [&str; 2] = ["f32", "f64"];
/// The networks that have targets.
pub const NETWORKS: [&str; 5] = ["small-gap", "myrtle5", "myrtle10", "conv8-gap", "conv8-flatten"];
/// Counts of inputs are multiples of this: whole vectors at every SIMD level.
const STEP: usize = 16;
const MAX_INPUTS: usize = 4096;

/// One way to run `bnn kernel`.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub bench: &'a Bench<'a>,
    pub network: &'a Path,
    /// `nngp` or `ntk`.
    pub kind: &'a str,
    pub precision: &'a str,
    pub threads: usize,
    pub simd: Option<&'a str>,
}

/// What a run took.
pub struct Timing {
    pub rows: usize,
    pub columns: usize,
    pub seconds: f64,
    /// Peak resident memory, less the sizes of the input and output files.
    pub working_bytes: f64,
    /// Such as `tuned, AVX2`.
    pub path: String,
}

impl Timing {
    pub fn per_entry(&self) -> f64 {
        self.seconds / (self.rows * self.columns) as f64
    }
}

impl<'a> Case<'a> {
    /// On all cores, with the best instructions.
    pub fn new(bench: &'a Bench<'a>, network: &'a Path, precision: &'a str) -> Self {
        Self { bench, network, kind: "nngp", precision, threads: machine::cores(), simd: None }
    }

    /// The fastest of `repeats` runs of a square kernel, sized to take about `seconds`.
    pub fn lasting(&self, seconds: f64, repeats: usize) -> Result<Timing> {
        let mut best = self.run(STEP, STEP)?;
        while best.seconds < 0.6 * seconds && best.rows < MAX_INPUTS {
            let wanted = (best.rows as f64 * (seconds / best.seconds).sqrt()) as usize;
            let inputs = (wanted - wanted % STEP).clamp(best.rows + STEP, MAX_INPUTS);
            best = self.run(inputs, inputs)?;
        }
        (1..repeats).try_fold(best, |best, _| {
            let next = self.run(best.rows, best.columns)?;
            Ok(if next.seconds < best.seconds { next } else { best })
        })
    }

    /// One run of this size.
    pub fn run(&self, rows: usize, columns: usize) -> Result<Timing> {
        let (Self { bench, network, precision, .. }, threads) = (*self, self.threads.to_string());
        let (scratch, each) = (bench.shell.create_temp_dir()?, input_values(network)?);
        let files = ["x.npy", "x2.npy", "k.npy"].map(|name| scratch.path().join(name));
        let [x, x2, out] = &files;
        save(x, &[rows, each], &normals(rows * each, 0))?;
        save(x2, &[columns, each], &normals(columns * each, 1))?;
        let bnn = &bench.bnn;
        let command = cmd!(bench.shell, "python3 -c {MEASURE} {bnn} kernel --json --arch {network} --x {x} --x2 {x2}")
            .arg("--out")
            .arg(out)
            .args(["--kind", self.kind, "--precision", precision, "--threads", &threads])
            .args(self.simd.iter().flat_map(|level| ["--simd", level]));
        let result: Value = serde_json::from_str(&command.read()?)?;
        let held = files.iter().map(|file| Ok(fs::metadata(file)?.len() as f64)).sum::<Result<f64>>()?;
        let words: Vec<_> = ["path", "simd", "path_reason"].iter().filter_map(|key| result[key].as_str()).collect();
        let (seconds, bytes) = (number(&result, "seconds")?, number(&result, "bytes")?);
        Ok(Timing { rows, columns, seconds, working_bytes: bytes - held, path: words.join(", ") })
    }
}

pub fn number(result: &Value, key: &str) -> Result<f64> {
    result[key].as_f64().with_context(|| format!("the result has no number {key}"))
}

/// The word that stands beside a target.
pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

/// The file of a network in `benches/networks`.
pub fn network(bench: &Bench, name: &str) -> Result<PathBuf> {
    let path = bench.shell.current_dir().join(format!("benches/networks/{name}.toml"));
    ensure!(path.is_file(), "{} does not exist; name a file of that folder", path.display());
    Ok(path)
}

/// Writes a row-major `.npy` file.
pub fn save(path: &Path, shape: &[usize], values: &[f32]) -> Result<()> {
    let shape: String = shape.iter().map(|size| format!("{size},")).collect();
    let header = format!("{:117}\n", format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape})}}"));
    let mut bytes = [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()].concat();
    values.iter().for_each(|value| bytes.extend_from_slice(&value.to_le_bytes()));
    Ok(fs::write(path, bytes)?)
}

fn input_values(network: &Path) -> Result<usize> {
    let file: toml::Table = fs::read_to_string(network)?.parse()?;
    let count = || {
        let input = file.get("input")?;
        let sizes = input.get("shape")?.as_array()?.iter().chain([input.get("channels")?]);
        sizes.map(|size| usize::try_from(size.as_integer()?).ok()).product::<Option<usize>>()
    };
    count().with_context(|| format!("{} has no valid `input`", network.display()))
}

/// Standard normal values by Box and Muller's method. They repeat after a prime count, so no two inputs are alike.
fn normals(count: usize, stream: u8) -> Vec<f32> {
    const PERIOD: usize = 65_537;
    let draw = |index: usize| {
        let mut hasher = DefaultHasher::new();
        (stream, index).hash(&mut hasher);
        let [radius, angle] = [40, 8].map(|shift| ((hasher.finish() >> shift & 0xFF_FFFF) + 1) as f32 / 16_777_216.0);
        (-2.0 * radius.ln()).sqrt() * (TAU * angle).cos()
    };
    let mut values = (0..count.min(PERIOD)).map(draw).collect::<Vec<_>>().repeat(count.div_ceil(PERIOD));
    values.truncate(count);
    values
}
