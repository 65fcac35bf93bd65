//! The prediction of a very wide network that learns its kernel.

use cnn_arch::{Architecture, Inputs, Monitor};
use faer::{Mat, MatRef};
use gp_kernel::{Kernel, KernelError, KernelOptions};
use ldp_rate::{Rate, RateError, RateOptions, learnt_kernels};

use crate::error::{check_count, check_finite};
use crate::{Gaussian, GpPosterior, PosteriorError, vanishing};

/// The kernel rows of test inputs that one search carries along, unless the training inputs have more.
const CARRIED_ROWS: usize = 256;
/// The independent searches behind an error. The spread of fewer is too often far too small.
const SEARCHES: usize = 8;
/// Each search takes this share of the effort, since several are averaged. One hidden stage needs no path to be found.
const EFFORT_SHARE: f64 = 0.5;
const SHALLOW_EFFORT_SHARE: f64 = 0.25;
const LEAST_EFFORT: f64 = 0.01;
/// With 7 degrees of freedom, Student's t passes 4 times this factor in 1 of 2,000 trials.
const WIDENING: f64 = 1.5;
/// A search through sampled layers stops once a better path would save less than this share of its cost.
const PATH_TOLERANCE: f64 = 1e-3;

/// The mean-field posterior. Matrices have a kernel's rows: see [`OutputLayout`](crate::OutputLayout).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MeanField {
    /// The output divided by √n, with a row for each test index and a column for each channel.
    pub mean: Mat<f64>,
    /// Its error, from sampling and from where the search stopped, which errs on the large side.
    /// 0 for a closed form; infinite if the search did not finish.
    pub mean_std_error: Mat<f64>,
    /// The learnt last kernel on the training inputs.
    pub kernel: Mat<f64>,
    /// Reasons not to trust the result, each with what to try.
    pub warnings: Vec<String>,
}

/// The limit n → ∞ of the posterior when the output is divided by √n and the noise variance is `noise_var`/n.
///
/// The kernel then settles where [`learnt_kernels`] says, and the prediction is that of a Gaussian process with that
/// kernel. `targets` has a kernel's rows on `inputs`, and a column for each channel.
///
/// # Errors
/// If the data do not fit the network, the noise variance is not positive, there are too many training inputs, the
/// variances underflow, or the monitor cancels.
pub fn mean_field(
    arch: &Architecture,
    inputs: &Inputs,
    targets: MatRef<'_, f64>,
    noise_var: f64,
    test_inputs: &Inputs,
    options: RateOptions,
    monitor: &dyn Monitor,
) -> Result<MeanField, PosteriorError> {
    inputs.check_fit(arch)?;
    test_inputs.check_fit(arch)?;
    let (sites, channels, tests) = (arch.output().sites(), arch.output().channels, test_inputs.count());
    check_count("rows of targets", sites * inputs.count(), targets.nrows())?;
    check_count("columns of targets", channels, targets.ncols())?;
    check_finite("the array of targets", targets)?;
    vanishing::refuse_underflow(arch, [inputs, test_inputs])?;
    let data = Data { arch, inputs, targets, noise: Gaussian::new(noise_var)?, options, monitor };

    let stages = arch.chain().map_err(|error| PosteriorError::Setting(error.to_string()))?;
    let most_sites = stages.iter().map(|stage| stage.output().sites()).max().unwrap_or(1);
    let mut chunk = (CARRIED_ROWS / most_sites).max(inputs.count());
    let blank = Mat::zeros(sites * tests, channels);
    let mut whole = MeanField { mean: blank.clone(), mean_std_error: blank, kernel: Mat::new(), warnings: Vec::new() };
    let mut done = 0;
    while done < tests {
        monitor.progress("test inputs", done as u64, tests as u64)?;
        let count = chunk.min(tests - done);
        let part = match data.predict(&test_inputs.select(done..done + count)) {
            Err(PosteriorError::Rate(RateError::TooLarge { .. })) if count > 1 => {
                chunk = count / 2;
                continue;
            }
            part => part?,
        };
        for site in 0..sites {
            for (to, from) in [(&mut whole.mean, &part.mean), (&mut whole.mean_std_error, &part.mean_std_error)] {
                to.subrows_mut(site * tests + done, count).copy_from(from.subrows(site * count, count));
            }
        }
        if done == 0 {
            whole.kernel = part.kernel;
        }
        whole.warnings.extend(part.warnings);
        done += count;
    }
    whole.warnings.sort();
    whole.warnings.dedup();
    Ok(whole)
}

struct Data<'a> {
    arch: &'a Architecture,
    inputs: &'a Inputs,
    targets: MatRef<'a, f64>,
    noise: Gaussian,
    options: RateOptions,
    monitor: &'a dyn Monitor,
}

/// A Gaussian process given the targets.
struct Conditioned {
    /// On the training inputs.
    kernel: Mat<f64>,
    mean: Mat<f64>,
    jitter: f64,
    /// ½ Σ yᵀ(K + V)⁻¹y.
    data_cost: f64,
}

impl Data<'_> {
    fn search(&self, all: &Inputs, index: u64) -> Result<Rate, PosteriorError> {
        let mut options = self.options;
        options.seed ^= index << 56;
        let share = if self.arch.hidden_stages().len() == 1 { SHALLOW_EFFORT_SHARE } else { EFFORT_SHARE };
        options.effort = (share * options.effort).max(LEAST_EFFORT.min(options.effort));
        learnt_kernels(self.arch, all, self.targets, self.noise.variance(), options, self.monitor).map_err(|error| {
            match error {
                RateError::Cancelled(cancelled) => cancelled.into(),
                other => other.into(),
            }
        })
    }

    /// The result for as many test inputs as one search can carry.
    fn predict(&self, test_inputs: &Inputs) -> Result<MeanField, PosteriorError> {
        let all = self.inputs.followed_by(test_inputs)?;
        let mut searches: Vec<Rate> = Vec::new();
        let mut estimates = Vec::new();
        while searches.len() < SEARCHES {
            let search = self.search(&all, searches.len() as u64)?;
            // The rounds of a search all take its one path through any earlier layers.
            if self.arch.hidden_stages().len() == 1 && !search.round_kernels.is_empty() {
                estimates.extend_from_slice(&search.round_kernels);
            } else {
                estimates.push(search.kernels.last().cloned().ok_or(RateError::OutOfRange)?);
            }
            // A closed form has no rounds, and neither has a search that failed.
            let is_final = search.round_kernels.is_empty();
            searches.push(search);
            if is_final {
                break;
            }
        }
        let mut warnings: Vec<String> = searches.iter().flat_map(|search| search.doubts.clone()).collect();
        let Conditioned { kernel, mean, jitter, .. } = self.condition(&average(&estimates))?;
        if jitter > 0.0 {
            warnings.push(format!("a jitter of {jitter:.1e} was added to the noise variance to factorise the kernel"));
        }
        let means = estimates.iter().map(|estimate| Ok(self.condition(estimate)?.mean));
        let mut mean_std_error = cautious_error(&means.collect::<Result<Vec<_>, PosteriorError>>()?);
        if self.arch.hidden_stages().len() > 1 && searches.len() > 1 {
            let cost = searches.iter().map(|search| search.value).sum::<f64>() / searches.len() as f64;
            let bias = self.stopping_bias(&all, &mean, cost)?;
            mean_std_error =
                Mat::from_fn(mean.nrows(), mean.ncols(), |i, j| mean_std_error[(i, j)].hypot(bias[(i, j)]));
        }
        if searches.iter().any(|search| !search.std_error.is_finite()) {
            mean_std_error.fill(f64::INFINITY);
        }
        Ok(MeanField { mean, mean_std_error, kernel, warnings })
    }

    /// The typical error that all the searches share, by stopping short of the best path, whose `cost` is about theirs.
    ///
    /// The cost is about quadratic between the infinite-width kernel and the learnt one. So a search that leaves a share
    /// of the saving unmade leaves the root of that share of the mean's change unmade. Half of the most is typical.
    fn stopping_bias(&self, all: &Inputs, mean: &Mat<f64>, cost: f64) -> Result<Mat<f64>, PosteriorError> {
        let mut options = KernelOptions::default();
        options.seed = self.options.seed;
        let limit = Kernel::new(self.arch, options).and_then(|kernel| kernel.matrix(all, self.monitor));
        let limit = limit.map_err(|error| match error {
            KernelError::Cancelled(cancelled) => cancelled.into(),
            other => PosteriorError::Kernel(other),
        })?;
        let unlearnt = self.condition(&limit.values)?;
        let saving = unlearnt.data_cost - cost;
        let unmade = if saving > PATH_TOLERANCE * cost { PATH_TOLERANCE * cost / saving } else { 1.0 };
        let change = mean - unlearnt.mean;
        let typical = change.norm_l2() / ((change.nrows() * change.ncols()) as f64).sqrt();
        Ok(Mat::from_fn(mean.nrows(), mean.ncols(), |i, j| 0.5 * unmade.sqrt() * change[(i, j)].abs().max(typical)))
    }

    /// `kernel` is on the training and the test inputs.
    fn condition(&self, kernel: &Mat<f64>) -> Result<Conditioned, PosteriorError> {
        let count = kernel.nrows() / self.arch.output().sites();
        let (train, test): (Vec<_>, Vec<_>) = (0..kernel.nrows()).partition(|row| row % count < self.inputs.count());
        let block = |columns: &[usize]| Mat::from_fn(train.len(), columns.len(), |i, j| kernel[(train[i], columns[j])]);
        let own = block(&train);
        let posterior = GpPosterior::fit(own.as_ref(), self.targets, self.noise)?;
        let mean = posterior.predict(block(&test).as_ref(), &vec![0.0; test.len()])?.mean;
        Ok(Conditioned { kernel: own, mean, jitter: posterior.jitter(), data_cost: 0.5 * posterior.misfit() })
    }
}

fn average(matrices: &[Mat<f64>]) -> Mat<f64> {
    matrices[1..].iter().fold(matrices[0].clone(), |sum, matrix| sum + matrix) / matrices.len() as f64
}

/// The standard error of the average of a few independent estimates. One estimate alone is exact.
///
/// A few values often agree by chance, so no entry gets less than the mean variance of all, and the error is widened
/// for the long tails of Student's t.
fn cautious_error(estimates: &[Mat<f64>]) -> Mat<f64> {
    let (centre, count) = (average(estimates), estimates.len() as f64);
    let (rows, columns) = centre.shape();
    let freedom = (count - 1.0).max(1.0);
    let variance = Mat::from_fn(rows, columns, |i, j| {
        estimates.iter().map(|estimate| (estimate[(i, j)] - centre[(i, j)]).powi(2)).sum::<f64>() / (freedom * count)
    });
    let pooled = variance.sum() / (rows * columns) as f64;
    Mat::from_fn(rows, columns, |i, j| WIDENING * variance[(i, j)].max(pooled).sqrt())
}
