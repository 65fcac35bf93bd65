//! Where to search again: the directions in which the networks that reached an event differ from the rest.

use cnn_arch::Tape;
use cnn_arch::linalg::{self, Cholesky};
use faer::Mat;

use super::Count;
use crate::chain::Chain;
use crate::path::Lead;

/// The networks averaged over, in the event and in all.
const MOST_NETWORKS: usize = 200;
/// Larger kernels are left out, since each network costs an inverse.
const MOST_RANK: usize = 128;
/// Added to a whitened kernel before it is inverted, since a narrow layer's is singular.
const RIDGE: f64 = 0.1;

/// The mean over these networks of the precision of each kernel between the first and the last, whitened at the limit.
fn mean_precisions(chain: &Chain, channels: &[usize], numbers: &[usize]) -> Vec<Mat<f64>> {
    let frames: Vec<_> = chain.layers[1..].iter().map(|layer| &layer.limit).collect();
    let mut means: Vec<Mat<f64>> = frames.iter().map(|frame| Mat::zeros(frame.rank(), frame.rank())).collect();
    let mut tape = Tape::default();
    for &number in numbers {
        chain.simulator(channels).draw(number, &mut tape, |index, features| {
            let rank = frames[index].rank();
            if rank <= MOST_RANK {
                let white = linalg::product(frames[index].inverse.as_ref(), features.as_ref());
                let ridged = linalg::gram(white.as_ref()) + Mat::<f64>::identity(rank, rank) * RIDGE;
                if let Some(factor) = Cholesky::new(ridged) {
                    means[index] += factor.inverse() / numbers.len() as f64;
                }
            }
        });
    }
    means
}

impl Count {
    /// For a Gaussian channel, the tilt is the fall in its precision. Each layer is tried alone, and all together.
    pub fn leads(&self, chain: &Chain) -> Vec<Lead> {
        let hits = &self.hits[..self.hits.len().min(MOST_NETWORKS)];
        let any: Vec<usize> = (0..MOST_NETWORKS).collect();
        let [in_event, in_all] = [hits, &any].map(|numbers| mean_precisions(chain, &self.channels, numbers));
        let direction = |index: usize| {
            let fall = &in_all[index] - &in_event[index];
            (index, linalg::congruence(chain.layers[index + 1].limit.inverse.transpose(), fall.as_ref()))
        };
        let together: Lead = (0..in_all.len()).map(direction).filter(|(_, tilt)| tilt.norm_max() > 0.0).collect();
        let mut leads: Vec<Lead> = together.iter().map(|alone| vec![alone.clone()]).collect();
        leads.extend((together.len() > 1).then_some(together));
        leads
    }
}
