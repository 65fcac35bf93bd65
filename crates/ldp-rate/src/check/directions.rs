//! Where to search again: the directions in which the networks that reached an event differ from the rest.
//!
//! A tilt T changes a Gaussian channel's precision by −2T. So each layer's direction is E[K⁻¹] − E[K⁻¹ | event].

use bnn_numerics::linalg::{self, Cholesky};
use cnn_arch::Tape;
use faer::Mat;

use super::Count;
use crate::chain::Chain;
use crate::frame::Frame;
use crate::matrix::with_ridge;
use crate::path::{LayerDirection, ScanDirection, alone_and_together};

/// The networks averaged over, in the event and in all.
const MOST_NETWORKS: usize = 200;
/// Larger kernels are left out, since each network takes an inverse.
const MOST_RANK: usize = 128;
/// Added to a whitened kernel before it is inverted, since a narrow layer's is singular.
const RIDGE: f64 = 0.1;

/// The inverse of the kernel with these features, whitened by the frame. `None` if it is too large.
fn whitened_precision(frame: &Frame, features: &Mat<f64>) -> Option<Mat<f64>> {
    if frame.rank() > MOST_RANK {
        return None;
    }
    let white = linalg::product(frame.inverse.as_ref(), features.as_ref());
    Some(Cholesky::new(with_ridge(linalg::gram(white.as_ref()), RIDGE))?.inverse())
}

/// The mean over these networks of the precision of each kernel between the first and the last, whitened at the limit.
fn mean_precisions(chain: &Chain, channels: &[usize], numbers: &[usize]) -> Vec<Mat<f64>> {
    let frames: Vec<&Frame> = chain.layers[1..].iter().map(|layer| &layer.limit).collect();
    let mut means: Vec<Mat<f64>> = frames.iter().map(|frame| Mat::zeros(frame.rank(), frame.rank())).collect();
    let mut tape = Tape::default();
    for &number in numbers {
        chain.simulator(channels).draw(number, &mut tape, |index, features| {
            if let Some(precision) = whitened_precision(frames[index], features) {
                means[index] += precision / numbers.len() as f64;
            }
        });
    }
    means
}

impl Count {
    /// Each layer's direction alone, and all together.
    pub fn directions(&self, chain: &Chain) -> Vec<ScanDirection> {
        let hits = &self.hits[..self.hits.len().min(MOST_NETWORKS)];
        let any: Vec<usize> = (0..MOST_NETWORKS).collect();
        let in_event = mean_precisions(chain, &self.channels, hits);
        let in_all = mean_precisions(chain, &self.channels, &any);
        let part = |layer: usize| {
            let fall = &in_all[layer] - &in_event[layer];
            let whitener = &chain.layers[layer + 1].limit.inverse;
            LayerDirection { layer, direction: linalg::congruence(whitener.transpose(), fall.as_ref()) }
        };
        alone_and_together((0..in_all.len()).map(part).filter(LayerDirection::is_nonzero).collect())
    }
}
