//! The rates that can be asked for: of kernels, of outputs, and under the mean-field posterior.

use cnn_arch::linalg::{self, Cholesky};
use cnn_arch::{Architecture, Batch, Block, Inputs, Monitor};
use faer::{Mat, MatRef};

use crate::error::check_size;
use crate::frame::{Frame, RANK_TOLERANCE};
use crate::goal::{Factored, Goal, MatchKernel, Threshold};
use crate::layer::{Layer, MOST_ROWS, check_network};
use crate::path::{Path, Search};
use crate::reach::{may_be_flat, reachable_part};
use crate::readout::Readout;
use crate::{BuiltinStatistic, Rate, RateError, RateOptions};

/// The most rows in a target matrix, whose tilt has rows²/2 free entries.
const MOST_TARGET_ROWS: usize = 96;
/// Stands for a scalar kernel of exactly 0, as a share of its limit. A ReLU layer's rate there is within 1e-19 of ln 2.
pub(crate) const NEARLY_ZERO: f64 = 1e-60;

/// Hidden layers, with what every search on them shares.
pub(crate) struct Chain<'a> {
    pub layers: Vec<Layer>,
    pub alphas: Vec<f64>,
    pub options: RateOptions,
    pub monitor: &'a dyn Monitor,
}

impl<'a> Chain<'a> {
    /// Of the last kernel, only the `rows` listed are kept.
    pub fn new(
        arch: &Architecture,
        inputs: &Inputs,
        rows: Option<&[usize]>,
        options: RateOptions,
        monitor: &'a dyn Monitor,
    ) -> Result<Self, RateError> {
        Ok(Self {
            layers: Layer::chain(arch, inputs, rows, options, monitor)?,
            alphas: arch.alphas(),
            options,
            monitor,
        })
    }

    pub fn last(&self) -> &Layer {
        &self.layers[self.layers.len() - 1]
    }

    pub fn at_limit(&self) -> Rate {
        Rate::zero(self.layers.iter().map(Layer::limit_kernel).collect())
    }

    /// The rate of a goal, and the local optima found.
    pub fn solve(&mut self, goal: &mut dyn Goal) -> Result<(Rate, Vec<Path>), RateError> {
        let Self { layers, alphas, options, monitor } = self;
        let count = layers.len();
        for (index, layer) in layers.iter_mut().enumerate() {
            layer.reset(if index + 1 == count { 30 * goal.parameters() } else { 0 }, *options);
        }
        let mut search = Search { layers, alphas, goal, options: *options, monitor: *monitor };
        let paths = search.paths()?;
        let rate = search.estimate(&paths[0])?;
        // The samples can be large, and what follows draws its own.
        layers.iter_mut().for_each(|layer| layer.reset(0, *options));
        Ok((rate, paths))
    }

    /// The rate of a 1 × 1 last kernel that exceeds its bias by `excess`.
    pub fn solve_scalar(&mut self, excess: f64) -> Result<(Rate, Vec<Path>), RateError> {
        let (last, exact) = (self.last(), self.layers.iter().all(Layer::is_exact));
        // An earlier layer can only be chosen to collapse if the last one is not asked to.
        let least = if exact { NEARLY_ZERO * last.limit_mean[(0, 0)] } else { 0.0 };
        let mut goal = Threshold::new(last, &BuiltinStatistic::Trace, excess.max(least)).without_bias();
        let (rate, paths) = self.solve(&mut goal)?;
        if exact && excess <= 0.0 && paths[0].tilts.iter().all(|tilted| tilted.cost < 0.5 || tilted.cost > 0.7) {
            return Ok((Rate::infinite("no layer can make the kernel vanish"), paths));
        }
        Ok((rate, paths))
    }

    fn kernel_rate(&mut self, target: MatRef<f64>) -> Result<Rate, RateError> {
        let limit = self.last().limit_kernel();
        let near = |i: usize, j: usize| {
            (target[(i, j)] - limit[(i, j)]).abs() <= 1e-11 * (limit[(i, i)] * limit[(j, j)]).sqrt()
        };
        if (0..limit.nrows()).all(|i| (0..=i).all(|j| near(i, j))) {
            return Ok(self.at_limit());
        }
        let last = self.layers.len() - 1;
        let may_degenerate = self.layers[..last].iter().any(|layer| may_be_flat(&layer.readout.block));
        let excess = match reachable_part(&self.layers[..last], self.last(), target)? {
            Ok(excess) => excess,
            Err(reason) => return Ok(Rate::infinite(reason)),
        };
        let mut rate = if excess.nrows() == 1 {
            self.solve_scalar(excess[(0, 0)])?.0
        } else {
            let mut goal = MatchKernel::new(&mut self.layers[last], &excess)?;
            let mut rate = self.solve(&mut goal)?.0;
            if goal.ignored > 1e-3 {
                let doubt = "part of the target lies where the limit has almost no variance, and was left out, so the \
                             rate is higher; use inputs that are less alike";
                rate.doubts.push(doubt.into());
            }
            rate
        };
        if may_degenerate
            && rate.value.is_finite()
            && !self.layers.iter().all(Layer::is_exact)
            && excess.norm_max() <= 0.0
        {
            rate.doubts.push("an earlier layer may vanish more cheaply, so this is an upper bound".into());
        }
        if let Some(reached) = rate.kernels.last_mut() {
            reached.copy_from(target);
        }
        Ok(rate)
    }

    fn data_rate(&mut self, embedding: Mat<f64>, y: MatRef<f64>, noise_var: f64) -> Result<Rate, RateError> {
        if y.norm_max() == 0.0 {
            return Ok(self.at_limit());
        }
        let mut goal = Factored::data(self.last(), self.alphas[self.alphas.len() - 1], embedding, y, noise_var);
        Ok(self.solve(&mut goal)?.0)
    }
}

fn check_symmetric(matrix: MatRef<f64>, rows: usize, name: &str) -> Result<Mat<f64>, RateError> {
    let invalid = |problem: String| Err(RateError::Invalid(format!("{name} {problem}")));
    if matrix.shape() != (rows, rows) {
        return invalid(format!(
            "is {} x {}, but sites x inputs makes it {rows} x {rows}",
            matrix.nrows(),
            matrix.ncols()
        ));
    }
    if !matrix.is_all_finite() {
        return invalid("has an entry that is not finite".into());
    }
    let slack = 1e-9 * matrix.norm_max();
    let mut pairs = (0..rows).flat_map(|i| (0..i).map(move |j| (i, j)));
    match pairs.find(|&(i, j)| (matrix[(i, j)] - matrix[(j, i)]).abs() > slack) {
        Some((i, j)) => invalid(format!(
            "is not symmetric: entry ({i}, {j}) is {} and entry ({j}, {i}) is {}; average it with its transpose",
            matrix[(i, j)],
            matrix[(j, i)]
        )),
        None => Ok((matrix + matrix.transpose()) * 0.5),
    }
}

fn check_target(block: &Block, inputs: usize, target: MatRef<f64>, name: &str) -> Result<Mat<f64>, RateError> {
    let rows = block.output_sites() * inputs;
    let limit = if block.is_linear() && block.patches().taps() == 1 { MOST_ROWS } else { MOST_TARGET_ROWS };
    check_size(format!("D (sites x inputs) of {name}"), rows, limit)?;
    check_symmetric(target, rows, name)
}

fn check_columns(arch: &Architecture, rows: usize, values: MatRef<f64>, name: &str) -> Result<(), RateError> {
    let channels = arch.output().channels;
    if values.shape() == (rows, channels) && values.is_all_finite() {
        return Ok(());
    }
    let (found_rows, found_columns) = values.shape();
    Err(RateError::Invalid(format!(
        "{name} are {found_rows} x {found_columns}; they must be finite and {rows} (sites x inputs) x {channels} (channels)"
    )))
}

fn one_layer_rate(
    (block, index): (&Block, usize),
    frame: Frame,
    target: MatRef<f64>,
    options: RateOptions,
    monitor: &dyn Monitor,
) -> Result<Rate, RateError> {
    let readout = Readout::new(block, frame.factor.nrows() / block.input_sites(), None);
    let layers = vec![Layer::new(readout, frame, None, index, options)?];
    Chain { layers, alphas: vec![1.0], options, monitor }.kernel_rate(target)
}

/// I(`after` | `before`) for one block, per channel of its input.
///
/// # Errors
/// If a kernel has the wrong size, is not symmetric or is too large; if `before` is not positive semidefinite; or if
/// the monitor cancels.
pub fn layer_rate(
    block: &Block,
    before: MatRef<f64>,
    after: MatRef<f64>,
    options: RateOptions,
    monitor: &dyn Monitor,
) -> Result<Rate, RateError> {
    options.check()?;
    let inputs = (before.nrows() / block.input_sites()).max(1);
    check_size("D (sites x inputs) of the kernel before", before.nrows(), MOST_ROWS)?;
    let before = check_symmetric(before, inputs * block.input_sites(), "the kernel before")?;
    let after = check_target(block, inputs, after, "the target")?;
    let frame = Frame::of_kernel(before.as_ref(), RANK_TOLERANCE)?;
    if (linalg::gram(frame.factor.as_ref()) - &before).norm_l2() > 1e-8 * before.norm_l2() {
        return Err(RateError::Invalid("the kernel before is not positive semidefinite".into()));
    }
    one_layer_rate((block, 0), frame, after.as_ref(), options, monitor)
}

/// Σ αₖ·Iₖ: the rate of kernels 2 to L + 1 all being these `targets`.
///
/// # Errors
/// If there are not L targets; if one has the wrong size, is not symmetric or is too large; or if the monitor cancels.
pub fn joint_rate(
    arch: &Architecture,
    inputs: &Inputs,
    targets: &[Mat<f64>],
    options: RateOptions,
    monitor: &dyn Monitor,
) -> Result<Rate, RateError> {
    check_network(arch, inputs, options)?;
    let stages = &arch.stages()[1..];
    if targets.len() != stages.len() {
        return Err(RateError::Invalid(format!(
            "there are {} targets; give 1 for the last kernel alone, or {} for kernels 2 to {}",
            targets.len(),
            stages.len(),
            stages.len() + 1
        )));
    }
    let name = |index: usize| format!("the target for kernel {}", index + 2);
    let check =
        |index: usize| check_target(stages[index].block(), inputs.count(), targets[index].as_ref(), &name(index));
    let mut total = Rate::zero((0..stages.len()).map(check).collect::<Result<_, _>>()?);
    let mut frame = Frame::of_features(Batch::<f64>::new(arch, inputs).features(), RANK_TOLERANCE)?;
    for (index, (stage, alpha)) in stages.iter().zip(arch.alphas()).enumerate() {
        let rate = one_layer_rate((stage.block(), index), frame, total.kernels[index].as_ref(), options, monitor)?;
        if let Some(reason) = &rate.unreachable {
            return Ok(Rate::infinite(format!("kernel {}: {reason}", index + 2)));
        }
        total.absorb(alpha, &rate);
        total.layer_rates[index] = alpha * rate.value;
        frame = Frame::of_kernel(total.kernels[index].as_ref(), RANK_TOLERANCE)?;
    }
    Ok(total)
}

/// The rate of the last kernel alone: the least joint rate over the kernels between, as found from several starts.
///
/// # Errors
/// If the target has the wrong size, is not symmetric or is too large, or the monitor cancels.
pub fn last_kernel_rate(
    arch: &Architecture,
    inputs: &Inputs,
    target: MatRef<f64>,
    options: RateOptions,
    monitor: &dyn Monitor,
) -> Result<Rate, RateError> {
    let target = check_target(arch.last_stage().block(), inputs.count(), target, "the target")?;
    Chain::new(arch, inputs, None, options, monitor)?.kernel_rate(target.as_ref())
}

/// The kernels that a very wide network learns under mean-field scaling, which minimise
/// J(K) = I(K) + ½ Σ_c y_cᵀ(K + V)⁻¹y_c. The result's value is that minimum.
///
/// `y` has a column for each output channel, and the rows of a kernel on the first few of the `inputs`. Any further
/// inputs have no targets, and are carried along so that the kernels cover them too.
///
/// # Errors
/// If `y` does not fit, the noise variance is not positive, the problem is too large, or the monitor cancels.
pub fn learnt_kernels(
    arch: &Architecture,
    inputs: &Inputs,
    y: MatRef<f64>,
    noise_var: f64,
    options: RateOptions,
    monitor: &dyn Monitor,
) -> Result<Rate, RateError> {
    if !(noise_var > 0.0 && noise_var.is_finite()) {
        return Err(RateError::Invalid(format!("the noise variance is {noise_var}; it must be positive and finite")));
    }
    let (sites, count) = (arch.output().sites(), inputs.count());
    let observed = (y.nrows() / sites).clamp(1, count);
    check_columns(arch, sites * observed, y, "the targets")?;
    let mut chain = Chain::new(arch, inputs, None, options, monitor)?;
    let embedding = Mat::from_fn(sites * count, y.nrows(), |i, j| f64::from(i == j / observed * count + j % observed));
    chain.data_rate(embedding, y, noise_var)
}

/// J(K) − min J: the rate of one target (the last kernel) or of L, under the mean-field posterior given `y`.
///
/// # Errors
/// As for [`joint_rate`] and [`learnt_kernels`].
pub fn posterior_rate(
    arch: &Architecture,
    inputs: &Inputs,
    targets: &[Mat<f64>],
    y: MatRef<f64>,
    noise_var: f64,
    options: RateOptions,
    monitor: &dyn Monitor,
) -> Result<Rate, RateError> {
    check_columns(arch, arch.output().sites() * inputs.count(), y, "the targets")?;
    let mut rate = match targets {
        [last] => last_kernel_rate(arch, inputs, last.as_ref(), options, monitor)?,
        _ => joint_rate(arch, inputs, targets, options, monitor)?,
    };
    // Its own seed, so that the two errors are independent.
    let other_seed = RateOptions { seed: options.seed ^ 1 << 63, ..options };
    let least = learnt_kernels(arch, inputs, y, noise_var, other_seed, monitor)?;
    let Some(mut system) = rate.kernels.last().cloned() else { return Ok(rate) };
    (0..system.nrows()).for_each(|i| system[(i, i)] += noise_var);
    let weights = Cholesky::new(system).ok_or(RateError::OutOfRange)?.solve(y);
    rate.value += 0.5 * linalg::inner(y, weights.as_ref());
    rate.absorb(-1.0, &least);
    if rate.value < -4.0 * rate.std_error - 1e-7 * (1.0 + least.value) {
        rate.doubts.push("the target is cheaper than the least cost that was found; raise the effort".into());
    }
    rate.value = rate.value.max(0.0);
    Ok(rate)
}

/// The rate of the network's output divided by √n: the least of I(K) + ½ Σ_c h_cᵀK⁺h_c.
/// `output` has a column for each channel, and the rows of a kernel.
///
/// # Errors
/// If the output does not fit, the problem is too large, or the monitor cancels.
pub fn output_rate(
    arch: &Architecture,
    inputs: &Inputs,
    output: MatRef<f64>,
    options: RateOptions,
    monitor: &dyn Monitor,
) -> Result<Rate, RateError> {
    check_columns(arch, arch.output().sites() * inputs.count(), output, "the outputs")?;
    let mut chain = Chain::new(arch, inputs, None, options, monitor)?;
    let last = chain.layers.len() - 1;
    let limit = crate::readout::shifted(chain.layers[last].semidefinite_limit().as_ref(), chain.last().readout.bias());
    let frame = Frame::of_kernel(limit.as_ref(), RANK_TOLERANCE)?;
    let white = linalg::product(frame.inverse.as_ref(), output);
    let outside = (linalg::product(frame.factor.as_ref(), white.as_ref()) - output).norm_l2();
    if outside > 1e-9 * output.norm_l2() {
        let share = outside / output.norm_l2();
        return Ok(Rate::infinite(format!(
            "the output lies outside the range of every kernel, by {share:.1e} of its norm"
        )));
    }
    chain.data_rate(frame.inverse.transpose().to_owned(), white.as_ref(), 0.0)
}
