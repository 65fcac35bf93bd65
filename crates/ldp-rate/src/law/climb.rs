//! Gradient ascent from many starts at once.

use faer::Mat;

use crate::readout::scaled_rows;

/// Where each row of `starts` gets to, and its height there. Each has a step length of its own, which grows while it
/// gains. `measure` gives the heights and the gradients, and `confine` puts trial points back where they belong.
pub(super) fn climb(
    starts: Mat<f64>,
    first_length: f64,
    steps: usize,
    mut measure: impl FnMut(&Mat<f64>) -> (Vec<f64>, Mat<f64>),
    confine: impl Fn(Mat<f64>) -> Mat<f64>,
) -> (Mat<f64>, Vec<f64>) {
    let mut points = confine(starts);
    let (mut heights, mut gradients) = measure(&points);
    let mut lengths = vec![first_length; points.nrows()];
    for _ in 0..steps {
        let trial = confine(&points + scaled_rows(&gradients, &lengths));
        let (new_heights, new_gradients) = measure(&trial);
        for (row, length) in lengths.iter_mut().enumerate() {
            let better = new_heights[row] > heights[row];
            *length *= if better { 1.5 } else { 0.3 };
            if better {
                heights[row] = new_heights[row];
                points.row_mut(row).copy_from(trial.row(row));
                gradients.row_mut(row).copy_from(new_gradients.row(row));
            }
        }
    }
    (points, heights)
}
