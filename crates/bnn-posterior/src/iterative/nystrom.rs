//! A preconditioner from some of the kernel's columns, gathered in one pass over the tiles.

use bnn_numerics::linalg::{self, Cholesky};
use cnn_arch::Monitor;
use faer::{Mat, MatRef};
use gp_kernel::TileSource;

use super::passes::{Pass, Tile};
use crate::error::{PosteriorError, check_finite};

/// 2⁶⁴ over the golden ratio. Its multiples spread evenly, whether the examples are sorted by class or cycle.
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
/// What is tried on the landmarks' diagonal to factorise their block, as shares of the mean variance.
const SHIFTS: [f64; 5] = [1e-9, 1e-7, 1e-5, 1e-3, 1e-1];
/// Woodbury's formula cancels: a floor below this share of the trace would leave it too few digits.
const LEAST_FLOOR: f64 = 1e-11;

/// FᵀF + floor·Id, where FᵀF is the part of the kernel that the landmarks explain. The floor is the noise variance
/// plus the mean variance that they leave.
pub struct Nystrom {
    /// F, with a row for each landmark.
    features: Mat<f64>,
    /// Of FFᵀ + floor·Id.
    core: Cholesky,
    kernel_trace: f64,
}

impl Nystrom {
    pub fn new(
        kernel: &dyn TileSource,
        rank: usize,
        noise: f64,
        monitor: &dyn Monitor,
    ) -> Result<Self, PosteriorError> {
        let size = kernel.tiling().shape().0;
        let mut landmarks: Vec<usize> = (0..size).collect();
        landmarks.sort_unstable_by_key(|&row| (row as u64).wrapping_mul(GOLDEN));
        landmarks.truncate(rank);
        landmarks.sort_unstable();
        let (mut features, kernel_trace) = gather(kernel, &landmarks, monitor)?;

        let (rank, scale) = (landmarks.len(), kernel_trace / size as f64 + noise);
        let shifted = |mut matrix: Mat<f64>, shift: f64| {
            (0..rank).for_each(|i| matrix[(i, i)] += shift);
            Cholesky::new(matrix)
        };
        let block = || Mat::from_fn(rank, rank, |i, j| features[(i, landmarks[j])]);
        let factor = SHIFTS.iter().find_map(|share| shifted(block(), share * scale));
        factor.ok_or(PosteriorError::Indefinite(noise))?.solve_lower(features.as_mut());

        let products = linalg::gram(features.as_ref());
        let unexplained = (kernel_trace - linalg::trace(products.as_ref())).max(0.0) / size as f64;
        let floor = (noise + unexplained).max(LEAST_FLOOR * kernel_trace);
        let core = shifted(products, floor).ok_or(PosteriorError::Indefinite(noise))?;
        Ok(Self { features, core, kernel_trace })
    }

    pub fn kernel_trace(&self) -> f64 {
        self.kernel_trace
    }

    /// The inverse times `columns`, up to a constant factor that conjugate gradients ignore.
    pub fn solve(&self, columns: MatRef<'_, f64>) -> Mat<f64> {
        let loadings = self.core.solve(linalg::product(self.features.as_ref(), columns).as_ref());
        columns - linalg::product(self.features.transpose(), loadings.as_ref())
    }
}

/// The kernel's rows at the sorted `landmarks`, and its trace.
fn gather(
    kernel: &dyn TileSource,
    landmarks: &[usize],
    monitor: &dyn Monitor,
) -> Result<(Mat<f64>, f64), PosteriorError> {
    let (tiling, pass) = (kernel.tiling(), Pass::new(kernel, "kernel", monitor));
    let (mut gathered, mut trace) = (Mat::zeros(landmarks.len(), tiling.shape().0), 0.0);
    let mut copy = |values: MatRef<'_, f64>, rows: &[usize], columns: &[usize]| {
        let slot = |(i, row): (usize, &usize)| Some((i, landmarks.binary_search(row).ok()?));
        let slots: Vec<_> = rows.iter().enumerate().filter_map(slot).collect();
        for (j, &column) in columns.iter().enumerate() {
            slots.iter().for_each(|&(i, slot)| gathered[(slot, column)] = values[(i, j)]);
        }
    };
    for index in 0..tiling.count() {
        let Tile { values, rows, columns, is_mirrored } = pass.tile(index)?;
        check_finite("the kernel", values.as_ref())?;
        copy(values.as_ref(), &rows, &columns);
        if is_mirrored {
            copy(values.transpose(), &columns, &rows);
        } else {
            trace += linalg::trace(values.as_ref());
        }
    }
    Ok((gathered, trace))
}
