//! Events that no network makes happen. If a statistic s never passes an edge e, then {s ≥ t} is impossible for t > e,
//! and also for t = e unless the edge is attained with positive probability. The same holds below.

use faer::Mat;

use super::bounds::statistic_bounds;
use super::structure::{may_be_flat, may_lose_rank, may_vanish};
use super::{Verdict, near_miss, put_to_networks};
use crate::chain::Chain;
use crate::{BuiltinStatistic, Event, Rate, RateError, Side};

/// The rounding of a kernel's entries, as a share of their size.
const ROUNDING: f64 = 1e-13;

/// Whether a network with these `channels`, or more, can make the event happen.
pub(crate) fn event_verdict(chain: &Chain, channels: &[usize], event: &Event) -> Result<Verdict<()>, RateError> {
    let (last, earlier) = chain.layers.split_last().expect("a chain has a layer");
    let bounds = statistic_bounds(earlier, last, event);
    let edge = if event.side == Side::Above { bounds.high } else { bounds.low };
    if edge.is_infinite() {
        return Ok(Verdict::Open(()));
    }
    let limit = last.limit_kernel();
    let rounding = rounding_at(edge, event, &limit);
    let beyond_edge = |value: f64| event.side.sign() * (value - edge);

    let proof = if beyond_edge(event.threshold) > rounding {
        let word = if event.side == Side::Above { "above" } else { "below" };
        let reason = format!("the statistic is never {word} {edge}");
        put_to_networks(chain, channels, reason, |kernel| event.holds_for(kernel))?
    } else if beyond_edge(event.threshold) >= -event.slack() && !may_attain(edge, event, chain) {
        let margin = near_miss(rounding, event.value_of(&limit) - edge);
        let reason = format!("the statistic comes near {edge} but never reaches it");
        put_to_networks(chain, channels, reason, |kernel| beyond_edge(event.value_of(kernel)) >= -margin)?
    } else {
        return Ok(Verdict::Open(()));
    };
    Ok(Verdict::Settled(proof.unwrap_or_else(Rate::on_edge)))
}

/// The rounding error of the statistic at its `edge`.
fn rounding_at(edge: f64, event: &Event, limit: &Mat<f64>) -> f64 {
    let size = match event.statistic.builtin() {
        // These are sums of squares, in which nothing cancels.
        Some(BuiltinStatistic::Trace | BuiltinStatistic::TopEigenvalue) => edge.abs(),
        _ => edge.abs() + event.statistic.gradient(limit.as_ref()).norm_l2() * limit.norm_l2(),
    };
    ROUNDING * size
}

/// Whether the statistic may equal its `edge` with positive probability.
fn may_attain(edge: f64, event: &Event, chain: &Chain) -> bool {
    let earlier = &chain.layers[..chain.layers.len() - 1];
    match event.statistic.builtin() {
        Some(BuiltinStatistic::Trace) => may_be_flat(&chain.last().readout.block) || may_vanish(earlier),
        Some(BuiltinStatistic::TopEigenvalue) if edge == 0.0 => may_vanish(&chain.layers),
        _ => chain.layers.iter().any(may_lose_rank),
    }
}
