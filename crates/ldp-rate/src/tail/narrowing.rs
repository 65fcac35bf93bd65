//! Narrower stand-ins for a network that is too wide to draw.
//!
//! Layers that are all wide are narrowed in proportion, which keeps the optimal path. A narrow layer keeps its own
//! channels, since rounding them would change the probability altogether; a wide layer beside it is then cut down
//! only as far as its part in the exponent stays negligible. The distance between two networks is Σₖ (1/Cₖ′ − 1/Cₖ).

use crate::chain::narrowest;
use crate::layer::Layer;

/// The channels of the narrowest layer in the widest stand-in. The saddlepoint form has settled by then.
pub(super) const WIDEST: usize = 256;
/// The channels that any layer is cut down to as a last resort.
pub(super) const MOST_STAND_IN_CHANNELS: usize = 2 * WIDEST;
/// A nonlinear layer with up to this many channels may give one kernel a large probability.
const MOST_ATOM_CHANNELS: usize = WIDEST / 2;
/// A layer may be narrower than its proportion for as long as that lowers the exponent by no more than this.
const MOST_GAIN: f64 = 0.25;

/// The stand-in whose narrowest layer has at most `width` channels. `exponents` holds each layer's Cₖ·Iₖ.
pub(super) fn narrowed(channels: &[usize], exponents: &[f64], width: usize) -> Vec<usize> {
    let scale = (width as f64 / narrowest(channels) as f64).min(1.0);
    let narrow = |(&count, exponent): (&usize, &f64)| {
        let in_proportion = scale * count as f64;
        // What a wide layer gains is inversely proportional to its channels.
        let enough = (scale * exponent * in_proportion / MOST_GAIN).max(WIDEST as f64) * width as f64 / WIDEST as f64;
        in_proportion.min(enough).round() as usize
    };
    channels.iter().zip(exponents).map(narrow).collect()
}

/// Whether a stand-in cuts down a layer that follows a narrow, nonlinear one.
///
/// That layer's kernel may take one value with a large probability, as after `sign` or a saturated `tanh`. The extra
/// noise of the stand-in would carry it across a threshold nearby, and no comparison of two stand-ins would show that.
pub(super) fn may_blur_an_atom(layers: &[Layer], channels: &[usize], stand_in: &[usize]) -> bool {
    let may_have_atom =
        |index: usize| channels[index] <= MOST_ATOM_CHANNELS && !layers[index].readout.block.is_linear();
    let first = (0..layers.len()).find(|&index| may_have_atom(index)).unwrap_or(layers.len());
    let is_cut_more = |index: usize| channels[index] / stand_in[index] > 2 * channels[first] / stand_in[first];
    (first + 1..layers.len()).any(is_cut_more)
}

/// A stand-in that is twice as far from the real network, in 1/C, as the first one: nearly so, if that is much
/// narrower.
pub(super) fn halved(channels: &[usize], stand_in: &[usize]) -> Vec<usize> {
    let halve = |(&real, &count): (&usize, &usize)| if count < real { (count / 2).max(1) } else { count };
    channels.iter().zip(stand_in).map(halve).collect()
}

/// How far a stand-in is from the real network: the sum over the layers of the change in 1/C.
pub(super) fn distance(channels: &[usize], stand_in: &[usize]) -> f64 {
    channels.iter().zip(stand_in).map(|(&real, &count)| (count as f64).recip() - (real as f64).recip()).sum()
}
