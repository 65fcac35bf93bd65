//! Small matrix routines that the rest of the crate shares.

use bnn_numerics::linalg::{self, Cholesky, add_scaled, dot};
use bnn_numerics::{normal_matrix, stream};
use faer::{Mat, MatRef};

/// A ridge that is too small is multiplied by this, for up to so many attempts.
const RIDGE_GROWTH: f64 = 100.0;
const RIDGE_ATTEMPTS: i32 = 8;
/// A ridge is relative to its diagonal entry plus this share of the largest, which is taken to be at least the second.
const RIDGE_FLOOR: f64 = 1e-15;
const LEAST_DIAGONAL: f64 = 1e-270;

/// Subspace iteration is used for a matrix with over this many rows for each eigenpair that is wanted.
const ROWS_PER_EIGENPAIR: usize = 3;
const SPARE_VECTORS: usize = 8;
const SUBSPACE_ITERATIONS: usize = 3;
/// A vector that keeps less than this share of its length is dependent on those before it.
const DEPENDENT: f64 = 1e-9;

/// The dot product of each row of one matrix with the same row of another.
pub(crate) fn row_dots(left: &Mat<f64>, right: &Mat<f64>) -> Vec<f64> {
    let mut dots = vec![0.0; left.nrows()];
    for column in 0..left.ncols() {
        let pairs = left.col_as_slice(column).iter().zip(right.col_as_slice(column));
        dots.iter_mut().zip(pairs).for_each(|(dot, (a, b))| *dot += a * b);
    }
    dots
}

/// diag(`scales`)·`matrix`.
pub(crate) fn scaled_rows(matrix: &Mat<f64>, scales: &[f64]) -> Mat<f64> {
    let mut scaled = matrix.clone();
    for column in 0..scaled.ncols() {
        scaled.col_as_slice_mut(column).iter_mut().zip(scales).for_each(|(value, scale)| *value *= scale);
    }
    scaled
}

/// diag(`scales`)·`matrix`·diag(`scales`).
pub(crate) fn rescaled(matrix: MatRef<f64>, scales: &[f64]) -> Mat<f64> {
    Mat::from_fn(scales.len(), scales.len(), |i, j| scales[i] * matrix[(i, j)] * scales[j])
}

/// `matrix` + `constant`·11ᵀ.
pub(crate) fn shifted(matrix: MatRef<f64>, constant: f64) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)] + constant)
}

/// `matrix` + `ridge`·I.
pub(crate) fn with_ridge(mut matrix: Mat<f64>, ridge: f64) -> Mat<f64> {
    for i in 0..matrix.nrows() {
        matrix[(i, i)] += ridge;
    }
    matrix
}

/// The entries, column by column.
pub(crate) fn columns_of(matrix: MatRef<f64>) -> Vec<f64> {
    matrix.col_iter().flat_map(|column| column.iter().copied()).collect()
}

/// Factors a semidefinite matrix, after adding the least relative ridge, from `first_ridge` up, that lets it be
/// factored.
pub(crate) fn ridged_cholesky(matrix: MatRef<f64>, first_ridge: f64) -> Option<Cholesky> {
    let size = matrix.nrows();
    let largest = (0..size).fold(LEAST_DIAGONAL, |largest, i| matrix[(i, i)].max(largest));
    (0..RIDGE_ATTEMPTS).find_map(|attempt| {
        let ridge = first_ridge * RIDGE_GROWTH.powi(attempt);
        let mut ridged = matrix.to_owned();
        for i in 0..size {
            ridged[(i, i)] += ridge * (matrix[(i, i)].abs() + RIDGE_FLOOR * largest);
        }
        Cholesky::new(ridged)
    })
}

/// Orthonormal columns with the span of the `candidates`, by Gram-Schmidt in their order. A candidate that keeps no
/// more than the share `tolerance` of its length is dropped.
pub(crate) fn orthonormal(size: usize, candidates: impl IntoIterator<Item = Vec<f64>>, tolerance: f64) -> Mat<f64> {
    let mut basis: Vec<Vec<f64>> = Vec::new();
    for mut vector in candidates {
        let length = dot(&vector, &vector).sqrt();
        // Twice, since one pass leaves a nearly dependent vector far from orthogonal.
        for earlier in basis.iter().chain(&basis) {
            let overlap = dot(&vector, earlier);
            add_scaled(&mut vector, -overlap, earlier);
        }
        let remaining = dot(&vector, &vector).sqrt();
        if remaining > tolerance * length {
            basis.push(vector.into_iter().map(|value| value / remaining).collect());
        }
    }
    Mat::from_fn(size, basis.len(), |i, j| basis[j][i])
}

/// Each column as a vector of its own.
pub(crate) fn column_vectors(matrix: &Mat<f64>) -> impl Iterator<Item = Vec<f64>> {
    (0..matrix.ncols()).map(|column| matrix.col_as_slice(column).to_vec())
}

/// An eigenvalue and its unit eigenvector.
pub(crate) struct Eigenpair {
    pub value: f64,
    pub vector: Vec<f64>,
}

/// Up to `most` eigenpairs of a symmetric matrix, the largest in size first. They are approximate if the matrix is
/// large.
pub(crate) fn dominant_eigen(matrix: &Mat<f64>, most: usize) -> Vec<Eigenpair> {
    let size = matrix.nrows();
    let basis = if size > ROWS_PER_EIGENPAIR * most {
        dominant_subspace(matrix, most + SPARE_VECTORS)
    } else {
        Mat::identity(size, size)
    };
    let projected = linalg::congruence(basis.transpose(), matrix.as_ref());
    let Some((values, coordinates)) = linalg::symmetric_eigen(projected.as_ref()) else { return Vec::new() };
    let vectors = linalg::product(basis.as_ref(), coordinates.as_ref());
    let mut pairs: Vec<Eigenpair> =
        values.into_iter().zip(column_vectors(&vectors)).map(|(value, vector)| Eigenpair { value, vector }).collect();
    pairs.sort_by(|a, b| b.value.abs().total_cmp(&a.value.abs()));
    pairs.truncate(most);
    pairs
}

/// By subspace iteration from a fixed random start.
fn dominant_subspace(matrix: &Mat<f64>, dimension: usize) -> Mat<f64> {
    let size = matrix.nrows();
    let mut basis = normal_matrix(&mut stream(0, "subspace iteration", 0), size, dimension);
    for _ in 0..SUBSPACE_ITERATIONS {
        let image = linalg::product(matrix.as_ref(), basis.as_ref());
        basis = orthonormal(size, column_vectors(&image), DEPENDENT);
    }
    basis
}

/// The eigenvalues of a symmetric matrix in rising order. None if they cannot be found.
pub(crate) fn eigenvalues(matrix: MatRef<f64>) -> Option<Vec<f64>> {
    linalg::symmetric_eigen(matrix).map(|(values, _)| values)
}

/// The time that those take, in multiply-adds.
pub(crate) fn eigenvalue_work(rows: usize) -> f64 {
    const WORK_PER_CUBED_ROW: f64 = 30.0;
    WORK_PER_CUBED_ROW * (rows as f64).powi(3)
}
