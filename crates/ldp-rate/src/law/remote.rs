//! Modes of a tilted law that lie beyond its samples: far maxima of the log density tr(T G(F ξ)) − |ξ|²/2.
//!
//! A bounded activation keeps Λ finite for every tilt, but a large tilt can put a second mode many deviations out,
//! where the activation has saturated or come round again. Samples that miss it agree with each other and are all
//! wrong.

use bnn_numerics::{normal_matrix, stream};
use cnn_arch::Tape;
use faer::Mat;

use super::climb::{Ascent, Terrain};
use super::{SampledLaw, Tilted};
use crate::matrix::{row_dots, scaled_rows};

/// The climbs start from normals that are widened by each of these factors.
const WIDENINGS: [f64; 6] = [2.0, 3.0, 5.0, 10.0, 20.0, 50.0];
const STARTS_FOR_EACH: usize = 16;
const ASCENT: Ascent = Ascent { first_length: 0.1, steps: 25, confine: std::convert::identity };
/// How far the best of many samples may lie below the peak of their own mode, in nats, beyond 1 for each dimension.
const PEAK_MARGIN: f64 = 2.0;

/// From tr(T G) and |ξ|² at each point.
fn log_densities(values: &[f64], squared_norms: &[f64]) -> Vec<f64> {
    values.iter().zip(squared_norms).map(|(value, square)| value - 0.5 * square).collect()
}

/// Whether the tilted density is far higher somewhere than at any sample.
pub(super) fn has_remote_mode(law: &SampledLaw, tilted: &Tilted) -> bool {
    let widenings: Vec<f64> = WIDENINGS.iter().flat_map(|&widening| [widening; STARTS_FOR_EACH]).collect();
    let normals = normal_matrix(&mut stream(0, "remote modes", 0), widenings.len(), law.rank());
    let action = law.readout.action(tilted.tilt.as_ref());
    let mut tape = Tape::default();
    let summits = ASCENT.climb(scaled_rows(&normals, &widenings), |points: &Mat<f64>| {
        let tilt = Terrain::of_tilt(law, &action, points, &mut tape);
        Terrain { heights: log_densities(&tilt.heights, &row_dots(points, points)), gradients: tilt.gradients - points }
    });

    let rank = law.rank() as f64;
    let best_sampled =
        log_densities(&tilted.values, &law.squared_norms()).into_iter().fold(f64::NEG_INFINITY, f64::max);
    let least_height = best_sampled + rank + PEAK_MARGIN;
    let least_square = rank + PEAK_MARGIN;
    let squares = row_dots(&summits.points, &summits.points);
    summits.heights.iter().zip(squares).any(|(&height, square)| height > least_height && square > least_square)
}
