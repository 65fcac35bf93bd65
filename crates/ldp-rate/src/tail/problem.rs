//! One event: its cheapest paths, and from them its probability at any width.

use cnn_arch::support::{normal_cdf, normal_density};
use cnn_arch::{Architecture, Inputs, Monitor};

use super::TailMethod;
use super::guide::{LayerGuide, guides};
use super::sampler::Sampler;
use crate::goal::{Factored, Threshold};
use crate::path::Path;
use crate::rate::Chain;
use crate::reach::impossibility;
use crate::{BuiltinStatistic, Event, Rate, RateError, RateOptions, Side, Statistic};

/// With fewer draws than this, the spread of their weights cannot be judged.
const FEWEST_DRAWS: f64 = 300.0;
const MOST_DRAWS: f64 = 2e6;
const FEWEST_EFFECTIVE: f64 = 40.0;
const MOST_PATHS: usize = 6;
/// The most channels in one layer of a simulated network.
const MOST_CHANNELS: usize = 1 << 15;

/// A [`Curve`] is measured at no greater width: its constant has settled by then, and wider draws only cost more.
const WIDEST_MEASURED: usize = 1024;

type Restriction = (Vec<usize>, BuiltinStatistic);

/// The few rows of the last kernel that a statistic reads, if that is all it needs.
pub(super) fn restriction(
    arch: &Architecture,
    inputs: &Inputs,
    statistic: &dyn Statistic,
) -> Result<Option<Restriction>, RateError> {
    let rows = arch.output().sites() * inputs.count();
    statistic.check(rows).map_err(RateError::Invalid)?;
    Ok(match statistic.builtin() {
        Some(BuiltinStatistic::TopEigenvalue) if rows == 1 => Some((vec![0], BuiltinStatistic::Trace)),
        builtin => builtin.and_then(BuiltinStatistic::restricted),
    })
}

/// A network and a statistic, which the events about it share.
pub(super) struct Setting<'a> {
    arch: &'a Architecture,
    chain: Chain<'a>,
    statistic: &'a dyn Statistic,
    pub limit: f64,
}

impl<'a> Setting<'a> {
    pub fn new(
        arch: &'a Architecture,
        inputs: &Inputs,
        statistic: &'a dyn Statistic,
        restricted: Option<&'a Restriction>,
        options: RateOptions,
        monitor: &'a dyn Monitor,
    ) -> Result<Self, RateError> {
        let chain = Chain::new(arch, inputs, restricted.map(|(rows, _)| rows.as_slice()), options, monitor)?;
        let statistic = restricted.map_or(statistic, |(_, statistic)| statistic);
        let limit = statistic.value(chain.last().limit_kernel().as_ref());
        if limit.is_finite() { Ok(Self { arch, chain, statistic, limit }) } else { Err(RateError::OutOfRange) }
    }

    /// The size of the last kernel's entries, against which a limit counts as 0.
    pub fn scale(&self) -> f64 {
        let kernel = self.chain.last().limit_kernel();
        self.statistic.gradient(kernel.as_ref()).norm_l2() * kernel.norm_l2()
    }

    fn search(&mut self, event: &Event) -> Result<(Rate, Vec<Path>), RateError> {
        let (last, threshold) = (self.chain.last(), event.threshold);
        if last.readout.rows() == 1 && self.statistic.is_linear() {
            let weight = self.statistic.gradient(last.limit_mean.as_ref())[(0, 0)];
            return self.chain.solve_scalar(threshold / weight - last.readout.bias());
        }
        if event.side == Side::Below && matches!(self.statistic.builtin(), Some(BuiltinStatistic::TopEigenvalue)) {
            if threshold <= 0.0 {
                return self.chain.solve(&mut Threshold::new(last, &BuiltinStatistic::Trace, 0.0));
            }
            return self.chain.solve(&mut Factored::capped(last, threshold).ok_or(RateError::OutOfRange)?);
        }
        self.chain.solve(&mut Threshold::new(last, self.statistic, threshold))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Probability {
    pub log_probability: f64,
    /// Of the logarithm.
    pub std_error: f64,
    pub method: TailMethod,
    pub draws: usize,
    pub effective: f64,
    pub doubt: Option<String>,
}

/// ln Φ(−x).
fn log_upper_tail(x: f64) -> f64 {
    if x < 30.0 {
        normal_cdf(-x).ln()
    } else {
        -0.5 * x * x - (x / normal_density(0.0)).ln() + (3.0 / x.powi(4) - 1.0 / (x * x)).ln_1p()
    }
}

/// The saddlepoint form P(n) = Φ(−w − c/w) with w = √(2nI), which holds to O(1/n) from the centre to the far tail
/// (Barndorff-Nielsen's r*). The constant c is measured at one width.
#[derive(Clone, Debug)]
pub(super) struct Curve {
    rate: f64,
    rate_error: f64,
    constant: f64,
    constant_error: f64,
    /// Where c was measured.
    pub width: f64,
    pub measured: Option<Probability>,
}

impl Curve {
    pub fn uncalibrated(rate: &Rate) -> Self {
        Self {
            rate: rate.value,
            rate_error: rate.std_error,
            constant: 0.0,
            constant_error: 0.0,
            width: 0.0,
            measured: None,
        }
    }

    fn deviation(&self, width: f64) -> f64 {
        (2.0 * width * self.rate).sqrt().max(1e-150)
    }

    pub fn log_probability(&self, width: f64) -> f64 {
        // Below the measured width c/w would blow up, so the shift is held.
        log_upper_tail(self.deviation(width) + self.constant / self.deviation(width.max(self.width)))
    }

    /// The standard error of [`Curve::log_probability`].
    pub fn std_error(&self, width: f64) -> f64 {
        let moved = Self { constant: self.constant + self.constant_error, ..self.clone() };
        let from_rate = if width == self.width { 0.0 } else { (width - self.width) * self.rate_error };
        (moved.log_probability(width) - self.log_probability(width)).hypot(from_rate)
    }

    fn through(rate: &Rate, width: usize, measured: Probability) -> Self {
        let mut curve = Self { width: width as f64, ..Self::uncalibrated(rate) };
        let w = curve.deviation(curve.width);
        let constant_for = |log_probability: f64| {
            let (mut low, mut high) = (-10.0, 10.0 + (-2.0 * log_probability).max(0.0).sqrt());
            for _ in 0..100 {
                let middle = 0.5 * (low + high);
                *if log_upper_tail(middle) > log_probability { &mut low } else { &mut high } = middle;
            }
            w * (low - w)
        };
        // With no hits, the most that the draws allow stands in.
        let log_probability = if measured.effective > 0.0 {
            measured.log_probability
        } else {
            -(measured.draws.max(1) as f64).ln() - 0.5 * w * w
        };
        curve.constant = constant_for(log_probability);
        curve.constant_error = constant_for(log_probability - measured.std_error.min(3.0)) - curve.constant;
        Self { measured: Some(measured), ..curve }
    }
}

pub(super) struct Problem {
    side: Side,
    threshold: f64,
    pub rate: Rate,
    /// Each local optimum, with its guides once they have been needed.
    paths: Vec<(Path, Option<Vec<LayerGuide>>)>,
    /// Numbers the runs of the sampler, so that each has its own streams.
    runs: u64,
}

impl Problem {
    pub fn new(setting: &mut Setting, side: Side, threshold: f64) -> Result<Self, RateError> {
        let event = Event::new(setting.statistic, side, threshold);
        let (rate, mut paths) = if event.includes(setting.limit) {
            (setting.chain.at_limit(), Vec::new())
        } else if let Some(reason) = impossibility(&setting.chain.layers, &event) {
            (Rate::infinite(reason), Vec::new())
        } else {
            setting.search(&event)?
        };
        paths.truncate(if rate.value.is_finite() { MOST_PATHS } else { 0 });
        let paths = paths.into_iter().map(|path| (path, None)).collect();
        Ok(Self { side, threshold, rate, paths, runs: if side == Side::Above { 0 } else { 1 << 20 } })
    }

    /// `None` if the network is too wide for the `work` allowed.
    fn sample(
        &mut self,
        setting: &Setting,
        width: usize,
        precision: f64,
        work: f64,
    ) -> Result<Option<Probability>, RateError> {
        let Ok(arch) = setting.arch.with_width(width) else { return Ok(None) };
        let channels: Vec<usize> = arch.hidden_stages().iter().map(|stage| stage.channels()).collect();
        if channels.iter().any(|&count| count > MOST_CHANNELS) && width > 1 {
            return Ok(None);
        }
        let (Chain { layers, options, monitor, .. }, n) = (&setting.chain, width as f64);
        let cheapest = self.paths.first().map_or(0.0, |(path, _)| path.value);
        let matters = |path: &Path| n * (path.value - cheapest) < 10.0;
        for (path, made) in self.paths.iter_mut().filter(|(path, made)| matters(path) && made.is_none()) {
            *made = guides(layers, path, *options);
        }
        let usable = self.paths.iter().filter(|(path, _)| matters(path));
        // Half the exponent, because a dearer path may have the larger factor before it.
        let (paths, mut shares): (Vec<_>, Vec<_>) = usable
            .filter_map(|(path, made)| Some((made.as_deref()?, (-0.5 * n * (path.value - cheapest)).exp())))
            .unzip();
        let untilted = if paths.is_empty() {
            1.0
        } else if n * cheapest < 8.0 {
            0.1
        } else {
            0.01
        };
        let total: f64 = shares.iter().sum();
        shares.iter_mut().for_each(|share| *share *= (1.0 - untilted) / total);
        shares.push(untilted);
        let method = if paths.is_empty() { TailMethod::Simulation } else { TailMethod::ImportanceSampling };
        let mut sampler =
            Sampler::new(layers, &channels, paths, shares, Event::new(setting.statistic, self.side, self.threshold));
        // A large network may take up to four times the work before it counts as too wide.
        let affordable = |sampler: &Sampler| width <= 2 || 4.0 * work / sampler.work_per_draw() >= FEWEST_DRAWS;
        if !affordable(&sampler) {
            return Ok(None);
        }
        sampler.tune(options.seed, width);
        if !affordable(&sampler) {
            return Ok(None);
        }
        let draws = work / sampler.work_per_draw();
        let draws = draws.max((3.0 * draws).min(1500.0)).clamp(FEWEST_DRAWS, MOST_DRAWS);
        self.runs += 1;
        let found = sampler.run(options.seed, self.runs, precision, draws as usize, *monitor)?;
        let doubt = (found.effective < FEWEST_EFFECTIVE).then(|| {
            format!(
                "at width {width} only {:.0} of {} drawn networks were effective, so the probability and its error \
                 are unreliable; raise the effort, or choose a threshold nearer the limit",
                found.effective, found.draws
            )
        });
        let (log_probability, std_error) = (found.log_probability, found.std_error);
        Ok(Some(Probability {
            log_probability,
            std_error,
            method,
            draws: found.draws,
            effective: found.effective,
            doubt,
        }))
    }

    /// The probability as a function of the width, measured at `width` or as near below it as the work allows.
    pub fn curve(&mut self, setting: &Setting, width: usize, precision: f64, work: f64) -> Result<Curve, RateError> {
        if width <= WIDEST_MEASURED
            && let Some(measured) = self.sample(setting, width, precision, work)?
        {
            return Ok(Curve::through(&self.rate, width, measured));
        }
        let (mut narrower, mut curves) = (width.min(WIDEST_MEASURED / 2), Vec::new());
        while curves.len() < 2 {
            narrower = (narrower / 2).max(1);
            let measured = self.sample(setting, narrower, precision, 0.25 * work)?;
            curves.extend(measured.map(|measured| Curve::through(&self.rate, narrower, measured)));
        }
        // c drifts as 1/n, so it has as far still to go as it came from half the width.
        let drift = curves[0].constant - curves[1].constant;
        let mut curve = curves.swap_remove(0);
        curve.constant_error = curve.constant_error.hypot(drift);
        curve.measured.iter_mut().for_each(|measured| measured.method = TailMethod::Extrapolated);
        Ok(curve)
    }

    pub fn probability(
        &mut self,
        setting: &mut Setting,
        width: usize,
        precision: f64,
        work: f64,
    ) -> Result<Probability, RateError> {
        // One feature makes every correlation ±1, which no wider network can.
        let degenerate = setting.arch.with_width(width).is_ok_and(|arch| arch.last_stage().fan_in() == 1)
            && matches!(setting.statistic.builtin(), Some(BuiltinStatistic::Correlation(..)))
            && self.threshold.abs() == 1.0;
        let known = |log_probability, std_error, method| Probability {
            log_probability,
            std_error,
            method,
            draws: 0,
            effective: 0.0,
            doubt: None,
        };
        if self.rate.value.is_infinite() && !degenerate {
            return Ok(known(f64::NEG_INFINITY, 0.0, TailMethod::Impossible));
        }
        if let Some(found) = self.sample(setting, width, precision, work)? {
            return Ok(found);
        }
        if !self.paths.is_empty() {
            let curve = self.curve(setting, width, precision, work)?;
            let (log_probability, std_error) = (curve.log_probability(width as f64), curve.std_error(width as f64));
            return Ok(curve.measured.map_or(
                known(log_probability, std_error, TailMethod::Extrapolated),
                |measured| Probability { log_probability, std_error, ..measured },
            ));
        }
        // The event holds at the limit, and the network is too wide to simulate: price its opposite.
        let opposite = if self.side == Side::Above { Side::Below } else { Side::Above };
        let mut other = Self::new(setting, opposite, self.threshold)?;
        if other.rate.value == 0.0 {
            return Ok(known(0.5_f64.ln(), (width as f64).sqrt().recip(), TailMethod::Extrapolated));
        }
        let found = other.probability(setting, width, precision, work)?;
        let miss = found.log_probability.exp();
        let doubt = found.doubt.clone().or(other.rate.doubts.pop());
        Ok(Probability {
            log_probability: (-miss).ln_1p(),
            std_error: miss * found.std_error / (1.0 - miss),
            method: TailMethod::Extrapolated,
            doubt,
            ..found
        })
    }
}
