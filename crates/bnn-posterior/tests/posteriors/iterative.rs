//! Conjugate gradients over tiles, against Cholesky.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use bnn_posterior::{Convergence, Gaussian, GpPosterior, IterativeGp, IterativeOptions, PosteriorError};
use cnn_arch::{Monitor, Silent};
use faer::Mat;
use gp_kernel::{KernelError, KernelMatrix, TileSource, Tiling};

const INPUTS: usize = 101;
const TESTS: usize = 23;

/// A matrix served as ragged tiles, counting the requests.
struct Held {
    whole: Mat<f64>,
    tiling: Tiling,
    requests: AtomicUsize,
}

impl Held {
    /// A Matérn kernel of irregular points in the plane. With `tests`, the columns are other points.
    fn new(sites: usize, tests: Option<usize>) -> Self {
        let tiling = Tiling::new(sites, INPUTS, tests, 16);
        let (point, offset) = (|i: usize| [(i as f64).sin(), ((i * i) as f64).cos()], tests.map_or(0, |_| 1000));
        let whole = Mat::from_fn(tiling.shape().0, tiling.shape().1, |i, j| {
            let ([a, b], [c, d]) = (point(i), point(j + offset));
            let distance = (a - c).hypot(b - d);
            (1.0 + distance) * (-distance).exp()
        });
        Self { whole, tiling, requests: AtomicUsize::new(0) }
    }
}

impl TileSource for Held {
    fn tiling(&self) -> Tiling {
        self.tiling
    }

    fn tile(&self, tile: usize, _: &dyn Monitor) -> Result<KernelMatrix, KernelError> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        let ((rows, columns), (down, across), sites) =
            (self.tiling.ranges(tile), self.tiling.inputs(), self.tiling.sites());
        let at = |i: usize, range: &Range<usize>, count: usize| i / range.len() * count + range.start + i % range.len();
        let entry = |i, j| self.whole[(at(i, &rows, down), at(j, &columns, across))];
        Ok(KernelMatrix::new(Mat::from_fn(sites * rows.len(), sites * columns.len(), entry), 0.0))
    }
}

fn options(rank: usize, max_iterations: usize, tolerance: f64) -> IterativeOptions {
    let mut options = IterativeOptions::default();
    (options.rank, options.max_iterations, options.tolerance) = (rank, max_iterations, tolerance);
    options
}

/// Asserts that every mean is within its bound of Cholesky's. Gives the means and their largest relative bound.
fn solve(sites: usize, options: IterativeOptions) -> (Convergence, Mat<f64>, f64) {
    let (kernel, cross, noise) = (Held::new(sites, None), Held::new(sites, Some(TESTS)), Gaussian::new(1e-2).unwrap());
    let scales = [1.0, 0.0, 1e-30, 1e30];
    let targets = Mat::from_fn(sites * INPUTS, 4, |i, c| scales[c] * ((i * (c + 2)) as f64).sin());
    let diagonal = vec![1.0; sites * TESTS];
    let exact = GpPosterior::fit(kernel.whole.as_ref(), targets.as_ref(), noise).unwrap();
    let exact = exact.predict(cross.whole.as_ref(), &diagonal).unwrap().mean;

    let posterior = IterativeGp::fit(&kernel, targets.as_ref(), noise, options, &Silent).unwrap();
    let (found, convergence) = (posterior.predict(&cross, &diagonal, &Silent).unwrap(), posterior.convergence());
    let mut loosest = 0.0_f64;
    for (i, c) in (0..sites * TESTS).flat_map(|i| (0..4).map(move |c| (i, c))) {
        let (error, bound) = ((found.mean[(i, c)] - exact[(i, c)]).abs(), found.error_bound[(i, c)]);
        assert!(error <= bound, "{error} > {bound} at ({i}, {c})");
        loosest = loosest.max(bound / scales[c]);
    }
    if convergence.converged {
        // The channels share each pass; one more builds the preconditioner, and one checks the residual.
        assert_eq!(kernel.requests.into_inner(), (convergence.iterations + 2) * kernel.tiling.count());
    }
    (convergence, found.mean, loosest)
}

#[test]
fn the_mean_is_choleskys_and_the_preconditioner_saves_passes() {
    for sites in [1, 3] {
        let [none, some, all] = [0, 40, 1000].map(|rank| {
            let (convergence, _, bound) = solve(sites, options(rank, 1000, 1e-9));
            assert!(convergence.converged && convergence.residual <= 1e-9 && bound < 1e-6, "{convergence:?} {bound}");
            convergence.iterations
        });
        assert!(2 * some < none && all <= 4, "{none} {some} {all}");
    }
}

#[test]
fn a_solve_cut_short_says_so_and_keeps_its_bound() {
    for steps in [0, 1, 5] {
        let (convergence, ..) = solve(1, options(5, steps, 1e-9));
        assert!(!convergence.converged && convergence.residual > 1e-3 && convergence.iterations == steps);
    }
}

#[test]
fn a_tolerance_below_rounding_is_not_claimed() {
    let (convergence, ..) = solve(1, options(40, 1000, 1e-18));
    assert!(!convergence.converged && convergence.residual > 1e-18 && convergence.iterations < 1000, "{convergence:?}");
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| solve(2, options(30, 1000, 1e-8)).1)
    });
    assert_eq!(one, three);
}

#[test]
fn kernels_that_define_no_posterior_are_refused() {
    let (targets, noise) = (Mat::full(INPUTS, 1, 1.0), Gaussian::new(1e-2).unwrap());
    let fit = |kernel: &Held| IterativeGp::fit(kernel, targets.as_ref(), noise, options(0, 1000, 1e-8), &Silent);
    assert!(matches!(fit(&Held::new(1, Some(INPUTS))), Err(PosteriorError::Setting(_))));
    assert!(matches!(fit(&Held::new(2, None)), Err(PosteriorError::Count { .. })));
    let mut kernel = Held::new(1, None);
    kernel.whole[(7, 7)] = -5.0;
    assert!(matches!(fit(&kernel), Err(PosteriorError::Indefinite(_))));
    kernel.whole[(7, 7)] = f64::NAN;
    assert!(matches!(fit(&kernel), Err(PosteriorError::NotFinite(_))));
}
