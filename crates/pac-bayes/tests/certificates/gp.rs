//! The truth here is plain dense algebra and draws from Q, with no eigenvectors and no quadrature.

use std::num::NonZeroU64;

use cnn_arch::{Silent, support::stream};
use faer::Mat;
use pac_bayes::{
    Bound, BoundForm, CertifyError, Delta, GpCertificate, GpClassifier, Settings, WHITE_NOISE_GRID, certify_gp,
};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

/// Points on a line, in overlapping Gaussian clusters: one for each class.
struct Sample {
    x: Vec<f64>,
    classes: Vec<usize>,
    outputs: usize,
}

impl Sample {
    fn draw(m: usize, outputs: usize, separation: f64, index: u64) -> Self {
        let mut rng = stream(0, "test data", index);
        let classes: Vec<usize> = (0..m).map(|_| rng.random_range(0..outputs.max(2))).collect();
        let x = classes.iter().map(|&class| separation * class as f64 + rng.sample::<f64, _>(StandardNormal)).collect();
        Self { x, classes, outputs }
    }

    fn kernel(&self, other: &Self) -> Mat<f64> {
        Mat::from_fn(self.x.len(), other.x.len(), |i, j| (-0.2 * (self.x[i] - other.x[j]).abs()).exp())
    }

    fn certify(&self, settings: &Settings) -> GpCertificate {
        certify_gp(self.kernel(self).as_ref(), &self.classes, self.outputs, settings, &Silent).unwrap()
    }

    /// Checks `claimed` against draws of independent Gaussian outputs, to four standard errors.
    fn assert_error(&self, claimed: f64, means: &Mat<f64>, covariance: &Mat<f64>, rng: &mut impl Rng) {
        let trials = 4000 * self.x.len();
        let mut errors = 0;
        for i in (0..self.x.len()).cycle().take(trials) {
            let mut draw = |c| means[(i, c)] + covariance[(i, i)].sqrt() * rng.sample::<f64, _>(StandardNormal);
            let mut scores: Vec<f64> = (0..self.outputs).map(&mut draw).collect();
            if self.outputs == 1 {
                scores.insert(0, 0.0);
            }
            errors += usize::from(scores.iter().any(|&score| score > scores[self.classes[i]]));
        }
        let rate = errors as f64 / trials as f64;
        assert!((rate - claimed).abs() < 4.0 * (rate * (1.0 - rate) / trials as f64).sqrt(), "{rate}, {claimed}");
    }
}

/// The inverse and log-determinant of a positive definite matrix, by Gauss-Jordan elimination.
pub fn invert(matrix: &Mat<f64>) -> (Mat<f64>, f64) {
    let (mut a, mut log_determinant) = (matrix.clone(), 0.0);
    for k in 0..a.nrows() {
        let pivot = a[(k, k)];
        log_determinant += pivot.ln();
        a = Mat::from_fn(a.nrows(), a.nrows(), |i, j| match (i == k, j == k) {
            (true, true) => 1.0 / pivot,
            (true, false) => a[(k, j)] / pivot,
            (false, true) => -a[(i, k)] / pivot,
            (false, false) => a[(i, j)] - a[(i, k)] * a[(k, j)] / pivot,
        });
    }
    (a, log_determinant)
}

pub fn shifted(matrix: &Mat<f64>, shift: f64) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)] + if i == j { shift } else { 0.0 })
}

pub fn trace(matrix: &Mat<f64>) -> f64 {
    (0..matrix.nrows()).map(|i| matrix[(i, i)]).sum()
}

#[test]
fn every_figure_follows_from_the_stored_parameters() {
    for outputs in [1, 2, 4] {
        let (m, mut rng) = (80, stream(0, "test draws", outputs as u64));
        let (train, test) = (Sample::draw(m, outputs, 4.0, 0), Sample::draw(50, outputs, 4.0, 1));
        let settings = Settings::new(Delta::default(), NonZeroU64::new(3).unwrap());
        let GpCertificate { guarantee, classifier, .. } = train.certify(&settings);
        let (stored, bound) = (classifier.parameters(), guarantee.bound);
        assert!(!bound.is_vacuous(outputs.max(2)), "{bound:?}");

        let noise = WHITE_NOISE_GRID[stored.noise_index];
        let (prior_inverse, prior_log_det) = invert(&shifted(&train.kernel(&train), noise));
        let (covariance, precision_log_det) = invert(&shifted(&prior_inverse, stored.precision));
        let means = Mat::from_fn(m, outputs, |i, c| stored.means[i * outputs + c]);
        let spread = trace(&(&prior_inverse * &covariance)) - m as f64 + prior_log_det + precision_log_det;
        let kl = 0.5 * ((outputs.max(2) - 1) as f64 * spread + trace(&(means.transpose() * &prior_inverse * &means)));
        assert!(kl <= bound.kl && bound.kl < kl * (1.0 + 5e-4), "{kl} against {}", bound.kl);
        train.assert_error(bound.empirical_error, &means, &covariance, &mut rng);
        let share = Delta::try_from(0.05 / 3.0 / 16.0).unwrap();
        let expected = Bound::new(bound.empirical_error, bound.kl, m as u64, share, BoundForm::Maurer).unwrap();
        assert!((bound.value - expected.value).abs() < 1e-12);

        let cross = train.kernel(&test);
        let gain = cross.transpose() * &prior_inverse;
        let elsewhere = shifted(&test.kernel(&test), noise) - &gain * &cross + &gain * &covariance * gain.transpose();
        let test_error = classifier.test_error(cross.as_ref(), &[1.0; 50], &test.classes).unwrap();
        test.assert_error(test_error, &(&gain * &means), &elsewhere, &mut rng);

        let rebuilt = GpClassifier::new(train.kernel(&train).as_ref(), stored.clone()).unwrap();
        assert_eq!(rebuilt.guarantee(&train.classes, &settings).unwrap(), guarantee);
    }
}

#[test]
fn no_nearby_posterior_has_a_better_bound() {
    let (train, settings) = (Sample::draw(120, 3, 4.0, 2), Settings::default());
    let tuned = train.certify(&settings);
    for (mean_factor, precision_factor) in [(0.9, 1.0), (1.1, 1.0), (1.0, 0.7), (1.0, 1.4)] {
        let mut moved = tuned.classifier.parameters().clone();
        moved.means.iter_mut().for_each(|mean| *mean *= mean_factor);
        moved.precision *= precision_factor;
        let other = GpClassifier::new(train.kernel(&train).as_ref(), moved).unwrap();
        assert!(other.guarantee(&train.classes, &settings).unwrap().bound.value > tuned.guarantee.bound.value);
    }
}

#[test]
fn labels_that_ignore_the_inputs_are_not_certified() {
    for (index, outputs) in [1, 1, 1, 3, 3].into_iter().enumerate() {
        let bound = Sample::draw(150, outputs, 0.0, 10 + index as u64).certify(&Settings::default()).guarantee.bound;
        assert!(bound.is_vacuous(outputs.max(2)), "{bound:?}");
    }
}

#[test]
fn the_result_does_not_depend_on_the_threads() {
    let train = Sample::draw(200, 3, 3.0, 3);
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| train.certify(&Settings::default()).guarantee)
    };
    assert_eq!(on(1), on(3));
}

#[test]
fn degenerate_kernels_are_certified_and_broken_ones_refused() {
    let classes = [0, 1, 0, 1, 0, 1, 0, 1];
    let certify =
        |kernel: Mat<f64>, classes: &[usize]| certify_gp(kernel.as_ref(), classes, 1, &Settings::default(), &Silent);
    for kernel in [Mat::zeros(8, 8), Mat::full(8, 8, 1.0)] {
        assert!(certify(kernel, &classes).unwrap().guarantee.bound.is_vacuous(2));
    }
    let lopsided = Mat::from_fn(8, 8, |i, j| f64::from(i <= j));
    for kernel in [Mat::full(8, 8, f64::NAN), shifted(&Mat::full(8, 8, 1.0), -0.5), lopsided] {
        assert!(matches!(certify(kernel, &classes), Err(CertifyError::Kernel(_))));
    }
    assert!(matches!(certify(Mat::full(8, 8, 1e30), &classes), Err(CertifyError::KernelScale(_))));
    assert!(matches!(certify(Mat::zeros(8, 8), &[2; 8]), Err(CertifyError::Class { class: 2, .. })));
    assert!(matches!(certify(Mat::zeros(9, 9), &classes), Err(CertifyError::Count { expected: 9, found: 8, .. })));
}

#[test]
fn an_error_in_the_kernel_is_paid_for() {
    let classes: Vec<usize> = (0..40).map(|i| i % 2).collect();
    let kernel = Mat::from_fn(40, 40, |i, j| if classes[i] == classes[j] { 1.0 } else { -1.0 });
    let mut loose = Settings::default();
    loose.kernel_error = 1e-7;
    let certificate = certify_gp(kernel.as_ref(), &classes, 1, &loose, &Silent).unwrap();
    // The kernel is singular with trace 40, so the error is this share of the prior's least variance.
    let eta = 40.0 * 1e-7 / certificate.classifier.white_noise();
    assert!(eta <= 1e-4);
    let exact = certificate.classifier.guarantee(&classes, &Settings::default()).unwrap().bound;
    assert!(certificate.guarantee.bound.kl >= exact.kl * (1.0 + 2.0 * eta));
    assert!(certificate.guarantee.bound.empirical_error >= exact.empirical_error + eta / 8.0);
    for hopeless in [0.5, -1e-9, f64::NAN] {
        loose.kernel_error = hopeless;
        assert!(certificate.classifier.guarantee(&classes, &loose).is_err());
    }
}
