//! The probability that two orthogonal inputs end up strongly correlated, by width and by three methods.

use std::f64::consts::LN_10;

use anyhow::{Result, ensure};

use super::plot::{Axis, BLUE, INK, Mark, ORANGE, Plot, Series};
use super::runs::{Runs, number};

const THRESHOLD: f64 = 0.85;
const SAMPLED_WIDTHS: [u32; 5] = [16, 32, 64, 96, 128];
const COUNTED_WIDTHS: [u32; 5] = [8, 12, 24, 40, 48];
const COUNTED_DRAWS: usize = 200_000;
const WIDEST_SHOWN: f64 = 130.0;

pub fn picture(runs: &Runs) -> Result<String> {
    runs.write("pair.csv", "1,0,0,0,0,0,0,0\n0,1,0,0,0,0,0,0\n")?;
    let (mut sampled, mut rate) = (Vec::new(), 0.0);
    for width in SAMPLED_WIDTHS {
        let tail = runs.bnn(&format!(
            "tail --arch dense --width {width} --x pair.csv --stat correlation:0,1 --above {THRESHOLD} --effort 0.05"
        ))?;
        ensure!(tail["trusted"] == true, "the tail at width {width} is not trusted");
        sampled.push((f64::from(width), number(&tail, "log10_probability")?));
        // The rate does not depend on the width.
        rate = number(&tail, "rate")?;
    }
    let counted = COUNTED_WIDTHS.into_iter().map(|width| Ok((f64::from(width), counted_share(runs, width)?.log10())));
    let decay = vec![(0.0, 0.0), (WIDEST_SHOWN, -WIDEST_SHOWN * rate / LN_10)];
    let series = vec![
        Series::new("exp(−n · rate)", INK, Mark::Line, decay),
        Series::new("bnn tail", BLUE, Mark::JoinedDots, sampled),
        Series::new("counted simulation", ORANGE, Mark::Dots, counted.collect::<Result<_>>()?),
    ];
    let x = Axis { label: "width n", range: 0.0..WIDEST_SHOWN };
    let y = Axis { label: "log₁₀ of the probability", range: -8.0..0.0 };
    Plot { x, y, series }.to_svg()
}

/// The share of networks from the prior in which the event happens.
fn counted_share(runs: &Runs, width: u32) -> Result<f64> {
    runs.bnn(&format!("simulate --arch dense --width {width} --x pair.csv --draws {COUNTED_DRAWS} --out kernels.npy"))?;
    // Where a variance is 0 the ratio is NaN, and the event does not happen.
    let happens = |kernel: &&[f64]| kernel[1] / (kernel[0] * kernel[3]).sqrt() >= THRESHOLD;
    Ok(runs.read_array("kernels.npy")?.chunks(4).filter(happens).count() as f64 / COUNTED_DRAWS as f64)
}
