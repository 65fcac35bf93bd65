//! Gradient ascent from many starts at once: x ← x + length·∇h(x), kept only if the height h rises.

use cnn_arch::Tape;
use faer::Mat;

use super::SampledLaw;
use crate::matrix::{row_dots, scaled_rows};
use crate::readout::Action;

/// Each start has a step length of its own, which is multiplied by these after a rise and after a fall.
const AFTER_RISE: f64 = 1.5;
const AFTER_FALL: f64 = 0.3;

/// A function at each of several points.
pub(super) struct Terrain {
    pub heights: Vec<f64>,
    /// One to a row.
    pub gradients: Mat<f64>,
}

impl Terrain {
    /// tr(T G(F ξ)) at each row ξ of `points`.
    pub fn of_tilt(law: &SampledLaw, action: &Action, points: &Mat<f64>, tape: &mut Tape<f64>) -> Self {
        let maps = law.readout.maps(points.as_ref(), law.factor.as_ref(), tape);
        let acted = law.readout.act(action, maps.as_ref());
        Self { heights: row_dots(&maps, &acted), gradients: law.readout.gradients(&acted, law.factor.as_ref(), tape) }
    }
}

/// Where the starts got to.
pub(super) struct Summits {
    /// One to a row.
    pub points: Mat<f64>,
    pub heights: Vec<f64>,
}

pub(super) struct Ascent {
    pub first_length: f64,
    pub steps: usize,
    /// Puts trial points back where they belong.
    pub confine: fn(Mat<f64>) -> Mat<f64>,
}

impl Ascent {
    /// Climbs from each row of `starts`.
    pub fn climb(&self, starts: Mat<f64>, mut measure: impl FnMut(&Mat<f64>) -> Terrain) -> Summits {
        let mut points = (self.confine)(starts);
        let mut here = measure(&points);
        let mut lengths = vec![self.first_length; points.nrows()];
        for _ in 0..self.steps {
            let trial = (self.confine)(&points + scaled_rows(&here.gradients, &lengths));
            let there = measure(&trial);
            for (row, length) in lengths.iter_mut().enumerate() {
                if there.heights[row] > here.heights[row] {
                    *length *= AFTER_RISE;
                    points.row_mut(row).copy_from(trial.row(row));
                    here.heights[row] = there.heights[row];
                    here.gradients.row_mut(row).copy_from(there.gradients.row(row));
                } else {
                    *length *= AFTER_FALL;
                }
            }
        }
        Summits { points, heights: here.heights }
    }
}
