//! The rate of one last kernel, and of data that the last kernel must explain.
//!
//! No simulated network hits a given kernel. But the last layer's tilt is normal to a half-space that touches the
//! optimum, and that is an event which can be counted. These rates are checked through it.

use cnn_arch::linalg;
use faer::{Mat, MatRef};

use crate::chain::{Chain, Solution};
use crate::frame::{Frame, RANK_TOLERANCE};
use crate::goal::{Factored, MatchKernel};
use crate::path::Hints;
use crate::reach::{OpenTarget, Span, TOLERANCE, Verdict, may_be_flat, output_verdict, target_verdict};
use crate::readout::shifted;
use crate::tail::Problem;
use crate::{BuiltinStatistic, Event, Rate, RateError, Side};

/// A target this near the limit, as a share of the entries' size, is the limit.
const AT_LIMIT: f64 = 1e-11;
/// Where the layers pay less than this share of a rate, the kernel stays at its limit, and there is no path to check.
const NEGLIGIBLE_SHARE: f64 = 1e-7;

fn unresolved(what: &str) -> String {
    format!(
        "part of the {what} lies where the limit's variance is lost in rounding, and was left out, so the rate is \
         higher; use fewer inputs, or inputs that are less alike"
    )
}

/// The half-space {tr(A·K) ≥ level} that touches the end of the cheapest path, and the paths priced as ways to it.
fn tangent(chain: &Chain, solution: &Solution) -> Option<(Mat<f64>, f64, Solution)> {
    let tilt = &solution.paths.first()?.tilts.last()?.tilt;
    let end = solution.rate.kernels.last()?;
    // The data's own term is no part of the prior's rate.
    let prior_rate: f64 = solution.rate.layer_rates.iter().sum();
    if prior_rate <= NEGLIGIBLE_SHARE * solution.rate.value {
        return None;
    }
    // The last layer may pay nothing, and then its tilt is noise. One number needs none to show its side.
    let normal = match end.nrows() {
        1 => Mat::full(1, 1, (end[(0, 0)] - chain.last().limit_kernel()[(0, 0)]).signum()),
        _ => tilt / tilt.norm_l2().max(f64::MIN_POSITIVE),
    };
    let level = linalg::inner(normal.as_ref(), end.as_ref());
    let mut priced = solution.clone();
    // The layers' shares are of the path that was priced, whose savings the rate has already taken off.
    priced.rate.value = prior_rate.min(solution.rate.value);
    Some((normal, level, priced))
}

/// Runs a search and checks it. If the check's own search finds more, the first is run again from there.
fn checked(
    chain: &mut Chain,
    mut search: impl FnMut(&mut Chain, &Hints) -> Result<Solution, RateError>,
) -> Result<Rate, RateError> {
    let mut solution = search(chain, &Hints::default())?;
    for may_search_again in [true, false] {
        let Some((normal, level, priced)) = tangent(chain, &solution) else { break };
        let statistic = BuiltinStatistic::Linear(normal);
        let half_space = Problem::checked(chain, Event::new(&statistic, Side::Above, level), priced)?;
        if may_search_again && !half_space.hints.starts.is_empty() {
            let again = search(chain, &half_space.hints)?;
            if again.replaces(&solution) {
                solution = again;
                continue;
            }
        }
        if solution.rate.std_error.is_finite() {
            for mut check in half_space.solution.rate.checks {
                check.summary = format!("for the half-space that touches the optimum, {}", check.summary);
                solution.rate.doubts.extend(check.doubt());
                solution.rate.checks.push(check);
            }
            if solution.rate.checks.is_empty() && solution.rate.value > 0.0 {
                solution.rate.doubts.push("no second way could check this rate; raise the effort".into());
            }
        }
        break;
    }
    Ok(solution.rate)
}

/// The rate of the last kernel of a chain whose first kernel has the range `first`.
pub(crate) fn kernel_rate(chain: &mut Chain, first: &Span, target: MatRef<f64>) -> Result<Rate, RateError> {
    let limit = chain.last().limit_kernel();
    let is_near = |i: usize, j: usize| {
        (target[(i, j)] - limit[(i, j)]).abs() <= AT_LIMIT * (limit[(i, i)] * limit[(j, j)]).sqrt()
    };
    if (0..limit.nrows()).all(|i| (0..=i).all(|j| is_near(i, j))) {
        return Ok(chain.at_limit());
    }
    let OpenTarget { excess, is_resolved } = match target_verdict(chain, first, target)? {
        Verdict::Open(open) => open,
        Verdict::Settled(rate) => return Ok(rate),
    };
    let last = chain.layers.len() - 1;
    let mut rate = if excess.nrows() == 1 {
        checked(chain, |chain, hints| chain.solve_scalar(excess[(0, 0)], hints))?
    } else {
        let mut goal = MatchKernel::new(&mut chain.layers[last], &excess)?;
        let mut rate = checked(chain, |chain, hints| chain.solve(&mut goal, hints))?;
        if rate.value.is_infinite() && !is_resolved {
            rate = Rate::on_edge();
        }
        if rate.value.is_finite() && goal.ignored > TOLERANCE {
            rate.doubts.push(unresolved("target"));
        }
        rate
    };
    let may_degenerate = chain.layers[..last].iter().any(|layer| may_be_flat(&layer.readout.block));
    if may_degenerate && rate.value.is_finite() && !chain.is_exact() && excess.norm_max() <= 0.0 {
        rate.doubts.push("an earlier layer may vanish more cheaply, so this is an upper bound".into());
    }
    if let Some(reached) = rate.kernels.last_mut() {
        reached.copy_from(target);
    }
    Ok(rate)
}

/// The penalty ½ Σ yᵀ(EᵀK E + V)⁻¹y on the last kernel, over the columns y of `values`.
pub(crate) struct Data {
    /// E.
    pub embedding: Mat<f64>,
    pub values: Mat<f64>,
    /// V.
    pub noise_var: f64,
}

impl Data {
    fn search(&self, chain: &mut Chain, hints: &Hints) -> Result<Solution, RateError> {
        if self.values.norm_max() == 0.0 {
            return Ok(Solution::without_search(chain.at_limit()));
        }
        let alpha = chain.alphas[chain.alphas.len() - 1];
        let mut goal =
            Factored::data(chain.last(), alpha, self.embedding.clone(), self.values.as_ref(), self.noise_var);
        chain.solve(&mut goal, hints)
    }

    /// The least of the prior's rate plus the penalty.
    pub fn rate(&self, chain: &mut Chain) -> Result<Rate, RateError> {
        Ok(self.search(chain, &Hints::default())?.rate)
    }

    /// The same, checked a second way.
    pub fn checked_rate(&self, chain: &mut Chain) -> Result<Rate, RateError> {
        checked(chain, |chain, hints| self.search(chain, hints))
    }
}

/// The rate of the outputs over √n, for a chain whose first kernel has the range `first`.
pub(crate) fn output_rate(chain: &mut Chain, first: &Span, output: MatRef<f64>) -> Result<Rate, RateError> {
    if let Verdict::Settled(rate) = output_verdict(chain, first, output)? {
        return Ok(rate);
    }
    let last = chain.layers.len() - 1;
    let limit = shifted(chain.layers[last].semidefinite_limit().as_ref(), chain.last().readout.bias());
    let frame = Frame::of_kernel(limit.as_ref(), RANK_TOLERANCE)?;
    let values = linalg::product(frame.inverse.as_ref(), output);
    let left_out = (linalg::product(frame.factor.as_ref(), values.as_ref()) - output).norm_l2();
    let mut rate =
        Data { embedding: frame.inverse.transpose().to_owned(), values, noise_var: 0.0 }.checked_rate(chain)?;
    if left_out > TOLERANCE * output.norm_l2() {
        rate.doubts.push(unresolved("output"));
    }
    Ok(rate)
}
