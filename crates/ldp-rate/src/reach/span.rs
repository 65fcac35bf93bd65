//! Subspaces that hold every channel of every finite network, followed from the inputs through each layer:
//!
//! range(Kₖ₊₁) ⊆ span{Rₘ·s(z) : z in range(Kₖ), m a tap}, with the vector of ones if there is a bias.
//!
//! They come from feature vectors and never from a kernel's eigenvalues: an eigenvalue that is lost in rounding still
//! leaves a channel a share of √ε in its direction. Each layer is probed with channels of unit variance in every
//! direction of the subspace before, so that depth and small variances hide nothing.

use bnn_numerics::{linalg, normal_matrix, stream};
use cnn_arch::{Op, Tape};
use faer::{Mat, MatRef};

use super::structure::has_hidden_jumps;
use crate::RateError;
use crate::frame::{Frame, RANK_TOLERANCE, leading_eigen};
use crate::layer::Layer;
use crate::matrix::orthonormal;
use crate::readout::Readout;

/// One eigendecomposition resolves the directions with at least this share of the top eigenvalue.
const RESOLVED_VARIANCE: f64 = 1e-8;
/// Less than this share of the vectors' length is rounding.
const ROUNDING: f64 = 1e-12;
/// A nonlinear block with more cells than this is not probed, and is taken to reach everything.
const MOST_PROBED_CELLS: usize = 1024;
/// Two cells whose marks are this close read the same values.
const EQUAL_MARKS: f64 = 1e-14;
/// A block is probed with this many channels, and so many more for each cell.
const PROBES: usize = 4096;
const PROBES_PER_CELL: usize = 4;
/// The rounding angle is multiplied by this before anything is said to lie off a span. An empirical safety factor: the
/// module's tests check that no simulated network is called unreachable.
const ROUNDING_MARGIN: f64 = 30.0;
/// How far to either side of a site's zero a probe is put.
const SLIVER: f64 = 1e-10;

#[derive(Clone)]
pub(crate) struct Span {
    /// Orthonormal columns.
    pub basis: Mat<f64>,
    /// The angle by which rounding may have turned it.
    rounding_angle: f64,
    /// Whether its directions stand well clear of rounding. If they fade away gradually, more may lie below.
    is_clear: bool,
}

impl Span {
    fn everything(size: usize) -> Self {
        Self { basis: Mat::identity(size, size), rounding_angle: 0.0, is_clear: true }
    }

    /// The span of some columns, which are themselves known to within the angle `rounding_angle`.
    pub fn of(columns: MatRef<f64>, rounding_angle: f64) -> Result<Self, RateError> {
        let size = columns.nrows();
        let mut span = Self { basis: Mat::zeros(size, 0), rounding_angle, is_clear: true };
        let mut rest = columns / columns.norm_l2().max(f64::MIN_POSITIVE);
        // Each pass takes off the strongest directions of what is left.
        while rest.norm_l2() > ROUNDING && span.dimension() < size {
            let is_tall = size > rest.ncols();
            let gram = linalg::gram(if is_tall { rest.transpose() } else { rest.as_ref() });
            let (values, vectors) = leading_eigen(gram.as_ref(), RESOLVED_VARIANCE)?;
            let found = if is_tall { linalg::product(rest.as_ref(), vectors.as_ref()) } else { vectors };
            let weakest = values[values.len() - 1];
            span.is_clear = span.dimension() == 0;
            span.rounding_angle += f64::EPSILON * (values[0] / weakest + weakest.sqrt().recip());
            let candidates = span.basis.col_iter().chain(found.col_iter());
            span.basis = orthonormal(size, candidates.map(|column| column.iter().copied().collect()), ROUNDING);
            rest = span.outside(rest.as_ref());
        }
        // A row of zeros must stay one exactly, or `sign` would make something of it.
        for row in (0..size).filter(|&row| columns.row(row).norm_max() == 0.0) {
            span.basis.row_mut(row).fill(0.0);
        }
        Ok(if span.dimension() == size { Self::everything(size) } else { span })
    }

    /// The range of a kernel that is known only by its entries, and has this frame.
    pub fn of_kernel(kernel: MatRef<f64>, frame: &Frame) -> Result<Self, RateError> {
        // A kernel of 0 is 0 exactly. In any other, what the frame leaves out may still be there.
        Self::of(frame.factor.as_ref(), if kernel.norm_max() == 0.0 { 0.0 } else { RANK_TOLERANCE.sqrt() })
    }

    pub fn dimension(&self) -> usize {
        self.basis.ncols()
    }

    /// The share of a vector that rounding alone may put off the span.
    pub fn allowance(&self) -> f64 {
        ROUNDING_MARGIN * self.rounding_angle
    }

    /// The part of each column that lies off the span.
    pub fn outside(&self, columns: MatRef<f64>) -> Mat<f64> {
        let coordinates = linalg::product(self.basis.transpose(), columns);
        columns - linalg::product(self.basis.as_ref(), coordinates.as_ref())
    }

    /// The span of a layer's activated maps, if its channels lie in this one.
    pub fn of_maps(&self, readout: &Readout) -> Result<Self, RateError> {
        let block = &readout.block;
        if block.is_linear() {
            let identity = Mat::identity(self.dimension(), self.dimension());
            let maps = readout.maps(identity.as_ref(), self.basis.as_ref(), &mut Tape::default());
            return Self::of(maps.transpose(), self.rounding_angle);
        }
        if readout.cells > MOST_PROBED_CELLS {
            return Ok(Self::everything(readout.cells));
        }
        if has_hidden_jumps(block) {
            return Ok(self.of_equal_cells(readout));
        }
        let longest_row = self.basis.row_iter().map(|row| row.norm_l2()).fold(f64::MIN_POSITIVE, f64::max);
        let factor = &self.basis / longest_row;
        let maps = readout.maps(probes(&factor, readout.cells).as_ref(), factor.as_ref(), &mut Tape::default());
        let span = Self::of(maps.transpose(), self.rounding_angle)?;
        Ok(if span.is_clear { span } else { self.of_equal_cells(readout) })
    }

    /// What is left to say when probes cannot be believed: cells that read equal values are equal.
    fn of_equal_cells(&self, readout: &Readout) -> Self {
        let weights = normal_matrix(&mut stream(0, "equal cells", 0), self.dimension(), 1);
        let mut marks = linalg::product(self.basis.as_ref(), weights.as_ref()).col_as_slice(0).to_vec();
        for patches in readout.block.ops().iter().filter_map(Op::pooling) {
            // Sums of exponentials tell apart windows that do not hold the same values.
            let exponentials: Vec<f64> = marks.iter().map(|mark| mark.sin().exp()).collect();
            Op::AvgPool(patches.clone()).apply(&exponentials, readout.inputs, &mut marks);
        }
        // A cell of padding equals no other.
        marks.resize(readout.cells, f64::INFINITY);
        let basis = class_indicators(&marks);
        Self { basis, rounding_angle: 0.0, is_clear: true }
    }

    /// The range of a layer's kernels, if its maps lie in this span. With `biased` it takes in the bias too.
    pub fn of_features(&self, readout: &Readout, biased: bool) -> Result<Self, RateError> {
        let count = self.dimension();
        let taps = readout.taps.len();
        let mut features = Mat::full(readout.rows(), taps * count + usize::from(biased && readout.bias() > 0.0), 1.0);
        for tap in 0..taps {
            let read = readout.tap_features(self.basis.transpose(), tap);
            features.subcols_mut(tap * count, count).copy_from(read.transpose());
        }
        Self::of(features.as_ref(), self.rounding_angle)
    }

    /// The range of the kernel that these layers make from one with this range.
    pub fn through(&self, layers: &[Layer]) -> Result<Self, RateError> {
        let step = |span: Self, layer: &Layer| span.of_maps(&layer.readout)?.of_features(&layer.readout, true);
        layers.iter().try_fold(self.clone(), step)
    }
}

/// Orthonormal columns, each constant on one class of cells with equal `marks` and 0 elsewhere.
fn class_indicators(marks: &[f64]) -> Mat<f64> {
    // A class is named by its first cell.
    let mut classes: Vec<usize> = Vec::new();
    for (cell, mark) in marks.iter().enumerate() {
        let first_equal = marks[..cell].iter().position(|other| (other - mark).abs() <= EQUAL_MARKS);
        classes.push(first_equal.map_or(cell, |other| classes[other]));
    }
    let indicator = |class: usize| classes.iter().map(|&own| f64::from(own == class)).collect();
    orthonormal(marks.len(), (0..marks.len()).filter(|&cell| classes[cell] == cell).map(indicator), ROUNDING)
}

/// Standard normal rows, some moved to either side of each site's zero. Nearly parallel sites differ in sign only on
/// a sliver that plain draws miss.
fn probes(factor: &Mat<f64>, cells: usize) -> Mat<f64> {
    let count = PROBES + PROBES_PER_CELL * cells;
    let mut normals = normal_matrix(&mut stream(0, "span of the maps", 0), count, factor.ncols());
    for index in 0..(2 * factor.nrows()).min(count / 2) {
        let site = factor.row(index / 2);
        let side = if index % 2 == 0 { SLIVER } else { -SLIVER };
        let length = site.norm_l2();
        if length > 0.0 {
            let along: f64 = site.iter().zip(normals.row(index).iter()).map(|(a, b)| a / length * b).sum();
            (0..site.ncols()).for_each(|j| normals[(index, j)] += (side - along) * site[j] / length);
        }
    }
    normals
}
