//! One hidden layer's channel law, and the upkeep of its samples as the tilt and the input kernel move.

use cnn_arch::{Architecture, Batch, Inputs, Monitor, linalg};
use faer::{Mat, MatRef};

use crate::error::check_size;
use crate::frame::{Frame, RANK_TOLERANCE};
use crate::law::{ExactLaw, Law, Proposal, SampledLaw, Tilted};
use crate::readout::{Readout, shifted};
use crate::{RateError, RateOptions, Stop};

/// The most rows in any kernel after the first, and the highest rank of the first.
pub(crate) const MOST_ROWS: usize = 2048;
/// The most values in one channel of the first stage.
const MOST_FIRST_ROWS: usize = 16_384;
/// Sampling cannot resolve directions with less than this share of the variance, and need not.
const SAMPLED_RANK_TOLERANCE: f64 = 1e-10;
/// The numbers that all the samples of a network may take up, at effort 1: 800 MB.
const SAMPLE_MEMORY: f64 = 1e8;
/// The numbers that a sample takes up beside its normals and its maps: its weights, under several tilts at once.
const NUMBERS_PER_SAMPLE: usize = 16;
/// The matrices of a kernel's size that a layer and its paths hold at once.
const MATRICES_PER_LAYER: usize = 10;
/// The share of a sample's mean that is mixed into an estimated limit, to give it its whole range.
const SAMPLE_SHARE: f64 = 0.005;
const MOST_REFITS: usize = 60;

/// What a solver made of one set of samples.
pub(crate) struct Attempt {
    pub tilted: Tilted,
    /// The value of the solver's objective.
    pub value: f64,
    pub stop: Stop,
}

enum Model {
    Exact(ExactLaw),
    Sampled(SampledLaw),
}

pub(crate) struct Layer {
    pub readout: Readout,
    /// The input kernel's frame at the limit.
    pub limit: Frame,
    /// E G at the limit, without the bias.
    pub limit_mean: Mat<f64>,
    /// The standard error of that, if the block has no exact recursion.
    pub limit_error: f64,
    /// The input kernel's frame now, if it has left the limit.
    moved: Option<Frame>,
    pub proposal: Proposal,
    /// Made when first needed.
    model: Option<Model>,
    exact: bool,
    pub samples: usize,
    /// The most numbers that the samples may take up.
    memory: f64,
    seed: u64,
    /// Numbers this layer's sets of samples, apart from every other layer's.
    next_set: u64,
    /// The share of the samples that was effective just after the proposal was fitted.
    fitted_share: f64,
}

impl Layer {
    /// `limit_mean` is E G with its standard error, if the caller has it.
    pub fn new(
        readout: Readout,
        limit: Frame,
        limit_mean: Option<(Mat<f64>, f64)>,
        index: usize,
        options: RateOptions,
    ) -> Result<Self, RateError> {
        let (limit_mean, limit_error) = limit_mean.unwrap_or_else(|| {
            let kernel = linalg::gram(limit.factor.as_ref());
            let next = gp_kernel::next_kernel(&readout.block, kernel.as_ref(), options.seed);
            (shifted(next.values.as_ref(), -readout.bias()), next.std_error)
        });
        if !limit_mean.is_all_finite() {
            return Err(RateError::OutOfRange);
        }
        let mut layer = Self {
            exact: !options.force_sampling && ExactLaw::exists(&readout, &limit),
            proposal: Proposal::prior(limit.rank()),
            readout,
            limit,
            limit_mean,
            limit_error,
            moved: None,
            model: None,
            samples: 0,
            memory: SAMPLE_MEMORY,
            seed: options.seed,
            next_set: (index as u64) << 24,
            fitted_share: 1.0,
        };
        layer.reset(0, options);
        options.check_memory(layer.bytes_needed(layer.samples))?;
        Ok(layer)
    }

    /// Back to the limit and the prior, with samples enough for a search and at least `wanted`.
    pub fn reset(&mut self, wanted: usize, options: RateOptions) {
        (self.moved, self.model, self.fitted_share) = (None, None, 1.0);
        self.proposal = Proposal::prior(self.limit.rank());
        self.samples = self.affordable(3e8, wanted.max(6_000), wanted.max(16_000), options);
    }

    /// Goes on with this many samples.
    pub fn resample(&mut self, samples: usize) {
        if samples != self.samples {
            self.samples = samples;
            self.forget_samples();
        }
    }

    /// The memory that the layer takes with this many samples.
    pub fn bytes_needed(&self, samples: usize) -> f64 {
        let (size, rank) = self.limit.factor.shape();
        let per_sample = if self.exact { 0 } else { rank + 2 * self.readout.cells + NUMBERS_PER_SAMPLE };
        let matrices = MATRICES_PER_LAYER * (size * rank).max(self.readout.rows().pow(2));
        (size_of::<f64>() * (samples * per_sample + matrices)) as f64
    }

    /// The same layer at the limit, but sampled even if it has a closed form.
    pub fn sampled_twin(&self, options: RateOptions) -> Result<Self, RateError> {
        // It only fits a proposal, which more samples would hardly improve.
        let options = RateOptions { effort: options.effort.min(1.0), ..options };
        let mut twin = Self {
            readout: self.readout.clone(),
            limit: self.limit.clone(),
            limit_mean: self.limit_mean.clone(),
            proposal: self.proposal.clone(),
            moved: None,
            model: None,
            exact: false,
            next_set: self.next_set + (1 << 20),
            ..*self
        };
        twin.reset(0, options);
        twin.samples = twin.affordable(2e9, 6_000, 100_000, options);
        options.check_memory(twin.bytes_needed(twin.samples))?;
        Ok(twin)
    }

    pub fn limit_kernel(&self) -> Mat<f64> {
        shifted(self.limit_mean.as_ref(), self.readout.bias())
    }

    /// E G at the limit. An estimated one may not be semidefinite, nor have the right range, which a sample's mean has.
    ///
    /// The sample's mean alone is too rough: the next layer's control variate takes its input to be the true limit.
    pub fn semidefinite_limit(&mut self) -> Mat<f64> {
        let zero = Mat::zeros(self.readout.rows(), self.readout.rows());
        let sampled = (self.limit_error > 0.0).then(|| self.law_mut().tilted(zero)).flatten();
        let mended = sampled.and_then(|sampled| {
            let positive_part = linalg::gram(Frame::of_kernel(self.limit_mean.as_ref(), 0.0).ok()?.factor.as_ref());
            let mixed = positive_part * (1.0 - SAMPLE_SHARE) + &sampled.mean * SAMPLE_SHARE;
            let range = Frame::of_kernel(sampled.mean.as_ref(), SAMPLED_RANK_TOLERANCE).ok()?;
            Some(linalg::gram(range.moved_to(mixed.as_ref())?.factor.as_ref()))
        });
        mended.unwrap_or_else(|| self.limit_mean.clone())
    }

    /// Multiply-adds to draw one sample and apply a tilt to it, counting its random numbers by their time.
    pub fn work_per_sample(&self) -> f64 {
        let (size, rank) = self.limit.factor.shape();
        (size * rank + 2 * self.readout.work() + 150 * (rank + size) + 3000) as f64
    }

    /// The hidden layers of a network, at the limit. Of the last kernel, only the `rows` listed are kept.
    pub fn chain(
        arch: &Architecture,
        inputs: &Inputs,
        rows: Option<&[usize]>,
        options: RateOptions,
        monitor: &dyn Monitor,
    ) -> Result<Vec<Self>, RateError> {
        check_network(arch, inputs, options)?;
        let stages = arch.stages();
        let all_exact = !options.force_sampling && stages[1..].iter().all(|stage| stage.block().is_linear());
        let tolerance = if all_exact { RANK_TOLERANCE } else { SAMPLED_RANK_TOLERANCE };
        let mut frame = Frame::of_features(Batch::<f64>::new(arch, inputs).features(), RANK_TOLERANCE)?;
        let mut layers = Vec::new();
        for (index, stage) in stages.iter().enumerate().skip(1) {
            let cut = arch.truncated(index + 1).expect("the stage exists");
            let mut kernel_options = gp_kernel::KernelOptions::default();
            kernel_options.seed = options.seed;
            let limit = gp_kernel::Kernel::new(&cut, kernel_options)?.matrix(inputs, monitor)?;
            let rows = rows.filter(|_| index + 1 == stages.len());
            let readout = Readout::new(stage.block(), inputs.count(), rows);
            let pick = |i: usize| rows.map_or(i, |rows| rows[i]);
            let mean =
                Mat::from_fn(readout.rows(), readout.rows(), |i, j| limit.values[(pick(i), pick(j))] - readout.bias());
            let mut layer = Self::new(readout, frame.clone(), Some((mean, limit.std_error)), index, options)?;
            if index + 1 < stages.len() {
                let kernel = shifted(layer.semidefinite_limit().as_ref(), layer.readout.bias());
                frame = Frame::of_kernel(kernel.as_ref(), tolerance)?;
            }
            layer.memory = SAMPLE_MEMORY / (stages.len() - 1) as f64;
            layers.push(layer);
        }
        Ok(layers)
    }

    /// As many samples as this many multiply-adds pay for, within these bounds and within memory.
    pub fn affordable(&self, work: f64, fewest: usize, most: usize, options: RateOptions) -> usize {
        let wanted = (work / self.work_per_sample()).clamp(fewest as f64, most as f64) * options.effort;
        let fitting =
            self.memory * options.effort.max(1.0).sqrt() / (self.limit.rank() + 2 * self.readout.cells) as f64;
        (wanted.min(fitting) as usize).max(2048)
    }

    pub fn is_exact(&self) -> bool {
        self.exact
    }

    pub fn frame(&self) -> &Frame {
        self.moved.as_ref().unwrap_or(&self.limit)
    }

    /// The next kernel under a tilt.
    pub fn kernel(&self, tilted: &Tilted) -> Mat<f64> {
        shifted(tilted.mean.as_ref(), self.readout.bias())
    }

    /// Makes `kernel` the input kernel. `None` if it is not finite.
    pub fn move_to(&mut self, kernel: MatRef<f64>) -> Option<()> {
        let frame = self.limit.moved_to(kernel)?;
        match &mut self.model {
            Some(Model::Sampled(law)) => law.move_to(&frame),
            other => *other = None,
        }
        self.moved = Some(frame);
        Some(())
    }

    /// Discards the samples, so that the next call draws fresh ones.
    pub fn forget_samples(&mut self) {
        self.model = None;
    }

    pub fn law_mut(&mut self) -> &mut dyn Law {
        let model = self.model.take().unwrap_or_else(|| {
            if self.exact {
                return Model::Exact(ExactLaw::new(&self.readout, self.frame()));
            }
            self.next_set += 1;
            let limit = (&self.limit, Some(&self.limit_mean));
            let mut law =
                SampledLaw::new(&self.readout, limit, &self.proposal, self.samples, (self.seed, self.next_set));
            self.moved.iter().for_each(|frame| law.move_to(frame));
            Model::Sampled(law)
        });
        match self.model.insert(model) {
            Model::Exact(law) => law,
            Model::Sampled(law) => law,
        }
    }

    /// Fits the proposal to a tilt of the present samples, and discards them.
    pub fn refit(&mut self, tilted: &Tilted) {
        if let Some(Model::Sampled(law)) = self.model.take() {
            self.proposal = Proposal::fit(&law, tilted).unwrap_or_else(|| Proposal::prior(self.limit.rank()));
        }
    }

    /// Runs a solver, moving the samples after it until they suit its answer.
    pub fn solve(&mut self, solver: &mut dyn FnMut(&mut dyn Law) -> Option<Attempt>) -> Option<Attempt> {
        let (mut fitted_here, mut furthest, mut idle) = (false, f64::NEG_INFINITY, 0);
        for round in 0.. {
            let attempt = solver(self.law_mut())?;
            let (share, short) = (attempt.tilted.effective / self.samples as f64, attempt.stop == Stop::OutOfSamples);
            if fitted_here && !short {
                self.fitted_share = share;
            }
            idle = if attempt.tilted.cost > 1.005 * furthest { 0 } else { idle + 1 };
            furthest = furthest.max(attempt.tilted.cost);
            if self.exact || (!short && share >= 0.75 * self.fitted_share) || idle > 3 || round == MOST_REFITS {
                return Some(attempt);
            }
            self.refit(&attempt.tilted);
            fitted_here = !short;
            self.fitted_share = 1.0;
        }
        None
    }

    /// Tilts along `direction` until the law has this relative entropy to the prior.
    pub fn spend(&mut self, direction: MatRef<f64>, cost: f64) -> Option<Attempt> {
        self.solve(&mut |law| {
            let line = law.along(direction)?;
            let (strength, stop) = line.tilt_for_cost(cost);
            let tilted = law.tilted_along(&line, direction, strength)?;
            Some(Attempt { value: tilted.cost, tilted, stop })
        })
    }

    /// Tilts along `direction` until tr(direction·G), without the bias, has this mean.
    pub fn reach_mean(&mut self, direction: MatRef<f64>, mean: f64) -> Option<Attempt> {
        self.solve(&mut |law| reach_mean(law, direction, mean))
    }
}

pub(crate) fn reach_mean(law: &mut dyn Law, direction: MatRef<f64>, mean: f64) -> Option<Attempt> {
    let line = law.along(direction)?;
    let (strength, stop) = line.tilt_for_mean(mean);
    let value = strength * mean - line.moments(strength)?.log_mgf;
    Some(Attempt { tilted: law.tilted_along(&line, direction, strength)?, value, stop })
}

pub(crate) fn check_network(arch: &Architecture, inputs: &Inputs, options: RateOptions) -> Result<(), RateError> {
    inputs.check_fit(arch)?;
    options.check()?;
    if arch.hidden_stages().is_empty() {
        let problem = "the network has one `conv` or `dense` stage, so its kernel is not random; add a hidden stage";
        return Err(RateError::Invalid(problem.into()));
    }
    for (index, stage) in arch.stages().iter().enumerate() {
        let rows = stage.output().sites() * inputs.count();
        let limit = if index == 0 && stage.fan_in() <= MOST_ROWS { MOST_FIRST_ROWS } else { MOST_ROWS };
        check_size(format!("D (sites x inputs) of kernel {}", index + 1), rows, limit)?;
    }
    Ok(())
}

impl From<gp_kernel::KernelError> for RateError {
    fn from(error: gp_kernel::KernelError) -> Self {
        match error {
            gp_kernel::KernelError::Cancelled(cancelled) => cancelled.into(),
            gp_kernel::KernelError::Inputs(error) => error.into(),
            _ => Self::OutOfRange,
        }
    }
}
