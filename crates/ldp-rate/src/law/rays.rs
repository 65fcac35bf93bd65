//! The directions of ξ along which a tilt comes nearest to beating the Gaussian's decay.
//!
//! If tr(T G(Rξ)) grows faster than R²/2 along some unit ξ, then Λ(T) is infinite, and no finite sample would show it.

use bnn_numerics::linalg::dot;
use cnn_arch::Tape;
use faer::Mat;

use super::climb::{Ascent, Summits, Terrain};
use super::{SampledLaw, Tilted};
use crate::matrix::{row_dots, scaled_rows};

/// Far enough out for GELU or softplus to be a ReLU, and for tanh to be a constant.
const RADIUS: f64 = 1e3;
const STARTS: usize = 16;
const ASCENT: Ascent = Ascent { first_length: 2.0, steps: 30, confine: at_radius };
/// Two rays are the same if the cosine between them is at least this in size.
const SAME_RAY: f64 = 0.9;
/// Keeps a row of zeros from dividing by 0.
const LEAST_LENGTH: f64 = 1e-300;

pub(super) struct Ray {
    /// A unit ξ.
    pub direction: Vec<f64>,
    /// 2·tr(T G)/R². At 1 or more, Λ is infinite.
    pub growth: f64,
}

/// Each row, scaled to the length [`RADIUS`].
fn at_radius(rows: Mat<f64>) -> Mat<f64> {
    let scale = |square: f64| RADIUS / square.sqrt().max(LEAST_LENGTH);
    scaled_rows(&rows, &row_dots(&rows, &rows).into_iter().map(scale).collect::<Vec<_>>())
}

/// Distinct local maxima of the growth, steepest first.
pub(super) fn steepest(law: &SampledLaw, tilted: &Tilted) -> Vec<Ray> {
    let Some(starts) = starts(law, tilted) else { return Vec::new() };
    let action = law.readout.action(tilted.tilt.as_ref());
    let mut tape = Tape::default();
    distinct_rays(&ASCENT.climb(starts, |points| {
        let mut terrain = Terrain::of_tilt(law, &action, points, &mut tape);
        terrain.heights.iter_mut().for_each(|value| *value = 2.0 * *value / (RADIUS * RADIUS));
        terrain
    }))
}

/// The samples with the largest tr(T G)/|ξ|², one to a row. `None` if it is positive for none.
fn starts(law: &SampledLaw, tilted: &Tilted) -> Option<Mat<f64>> {
    let mut samples: Vec<usize> = (0..law.count()).filter(|&sample| tilted.values[sample] > 0.0).collect();
    if samples.is_empty() || law.rank() == 0 {
        return None;
    }
    let squared_norms = law.squared_norms();
    let growth = |sample: usize| tilted.values[sample] / squared_norms[sample];
    let count = STARTS.min(samples.len());
    samples.select_nth_unstable_by(count - 1, |&a, &b| growth(b).total_cmp(&growth(a)));
    // Each start goes with its mirror image, which an activation like ReLU treats quite differently.
    let sign = |row: usize| if row.is_multiple_of(2) { 1.0 } else { -1.0 };
    Some(Mat::from_fn(2 * count, law.rank(), |i, j| law.normals(samples[i / 2])[j] * sign(i)))
}

fn distinct_rays(summits: &Summits) -> Vec<Ray> {
    let mut steepest_first: Vec<usize> = (0..summits.heights.len()).collect();
    steepest_first.sort_by(|&a, &b| summits.heights[b].total_cmp(&summits.heights[a]));
    let mut rays: Vec<Ray> = Vec::new();
    for row in steepest_first {
        let direction: Vec<f64> = summits.points.row(row).iter().map(|value| value / RADIUS).collect();
        if rays.iter().all(|ray| dot(&ray.direction, &direction).abs() < SAME_RAY) {
            rays.push(Ray { direction, growth: summits.heights[row] });
        }
    }
    rays
}
