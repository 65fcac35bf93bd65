//! The law of one entry of a finite network's kernel at three widths, beside its limit.

use anyhow::Result;

use super::plot::{Axis, BLUE, GREEN, INK, Mark, ORANGE, Plot, Series};
use super::runs::Runs;

const DRAWS: usize = 10_000;
const BINS: usize = 40;
const LARGEST_ENTRY: f64 = 0.8;
const LARGEST_DENSITY: f64 = 12.0;

pub fn picture(runs: &Runs) -> Result<String> {
    runs.write_table("few.csv", &runs.digits()?.images[..2])?;
    let mut series = Vec::new();
    for (width, colour) in [(16, ORANGE), (64, GREEN), (256, BLUE)] {
        runs.bnn(&format!("simulate --arch digits --x few.csv --width {width} --draws {DRAWS} --out kernels.npy"))?;
        let entries: Vec<f64> = runs.read_array("kernels.npy")?.chunks(4).map(|kernel| kernel[1]).collect();
        series.push(Series::new(format!("width {width}"), colour, Mark::Line, density(&entries)));
    }
    runs.bnn("kernel --arch digits --x few.csv --out limit.npy")?;
    let limit = runs.read_array("limit.npy")?[1];
    series.push(Series::new("infinite width", INK, Mark::Line, vec![(limit, 0.0), (limit, LARGEST_DENSITY)]));
    let x = Axis { label: "kernel entry K(0, 1)", range: 0.0..LARGEST_ENTRY };
    let y = Axis { label: "density", range: 0.0..LARGEST_DENSITY };
    Plot { x, y, series }.to_svg()
}

/// A histogram, as the height at the centre of each bin.
fn density(entries: &[f64]) -> Vec<(f64, f64)> {
    let step = LARGEST_ENTRY / BINS as f64;
    let point = |bin: usize| {
        let left = bin as f64 * step;
        let count = entries.iter().filter(|entry| (left..left + step).contains(entry)).count();
        (left + step / 2.0, count as f64 / (entries.len() as f64 * step))
    };
    (0..BINS).map(point).collect()
}
