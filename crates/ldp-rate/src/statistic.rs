//! Statistics s(K) of the last kernel, with their gradients ∂s/∂K, and the events {s(K) ≥ t} and {s(K) ≤ t}.

use bnn_numerics::linalg;
use faer::{Mat, MatRef};

use crate::matrix::eigenvalues;

/// A correlation this near to ±1 is that of parallel rows, and differs from it by rounding alone.
const PARALLEL: f64 = 8.0 * f64::EPSILON;

/// A smooth function of the last kernel.
pub trait Statistic: Send + Sync {
    /// Its value.
    fn value(&self, kernel: MatRef<f64>) -> f64;

    /// The symmetric A for which a small change δK changes the value by tr(A·δK).
    fn gradient(&self, kernel: MatRef<f64>) -> Mat<f64>;

    /// Whether the value is tr(A·K) for one fixed A. That makes everything faster.
    fn is_linear(&self) -> bool {
        false
    }

    /// Checks that the statistic makes sense for a kernel with this many rows.
    ///
    /// # Errors
    /// A sentence that says what does not fit.
    fn check(&self, _rows: usize) -> Result<(), String> {
        Ok(())
    }

    /// Which of the crate's own statistics this is, if any.
    fn builtin(&self) -> Option<&BuiltinStatistic> {
        None
    }
}

/// The statistics that come with the crate. Indices count from 0.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum BuiltinStatistic {
    /// One entry.
    Entry(usize, usize),
    /// The sum of the diagonal.
    Trace,
    /// An entry over the root of its two variances, and 0 if either is 0.
    Correlation(usize, usize),
    /// The largest eigenvalue.
    TopEigenvalue,
    /// tr(A·K).
    Linear(Mat<f64>),
}

impl BuiltinStatistic {
    /// The few rows that the statistic reads, and the same statistic of those rows alone.
    pub(crate) fn restricted(&self) -> Option<(Vec<usize>, Self)> {
        match *self {
            Self::Entry(i, j) if i == j => Some((vec![i], Self::Trace)),
            Self::Entry(i, j) => Some((vec![i, j], Self::Entry(0, 1))),
            Self::Correlation(i, j) => Some((vec![i, j], Self::Correlation(0, 1))),
            Self::Trace | Self::TopEigenvalue | Self::Linear(_) => None,
        }
    }
}

/// v vᵀ for the eigenvectors of a kernel, from the largest eigenvalue down.
pub(crate) fn eigen_projectors(kernel: MatRef<f64>, count: usize) -> Vec<Mat<f64>> {
    let Some((values, vectors)) = linalg::symmetric_eigen(kernel) else { return Vec::new() };
    (0..values.len()).rev().take(count).map(|column| linalg::gram(vectors.subcols(column, 1))).collect()
}

/// Kᵢⱼ / √(Kᵢᵢ·Kⱼⱼ).
fn correlation(kernel: MatRef<f64>, i: usize, j: usize) -> f64 {
    let norm = kernel[(i, i)].sqrt() * kernel[(j, j)].sqrt();
    if norm == 0.0 {
        0.0
    } else if kernel[(i, j)].abs() > (1.0 - PARALLEL) * norm {
        kernel[(i, j)].signum()
    } else {
        kernel[(i, j)] / norm
    }
}

impl Statistic for BuiltinStatistic {
    fn value(&self, kernel: MatRef<f64>) -> f64 {
        match *self {
            Self::Entry(i, j) => kernel[(i, j)],
            Self::Trace => linalg::trace(kernel),
            Self::Correlation(i, j) => correlation(kernel, i, j),
            Self::TopEigenvalue => eigenvalues(kernel).and_then(|mut values| values.pop()).unwrap_or(f64::NAN),
            Self::Linear(ref weights) => linalg::inner(weights.as_ref(), kernel),
        }
    }

    fn gradient(&self, kernel: MatRef<f64>) -> Mat<f64> {
        let mut gradient = Mat::zeros(kernel.nrows(), kernel.nrows());
        let mut add = |i: usize, j: usize, slope: f64| {
            gradient[(i, j)] += 0.5 * slope;
            gradient[(j, i)] += 0.5 * slope;
        };
        match *self {
            Self::Entry(i, j) => add(i, j, 1.0),
            Self::Trace => (0..kernel.nrows()).for_each(|i| add(i, i, 1.0)),
            Self::Correlation(i, j) if kernel[(i, i)] > 0.0 && kernel[(j, j)] > 0.0 => {
                add(i, j, (kernel[(i, i)].sqrt() * kernel[(j, j)].sqrt()).recip());
                [i, j].into_iter().for_each(|k| add(k, k, -0.5 * self.value(kernel) / kernel[(k, k)]));
            }
            Self::Correlation(..) => {}
            Self::TopEigenvalue => return eigen_projectors(kernel, 1).pop().unwrap_or(gradient),
            Self::Linear(ref weights) => return (weights + weights.transpose()) * 0.5,
        }
        gradient
    }

    fn is_linear(&self) -> bool {
        matches!(self, Self::Entry(..) | Self::Trace | Self::Linear(_))
    }

    fn check(&self, rows: usize) -> Result<(), String> {
        match *self {
            Self::Entry(i, j) | Self::Correlation(i, j) if i.max(j) >= rows => Err(format!(
                "index {} is out of range: the last kernel is {rows} x {rows}, so use 0 to {}",
                i.max(j),
                rows - 1
            )),
            Self::Linear(ref weights) if weights.shape() != (rows, rows) || !weights.is_all_finite() => Err(format!(
                "the matrix is {} x {}; it must be finite and {rows} x {rows}, like the last kernel",
                weights.nrows(),
                weights.ncols()
            )),
            _ => Ok(()),
        }
    }

    fn builtin(&self) -> Option<&BuiltinStatistic> {
        Some(self)
    }
}

/// Which side of a threshold. Both include the threshold itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// At least the threshold.
    Above,
    /// At most the threshold.
    Below,
}

impl Side {
    pub(crate) fn sign(self) -> f64 {
        if self == Self::Above { 1.0 } else { -1.0 }
    }

    pub(crate) fn opposite(self) -> Self {
        if self == Self::Above { Self::Below } else { Self::Above }
    }
}

/// The event that a statistic of the last kernel lies on one side of a threshold.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub(crate) statistic: &'a dyn Statistic,
    pub(crate) side: Side,
    pub(crate) threshold: f64,
}

impl<'a> Event<'a> {
    /// A value that misses the threshold by this share of it is taken to be on it.
    const SLACK: f64 = 1e-14;

    /// The event that `statistic` is on this side of `threshold`.
    pub fn new(statistic: &'a dyn Statistic, side: Side, threshold: f64) -> Self {
        Self { statistic, side, threshold }
    }

    /// How far a value that sits on the threshold with positive probability may be rounded off it.
    pub(crate) fn slack(&self) -> f64 {
        Self::SLACK * self.threshold.abs()
    }

    /// s(K).
    pub(crate) fn value_of(&self, kernel: &Mat<f64>) -> f64 {
        self.statistic.value(kernel.as_ref())
    }

    pub(crate) fn holds_for(&self, kernel: &Mat<f64>) -> bool {
        self.side.sign() * (self.value_of(kernel) - self.threshold) >= -self.slack()
    }

    /// Whether it says that no eigenvalue is above the threshold.
    pub(crate) fn caps_eigenvalues(&self) -> bool {
        self.side == Side::Below && matches!(self.statistic.builtin(), Some(BuiltinStatistic::TopEigenvalue))
    }
}
