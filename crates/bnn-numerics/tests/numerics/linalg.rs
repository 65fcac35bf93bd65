//! Panelled linear algebra against triple loops, on sizes that end inside a third panel.

use bnn_numerics::linalg::{self, Cholesky};
use faer::{Mat, MatRef};

use crate::wiggles;

const SIZE: usize = 530;
const RANK: usize = 20;

fn features() -> Mat<f64> {
    MatRef::from_row_major_slice(&wiggles(SIZE * RANK), SIZE, RANK).to_owned()
}

fn naive(left: MatRef<f64>, right: MatRef<f64>) -> Mat<f64> {
    Mat::from_fn(left.nrows(), right.ncols(), |i, j| (0..left.ncols()).map(|k| left[(i, k)] * right[(k, j)]).sum())
}

#[track_caller]
fn assert_close(got: &Mat<f64>, expected: &Mat<f64>) {
    let error = (got - expected).norm_max();
    assert!(got.is_all_finite() && error < 1e-11 * expected.norm_max(), "off by {error}");
}

#[test]
fn products_are_those_of_a_triple_loop() {
    let features = features();
    let gram = naive(features.as_ref(), features.transpose());
    assert_close(&linalg::product(features.as_ref(), features.transpose()), &gram);
    assert_close(&linalg::gram(features.as_ref()), &gram);
    let inner = gram.get(..RANK, ..RANK);
    let expected = naive(naive(features.as_ref(), inner).as_ref(), features.transpose());
    assert_close(&linalg::congruence(features.as_ref(), inner), &expected);
}

#[test]
fn cholesky_factors_solves_and_inverts() {
    let (features, identity) = (features(), Mat::<f64>::identity(SIZE, SIZE));
    let matrix = naive(features.as_ref(), features.transpose()) + &identity;
    let factor = Cholesky::new(matrix.clone()).unwrap();
    assert_close(&naive(factor.lower(), factor.lower().transpose()), &matrix);
    assert_close(&factor.solve(matrix.as_ref()), &identity);
    assert_close(&naive(factor.inverse().as_ref(), matrix.as_ref()), &identity);
    // det(I + FFᵀ) = det(I + FᵀF).
    let (values, _) = linalg::symmetric_eigen(naive(features.transpose(), features.as_ref()).as_ref()).unwrap();
    assert!((factor.log_det() - values.iter().map(|value| value.ln_1p()).sum::<f64>()).abs() < 1e-10);

    let mut indefinite = matrix;
    indefinite[(SIZE - 1, SIZE - 1)] = 0.0;
    assert!(Cholesky::new(indefinite).is_none());
}

#[test]
fn a_semidefinite_factor_has_the_rank_of_its_matrix() {
    let features = features();
    let gram = naive(features.as_ref(), features.transpose());
    let factor = linalg::semidefinite_factor(gram.as_ref(), 1e-12);
    assert_eq!(factor.ncols(), RANK);
    assert_close(&naive(factor.as_ref(), factor.transpose()), &gram);
}
