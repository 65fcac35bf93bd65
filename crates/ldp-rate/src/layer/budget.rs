//! How many samples a layer gets: effort × (work allowed) / (work per sample), within bounds and within memory.

use super::Layer;
use crate::RateOptions;

/// The numbers that all the samples of a network may take up, at effort 1: 800 MB.
pub(super) const SAMPLE_MEMORY: f64 = 1e8;
/// The numbers that a sample takes up beside its normals and its maps: its weights, under several tilts at once.
const NUMBERS_PER_SAMPLE: usize = 16;
/// The matrices of a kernel's size that a layer and its paths hold at once.
const MATRICES_PER_LAYER: usize = 10;
/// However low the effort or the memory.
const FEWEST_SAMPLES: usize = 2048;
/// The time of one random number or activation, and of one sample's bookkeeping, in multiply-adds.
const CELL_WORK: usize = 150;
const SAMPLE_OVERHEAD: usize = 3000;

/// For the search for a path, and for fitting a proposal to a path that is known.
pub(super) const SEARCH_SAMPLES: SampleBudget = SampleBudget { work: 3e8, fewest: 6_000, most: 16_000 };
pub(super) const TWIN_SAMPLES: SampleBudget = SampleBudget { work: 2e9, fewest: 6_000, most: 100_000 };

/// The size of one set of samples, at effort 1.
#[derive(Clone, Copy)]
pub(crate) struct SampleBudget {
    /// Multiply-adds for one pass over the set.
    pub work: f64,
    pub fewest: usize,
    pub most: usize,
}

impl SampleBudget {
    pub fn at_least(self, needed: usize) -> Self {
        Self { fewest: self.fewest.max(needed), most: self.most.max(needed), ..self }
    }
}

impl Layer {
    /// The samples that a budget allows at this effort.
    pub fn samples_within(&self, budget: SampleBudget, options: RateOptions) -> usize {
        let at_unit_effort = (budget.work / self.work_per_sample()).clamp(budget.fewest as f64, budget.most as f64);
        let within_memory = self.memory * options.effort.max(1.0).sqrt() / self.normals_and_maps() as f64;
        ((at_unit_effort * options.effort).min(within_memory) as usize).max(FEWEST_SAMPLES)
    }

    /// Multiply-adds to draw one sample and apply a tilt to it, or their equal in time.
    pub fn work_per_sample(&self) -> f64 {
        let (size, rank) = self.limit.factor.shape();
        (size * rank + 2 * self.readout.work() + CELL_WORK * (rank + size) + SAMPLE_OVERHEAD) as f64
    }

    /// The memory that the layer takes with this many samples.
    pub fn bytes_needed(&self, samples: usize) -> f64 {
        let (size, rank) = self.limit.factor.shape();
        let per_sample = if self.exact { 0 } else { self.normals_and_maps() + NUMBERS_PER_SAMPLE };
        let matrices = MATRICES_PER_LAYER * (size * rank).max(self.readout.rows().pow(2));
        (size_of::<f64>() * (samples * per_sample + matrices)) as f64
    }

    /// The numbers in one sample's ξ, and in its maps at the limit and at the present kernel.
    fn normals_and_maps(&self) -> usize {
        self.limit.rank() + 2 * self.readout.cells
    }
}
