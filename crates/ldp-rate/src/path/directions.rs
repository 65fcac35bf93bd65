//! The directions that [`super::scan`] tries.
//!
//! Most are diagonal, T = ±diag(wᵢ / Kᵢᵢ), for weights w on the rows and the limit K. With a plus sign the chosen
//! variances grow, and with a minus sign they *collapse* towards 0.

use bnn_numerics::linalg;
use faer::Mat;

use super::Search;
use crate::layer::Layer;

/// The inputs that are collapsed one at a time.
const MOST_SINGLE_INPUTS: usize = 4;
/// The k smallest inputs are collapsed together for each k below this.
const MOST_SMALL_INPUTS: usize = 8;
/// A kernel with up to this many rows has each collapsed alone.
const MOST_SINGLE_ROWS: usize = 8;

/// The direction of one layer's tilt.
#[derive(Clone, PartialEq)]
pub(crate) struct LayerDirection {
    pub layer: usize,
    pub direction: Mat<f64>,
}

impl LayerDirection {
    pub fn is_nonzero(&self) -> bool {
        self.direction.norm_max() > 0.0
    }

    pub(super) fn grows(&self) -> bool {
        linalg::trace(self.direction.as_ref()) > 0.0
    }

    pub(super) fn collapses(&self) -> bool {
        linalg::trace(self.direction.as_ref()) < 0.0
    }
}

/// Some of the earlier layers, each with a direction. A scan leaves the others at their prior.
pub(crate) type ScanDirection = Vec<LayerDirection>;

/// Each of these layers alone, and then all of them together.
pub(crate) fn alone_and_together(parts: Vec<LayerDirection>) -> Vec<ScanDirection> {
    let mut directions: Vec<ScanDirection> = parts.iter().map(|part| vec![part.clone()]).collect();
    if parts.len() > 1 {
        directions.push(parts);
    }
    directions
}

/// diag(wᵢ / Kᵢᵢ).
fn growth(layer: &Layer, weight: impl Fn(usize) -> f64) -> Mat<f64> {
    let limit = &layer.limit_mean;
    let entry = |i: usize, j: usize| if i == j && limit[(i, i)] > 0.0 { weight(i) / limit[(i, i)] } else { 0.0 };
    Mat::from_fn(limit.nrows(), limit.nrows(), entry)
}

/// The collapse of the chosen rows.
fn collapse(layer: &Layer, is_chosen: impl Fn(usize) -> bool) -> Mat<f64> {
    -growth(layer, |row| f64::from(is_chosen(row)))
}

/// The growth of each row in proportion to its weight in a receptive `field`.
fn growth_of_field(layer: &Layer, field: &[f64]) -> Mat<f64> {
    let largest = field.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    growth(layer, |row| field[row] / largest)
}

/// −(I − 11ᵀ/D), which shrinks the differences between the rows.
fn merging(layer: &Layer) -> Mat<f64> {
    let rows = layer.readout.rows();
    -Mat::from_fn(rows, rows, |i, j| f64::from(i == j) - 1.0 / rows as f64)
}

/// A list of directions that holds no repeats and no zeros.
struct Catalogue<'a> {
    layers: &'a [Layer],
    directions: Vec<ScanDirection>,
}

impl Catalogue<'_> {
    /// Adds the `direction` of each of these layers, alone and together.
    fn add(&mut self, indices: &[usize], direction: impl Fn(usize, &Layer) -> Mat<f64>) {
        let part = |&layer: &usize| LayerDirection { layer, direction: direction(layer, &self.layers[layer]) };
        let mut new = alone_and_together(indices.iter().map(part).collect());
        new.retain(|parts| !self.directions.contains(parts) && parts.iter().any(LayerDirection::is_nonzero));
        self.directions.extend(new);
    }
}

impl Search<'_> {
    /// The likeliest first: collapse of what the `last_tilt` reads, and its growth; then collapse of a whole kernel,
    /// and of some inputs; rows merging; and collapse of one row.
    pub(super) fn standard_directions(&self, last_tilt: &Mat<f64>) -> Vec<ScanDirection> {
        if self.layers.iter().all(|layer| layer.readout.block.is_linear()) {
            return Vec::new();
        }
        let fields = self.receptive_fields(last_tilt);
        let mut catalogue = Catalogue { layers: self.layers, directions: Vec::new() };
        // The narrowest layer goes first, and the later one of two that are as wide.
        let mut layers: Vec<usize> = (0..self.last_index()).rev().collect();
        layers.sort_by(|&a, &b| self.alphas[a].total_cmp(&self.alphas[b]));
        catalogue.add(&layers, |index, layer| -growth_of_field(layer, &fields[index]));

        // Where all that follows is homogeneous, the adjoint at the limit shows what the other directions gain.
        layers.retain(|&index| !self.is_homogeneous_after(index));
        catalogue.add(&layers, |index, layer| growth_of_field(layer, &fields[index]));
        catalogue.add(&layers, |_, layer| collapse(layer, |_| true));
        let inputs = self.layers[0].readout.inputs;
        for input in 0..inputs.min(MOST_SINGLE_INPUTS) {
            catalogue.add(&layers, |_, layer| collapse(layer, |row| row % inputs == input));
        }
        // The smallest inputs are the cheapest to collapse.
        let mut smallest_first: Vec<usize> = (0..inputs).collect();
        smallest_first.sort_by(|&a, &b| self.input_variance(a).total_cmp(&self.input_variance(b)));
        for count in 1..inputs.min(MOST_SMALL_INPUTS) {
            let is_small = |row: usize| smallest_first[..count].contains(&(row % inputs));
            catalogue.add(&layers, |_, layer| collapse(layer, is_small));
        }
        catalogue.add(&layers, |_, layer| merging(layer));

        layers.retain(|&index| self.layers[index].readout.rows() <= MOST_SINGLE_ROWS);
        for only in 0..MOST_SINGLE_ROWS {
            for &index in &layers {
                catalogue.add(&[index], |_, layer| collapse(layer, |row| row == only));
            }
        }
        catalogue.directions
    }

    /// For each fading layer, growth of the layer before it or of all before it, and then its own collapse. The last
    /// layer needs no direction to collapse, and gains nothing unless the `last_tilt` shrinks something.
    pub(super) fn fading_directions(&self, last_tilt: &Mat<f64>) -> Vec<ScanDirection> {
        let last = self.last_index();
        let fields = self.receptive_fields(last_tilt);
        let growth_of = |layer: usize| growth_of_field(&self.layers[layer], &fields[layer]);
        let last_shrinks = last_tilt.diagonal().column_vector().iter().any(|&entry| entry < 0.0);
        let mut directions = Vec::new();
        for fading in self.fading_layers().filter(|&index| index < last || last_shrinks) {
            let firsts = if fading > 1 { vec![fading - 1, 0] } else { vec![0] };
            for first in firsts {
                let mut parts: ScanDirection =
                    (first..fading).map(|layer| LayerDirection { layer, direction: growth_of(layer) }).collect();
                if fading < last {
                    parts.push(LayerDirection { layer: fading, direction: -growth_of(fading) });
                }
                directions.push(parts);
            }
        }
        directions
    }

    /// Whether a direction makes the kernel before a fading layer grow.
    pub(super) fn grows_before_fading(&self, direction: &ScanDirection) -> bool {
        let mut growing = direction.iter().filter(|part| part.grows());
        growing.any(|part| self.fading_layers().any(|fading| fading == part.layer + 1))
    }

    /// The layers that switch off at a lower rate if the kernel before them grows.
    fn fading_layers(&self) -> impl Iterator<Item = usize> {
        (1..self.layers.len()).filter(|&index| self.layers[index].readout.fades_when_negative())
    }

    /// For each layer, how much of each row of its kernel is read by the rows that the `last_tilt` acts on.
    fn receptive_fields(&self, last_tilt: &Mat<f64>) -> Vec<Vec<f64>> {
        let mut fields = vec![last_tilt.row_iter().map(|row| row.norm_l1()).collect::<Vec<_>>()];
        for layer in self.layers[1..].iter().rev() {
            fields.insert(0, layer.readout.receptive_field(&fields[0]));
        }
        fields
    }

    fn is_homogeneous_after(&self, index: usize) -> bool {
        self.layers[index + 1..].iter().all(|layer| layer.readout.block.is_homogeneous())
    }

    /// The trace of the first kernel over one input's sites.
    fn input_variance(&self, input: usize) -> f64 {
        let first = &self.layers[0];
        let rows = first.limit.factor.row_iter().skip(input).step_by(first.readout.inputs);
        rows.map(|row| row.squared_norm_l2()).sum()
    }
}
