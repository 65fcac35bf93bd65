//! The directions of ξ along which a tilt comes nearest to beating the Gaussian's decay.
//!
//! If tr(T G(Rξ)) grows faster than R²/2 along some unit ξ, then Λ(T) is infinite, and no finite sample would show it.

use cnn_arch::Tape;
use faer::Mat;

use super::climb::climb;
use super::{SampledLaw, Tilted};
use crate::readout::{row_dots, scaled_rows};

/// Far enough out for GELU or softplus to be a ReLU, and for tanh to be a constant.
const RADIUS: f64 = 1e3;
const STARTS: usize = 16;
const STEPS: usize = 30;

pub(super) struct Ray {
    pub direction: Vec<f64>,
    /// 2·tr(T G)/R². At 1 or more, Λ is infinite.
    pub growth: f64,
}

fn at_radius(rows: &Mat<f64>) -> Mat<f64> {
    let scales: Vec<f64> = row_dots(rows, rows).iter().map(|square| RADIUS / square.sqrt().max(1e-300)).collect();
    scaled_rows(rows, &scales)
}

/// Distinct local maxima of the growth, steepest first, found by climbing from the most promising samples.
pub(super) fn steepest(law: &SampledLaw, tilted: &Tilted) -> Vec<Ray> {
    let (rank, norms) = (law.factor.ncols(), law.squared_norms());
    let mut order: Vec<usize> = (0..norms.len()).filter(|&sample| tilted.values[sample] > 0.0).collect();
    if order.is_empty() || rank == 0 {
        return Vec::new();
    }
    let promise = |sample: usize| tilted.values[sample] / norms[sample];
    let count = STARTS.min(order.len());
    order.select_nth_unstable_by(count - 1, |&a, &b| promise(b).total_cmp(&promise(a)));
    // Each start goes with its mirror image, which an activation like ReLU treats quite differently.
    let starts =
        Mat::from_fn(2 * count, rank, |i, j| law.normals(order[i / 2])[j] * if i % 2 == 0 { 1.0 } else { -1.0 });

    let (action, mut tape) = (law.readout.action(tilted.tilt.as_ref()), Tape::default());
    let measure = |points: &Mat<f64>| {
        let maps = law.readout.maps(points.as_ref(), law.factor.as_ref(), &mut tape);
        let acted = law.readout.act(&action, maps.as_ref());
        let growths: Vec<f64> = row_dots(&maps, &acted).iter().map(|value| 2.0 * value / (RADIUS * RADIUS)).collect();
        (growths, law.readout.gradients(&acted, law.factor.as_ref(), &mut tape))
    };
    let (points, growths) = climb(starts, 2.0, STEPS, measure, |rows| at_radius(&rows));

    let mut rows: Vec<usize> = (0..points.nrows()).collect();
    rows.sort_by(|&a, &b| growths[b].total_cmp(&growths[a]));
    let mut rays: Vec<Ray> = Vec::new();
    for row in rows {
        let direction: Vec<f64> = points.row(row).iter().map(|value| value / RADIUS).collect();
        if rays.iter().all(|ray| crate::legendre::dot(&ray.direction, &direction).abs() < 0.9) {
            rays.push(Ray { direction, growth: growths[row] });
        }
    }
    rays
}
