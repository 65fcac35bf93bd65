//! Narrower stand-ins for a network that is too wide to draw.
//!
//! Layers that are all wide are narrowed in proportion, which keeps the cheapest path. A narrow layer keeps its own
//! channels, since rounding them would change the probability altogether; a wide layer beside it is then cut down
//! only as far as it goes on paying next to nothing.

use crate::chain::narrowest;
use crate::layer::Layer;

/// The channels of the narrowest layer in the widest stand-in. The saddlepoint form has settled by then.
pub(super) const WIDEST: usize = 256;
/// The nats that a layer may save the others by being narrower than its proportion.
const MOST_GAIN: f64 = 0.25;

/// The stand-in whose narrowest layer has at most `width` channels. `paid` holds the nats that each layer pays.
pub(super) fn narrowed(channels: &[usize], paid: &[f64], width: usize) -> Vec<usize> {
    let scale = (width as f64 / narrowest(channels) as f64).min(1.0);
    let narrow = |(&count, paid): (&usize, &f64)| {
        let in_proportion = scale * count as f64;
        // What a wide layer gains is inversely proportional to its channels.
        let enough = (scale * paid * in_proportion / MOST_GAIN).max(WIDEST as f64) * width as f64 / WIDEST as f64;
        in_proportion.min(enough).round() as usize
    };
    channels.iter().zip(paid).map(narrow).collect()
}

/// Whether a stand-in cuts down a layer that follows a narrow, nonlinear one.
///
/// That layer's kernel may take one value with a large probability, as after `sign` or a saturated `tanh`. The extra
/// noise of the stand-in would carry it across a threshold nearby, and no comparison of two stand-ins would show that.
pub(super) fn may_blur_an_atom(layers: &[Layer], channels: &[usize], stand_in: &[usize]) -> bool {
    let is_lumpy = |index: usize| channels[index] <= WIDEST / 2 && !layers[index].readout.block.is_linear();
    let first_lumpy = (0..layers.len()).find(|&index| is_lumpy(index)).unwrap_or(layers.len());
    let is_cut_more =
        |index: usize| channels[index] / stand_in[index] > 2 * channels[first_lumpy] / stand_in[first_lumpy];
    (first_lumpy + 1..layers.len()).any(is_cut_more)
}

/// A stand-in that is twice as far from the real network, in 1/C, as the first one: nearly so, if that is much narrower.
pub(super) fn halved(channels: &[usize], stand_in: &[usize]) -> Vec<usize> {
    let halve = |(&real, &count): (&usize, &usize)| if count < real { (count / 2).max(1) } else { count };
    channels.iter().zip(stand_in).map(halve).collect()
}

/// How far a stand-in is from the real network: the sum over the layers of the change in 1/C.
pub(super) fn distance(channels: &[usize], stand_in: &[usize]) -> f64 {
    channels.iter().zip(stand_in).map(|(&real, &count)| (count as f64).recip() - (real as f64).recip()).sum()
}
