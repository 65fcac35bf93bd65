//! Modes of a tilted law that lie beyond its samples.
//!
//! A bounded activation keeps Λ finite for every tilt, but a large tilt can put a second mode many deviations out, where
//! the activation has saturated or come round again. Samples that miss it agree with each other and are all wrong.

use cnn_arch::Tape;
use cnn_arch::support::stream;
use faer::Mat;

use super::climb::climb;
use super::{SampledLaw, Tilted, normal_matrix};
use crate::readout::{row_dots, scaled_rows};

/// The climbs start from normals that are widened by each of these factors.
const WIDENINGS: [f64; 6] = [2.0, 3.0, 5.0, 10.0, 20.0, 50.0];
const STARTS_FOR_EACH: usize = 16;
const STEPS: usize = 25;
/// How far the best of many samples may lie below the peak of their own mode, in nats, beyond 1 for each dimension.
const PEAK_MARGIN: f64 = 2.0;

/// Whether the tilted density is far higher somewhere than at any sample.
pub(super) fn has_remote_mode(law: &SampledLaw, tilted: &Tilted) -> bool {
    let rank = law.factor.ncols();
    let log_density = |(value, square): (&f64, f64)| value - 0.5 * square;
    let best_sampled = tilted.values.iter().zip(law.squared_norms()).map(log_density).fold(f64::NEG_INFINITY, f64::max);

    let action = law.readout.action(tilted.tilt.as_ref());
    let mut tape = Tape::default();
    let measure = |points: &Mat<f64>| {
        let maps = law.readout.maps(points.as_ref(), law.factor.as_ref(), &mut tape);
        let acted = law.readout.act(&action, maps.as_ref());
        let heights: Vec<f64> = row_dots(&maps, &acted).iter().zip(row_dots(points, points)).map(log_density).collect();
        (heights, law.readout.gradients(&acted, law.factor.as_ref(), &mut tape) - points)
    };
    let widenings: Vec<f64> = WIDENINGS.iter().flat_map(|&widening| [widening; STARTS_FOR_EACH]).collect();
    let starts = scaled_rows(&normal_matrix(&mut stream(0, "remote modes", 0), widenings.len(), rank), &widenings);
    let (points, heights) = climb(starts, 0.1, STEPS, measure, |points| points);
    let is_remote = |(height, square): (&f64, f64)| {
        *height > best_sampled + rank as f64 + PEAK_MARGIN && square > rank as f64 + PEAK_MARGIN
    };
    heights.iter().zip(row_dots(&points, &points)).any(is_remote)
}
