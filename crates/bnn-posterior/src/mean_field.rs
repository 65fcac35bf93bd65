//! The prediction of a very wide network that learns its kernel.

use cnn_arch::{Architecture, Inputs, Monitor};
use faer::{Mat, MatRef};
use ldp_rate::{Rate, RateError, RateOptions, learnt_kernels};

use crate::error::{check_count, check_finite};
use crate::{Gaussian, GpPosterior, PosteriorError};

/// The kernel rows of test inputs that one search carries along, unless the training inputs have more.
const CARRIED_ROWS: usize = 256;
/// The searches made when one search's rounds share an error, and so cannot show it.
const SEARCHES: u64 = 4;

/// The mean-field posterior. Matrices have a kernel's rows: see [`OutputLayout`](crate::OutputLayout).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MeanField {
    /// The output divided by √n, with a row for each test index and a column for each channel.
    pub mean: Mat<f64>,
    /// Its Monte Carlo error, which errs on the large side. 0 for a closed form; infinite if the search did not finish.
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
/// If the data do not fit the network, the noise variance is not positive, there are too many training inputs, or the
/// monitor cancels.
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
    let data = Data { arch, inputs, targets, noise: Gaussian::new(noise_var)?, options, monitor };

    let most_sites = arch.stages().iter().map(|stage| stage.output().sites()).max().unwrap_or(1);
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

impl Data<'_> {
    fn search(&self, all: &Inputs, index: u64) -> Result<Rate, PosteriorError> {
        let mut options = self.options;
        options.seed ^= index << 56;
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
        let mut searches = vec![self.search(&all, 0)?];
        // The rounds of a search all take its one path through the earlier layers.
        if self.arch.hidden_stages().len() > 1 && !searches[0].round_kernels.is_empty() {
            for index in 1..SEARCHES {
                searches.push(self.search(&all, index)?);
            }
        }
        let last = |search: &Rate| search.kernels.last().cloned().ok_or(RateError::OutOfRange);
        let estimates = match &searches[..] {
            [only] if !only.round_kernels.is_empty() => only.round_kernels.clone(),
            _ => searches.iter().map(last).collect::<Result<_, _>>()?,
        };
        let mut warnings: Vec<String> = searches.iter().flat_map(|search| search.doubts.clone()).collect();
        let (kernel, mean, jitter) = self.condition(&average(&estimates))?;
        if jitter > 0.0 {
            warnings.push(format!("a jitter of {jitter:.1e} was added to the noise variance to factorise the kernel"));
        }
        let means = estimates.iter().map(|estimate| Ok(self.condition(estimate)?.1));
        let mut mean_std_error = cautious_error(&means.collect::<Result<Vec<_>, PosteriorError>>()?);
        if searches.iter().any(|search| !search.std_error.is_finite()) {
            mean_std_error.fill(f64::INFINITY);
        }
        Ok(MeanField { mean, mean_std_error, kernel, warnings })
    }

    /// From a kernel on the training and test inputs: its training block, the mean, and the jitter that it took.
    fn condition(&self, kernel: &Mat<f64>) -> Result<(Mat<f64>, Mat<f64>, f64), PosteriorError> {
        let count = kernel.nrows() / self.arch.output().sites();
        let (train, test): (Vec<_>, Vec<_>) = (0..kernel.nrows()).partition(|row| row % count < self.inputs.count());
        let block = |columns: &[usize]| Mat::from_fn(train.len(), columns.len(), |i, j| kernel[(train[i], columns[j])]);
        let own = block(&train);
        let posterior = GpPosterior::fit(own.as_ref(), self.targets, self.noise)?;
        let mean = posterior.predict(block(&test).as_ref(), &vec![0.0; test.len()])?.mean;
        Ok((own, mean, posterior.jitter()))
    }
}

fn average(matrices: &[Mat<f64>]) -> Mat<f64> {
    matrices[1..].iter().fold(matrices[0].clone(), |sum, matrix| sum + matrix) / matrices.len() as f64
}

/// The standard error of the average of a few independent estimates. One estimate alone is exact.
///
/// A few values often agree by chance, so no entry gets less than the mean variance of all, and the error is widened
/// about as Student's t widens a 68% interval.
fn cautious_error(estimates: &[Mat<f64>]) -> Mat<f64> {
    let (centre, count) = (average(estimates), estimates.len() as f64);
    let (rows, columns) = centre.shape();
    let freedom = (count - 1.0).max(1.0);
    let variance = Mat::from_fn(rows, columns, |i, j| {
        estimates.iter().map(|estimate| (estimate[(i, j)] - centre[(i, j)]).powi(2)).sum::<f64>() / (freedom * count)
    });
    let pooled = variance.sum() / (rows * columns) as f64;
    Mat::from_fn(rows, columns, |i, j| (1.0 + 1.0 / freedom) * variance[(i, j)].max(pooled).sqrt())
}
