//! The steps of a block: their properties, and their action on channels, forward and backward.
//!
//! Other code asks a step for a property, and does not match on its variants. Every match here is exhaustive, so a new
//! variant does not compile until it has answered each question.

use std::sync::Arc;

use bnn_numerics::linalg::add_scaled;
use bnn_numerics::vectorised;

use crate::{Activation, Builtin, Patches, Real};

/// Stands for the infinite steepness of a corner that is not smoothed. It is finite in `f32`, so that 0 times it is 0.
const MOST_STEEPNESS: f64 = 1e30;

/// One step of a [`Block`](crate::Block) before its patches are cut. Activations in a row are merged, and identities
/// dropped.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Op {
    /// A function of each cell.
    Activation(Arc<dyn Activation>),
    /// The sum over each patch, divided by its taps.
    AvgPool(Patches),
    /// The maximum over each patch.
    MaxPool(Patches),
}

/// What a step read and wrote in a forward pass.
#[derive(Clone, Copy)]
pub(crate) struct Maps<'a, T> {
    pub before: &'a [T],
    pub after: &'a [T],
    /// The number of consecutive values that share a site.
    pub run: usize,
}

impl Op {
    /// A short name for messages: that of the activation, `avg_pool` or `max_pool`.
    pub fn name(&self) -> &str {
        match self {
            Self::Activation(activation) => activation.name(),
            Self::AvgPool(_) => "avg_pool",
            Self::MaxPool(_) => "max_pool",
        }
    }

    /// σ, if the step applies one function σ to each cell.
    pub fn activation(&self) -> Option<&Arc<dyn Activation>> {
        match self {
            Self::Activation(activation) => Some(activation),
            Self::AvgPool(_) | Self::MaxPool(_) => None,
        }
    }

    /// The cells that each output cell reads, unless the step is [cellwise](Op::is_cellwise).
    pub fn pooling(&self) -> Option<&Patches> {
        match self {
            Self::AvgPool(patches) | Self::MaxPool(patches) => Some(patches),
            Self::Activation(_) => None,
        }
    }

    /// The patches, if the step takes the mean over each.
    pub fn averaging(&self) -> Option<&Patches> {
        match self {
            Self::AvgPool(patches) => Some(patches),
            Self::Activation(_) | Self::MaxPool(_) => None,
        }
    }

    /// The same step, with its [pooling](Op::pooling) over the patches that `replace` makes of its own.
    #[must_use]
    pub fn map_pooling(&self, replace: impl FnOnce(&Patches) -> Patches) -> Self {
        match self {
            Self::Activation(_) => self.clone(),
            Self::AvgPool(patches) => Self::AvgPool(replace(patches)),
            Self::MaxPool(patches) => Self::MaxPool(replace(patches)),
        }
    }

    /// Whether each output cell is a function of the same input cell alone.
    pub fn is_cellwise(&self) -> bool {
        match self {
            Self::Activation(_) => true,
            Self::AvgPool(_) | Self::MaxPool(_) => false,
        }
    }

    /// Whether the step is a linear map, and so keeps a Gaussian channel Gaussian. No activation counts as one.
    pub fn is_linear(&self) -> bool {
        match self {
            Self::AvgPool(_) => true,
            Self::Activation(_) | Self::MaxPool(_) => false,
        }
    }

    /// Whether multiplying the input by a positive number multiplies the output by the same.
    pub fn is_homogeneous(&self) -> bool {
        match self {
            Self::Activation(activation) => activation.slopes().is_some(),
            Self::AvgPool(_) | Self::MaxPool(_) => true,
        }
    }

    /// Whether raising an input cell is known to lower no output cell. The step then takes the ends of intervals to
    /// the ends of their images.
    pub fn is_monotone(&self) -> bool {
        match self {
            Self::Activation(activation) => match activation.slopes() {
                Some((below, above)) => below >= 0.0 && above >= 0.0,
                None => activation.builtin().is_some_and(Builtin::is_monotone),
            },
            Self::AvgPool(_) | Self::MaxPool(_) => true,
        }
    }

    /// Whether each output cell copies one of several input cells, chosen by their values. The step then has kinks
    /// where two cells tie, and overlapping patches give equal outputs with positive probability.
    pub fn is_selection(&self) -> bool {
        match self {
            Self::MaxPool(_) => true,
            Self::Activation(_) | Self::AvgPool(_) => false,
        }
    }

    /// Applies the step to whole channels, in which `run` consecutive values share a site.
    pub fn apply<T: Real>(&self, before: &[T], run: usize, after: &mut Vec<T>) {
        match self {
            Self::Activation(activation) => activate(activation.as_ref(), before, after),
            Self::AvgPool(patches) => {
                let share = T::from_f64(1.0 / patches.taps() as f64);
                pool(patches, before, run, after, T::ZERO, |sum, x| sum + share * x);
            }
            Self::MaxPool(patches) => {
                let larger = |largest, x| if x > largest { x } else { largest };
                pool(patches, before, run, after, T::from_f64(f64::NEG_INFINITY), larger);
            }
        }
    }

    /// Turns a `gradient` in the step's output into one in its input. [`Op::apply`] made `after` from `before`.
    pub fn pull_back<T: Real>(&self, before: &[T], after: &[T], run: usize, gradient: &mut Vec<T>) {
        self.backward(Maps { before, after, run }, gradient, &mut Vec::new(), 0.0);
    }

    /// Turns a `tangent`, which is a small change in the step's input, into the change in its output. [`Op::apply`] made
    /// `after` from `before`.
    pub fn push_forward<T: Real>(&self, before: &[T], after: &[T], run: usize, tangent: &mut Vec<T>) {
        match self {
            Self::Activation(activation) => scale_by_slope(activation.as_ref(), before, tangent, 0.0),
            Self::AvgPool(_) => self.apply(&std::mem::take(tangent), run, tangent),
            Self::MaxPool(patches) => {
                let mut picked = vec![T::ZERO; after.len()];
                for_each_largest(patches, Maps { before, after, run }, |cell, source| picked[cell] = tangent[source]);
                *tangent = picked;
            }
        }
    }

    /// [`Op::pull_back`], with corners smoothed. `spare` is working space.
    pub(crate) fn backward<T: Real>(&self, maps: Maps<T>, gradient: &mut Vec<T>, spare: &mut Vec<T>, smoothing: f64) {
        match self {
            Self::Activation(activation) => scale_by_slope(activation.as_ref(), maps.before, gradient, smoothing),
            Self::AvgPool(patches) => {
                spread_evenly(patches, gradient, maps.run, zeroed(spare, maps.before.len()));
                std::mem::swap(gradient, spare);
            }
            Self::MaxPool(patches) => {
                let out = zeroed(spare, maps.before.len());
                for_each_largest(patches, maps, |cell, source| out[source] += gradient[cell]);
                std::mem::swap(gradient, spare);
            }
        }
    }
}

fn zeroed<T: Real>(space: &mut Vec<T>, len: usize) -> &mut [T] {
    space.clear();
    space.resize(len, T::ZERO);
    space
}

fn activate<T: Real>(activation: &dyn Activation, before: &[T], after: &mut Vec<T>) {
    after.resize(before.len(), T::ZERO);
    let cells = after.iter_mut().zip(before);
    match activation.slopes().map(|(below, above)| (T::from_f64(below), T::from_f64(above))) {
        Some((below, above)) => vectorised(
            #[inline(always)]
            || cells.for_each(|(cell, &x)| *cell = x * if x > T::ZERO { above } else { below }),
        ),
        None => cells.for_each(|(cell, &x)| *cell = T::from_f64(activation.apply(x.to_f64()))),
    }
}

fn pool<T: Real>(patches: &Patches, before: &[T], run: usize, after: &mut Vec<T>, start: T, fold: impl Fn(T, T) -> T) {
    let map_len = patches.input_sites() * run;
    let pooled_len = patches.output_sites() * run;
    after.resize(before.len() / map_len * pooled_len, T::ZERO);
    vectorised(
        #[inline(always)]
        || {
            for (map, pooled) in before.chunks_exact(map_len).zip(after.chunks_exact_mut(pooled_len)) {
                pooled.fill(start);
                for (site, cells) in pooled.chunks_exact_mut(run).enumerate() {
                    for source in patches.sources(site) {
                        cells.iter_mut().zip(&map[source * run..][..run]).for_each(|(cell, &x)| *cell = fold(*cell, x));
                    }
                }
            }
        },
    );
}

/// Multiplies each cell's gradient by σ′(x). For two straight lines that is below + (above − below)·s, where the share
/// s = ½ + x/`smoothing` is kept within [0, 1].
fn scale_by_slope<T: Real>(activation: &dyn Activation, before: &[T], gradient: &mut [T], smoothing: f64) {
    let cells = gradient.iter_mut().zip(before);
    let Some((below, above)) = activation.slopes() else {
        return cells.for_each(|(cell, &x)| *cell *= T::from_f64(activation.derivative(x.to_f64())));
    };
    let rise = T::from_f64(above - below);
    let below = T::from_f64(below);
    let steepness = T::from_f64(smoothing.recip().min(MOST_STEEPNESS));
    let half = T::from_f64(0.5);
    vectorised(
        #[inline(always)]
        || {
            for (cell, &x) in cells {
                let share = half + steepness * x;
                let share = if share > T::ZERO { share } else { T::ZERO };
                *cell *= below + rise * if share < T::ONE { share } else { T::ONE };
            }
        },
    );
}

/// Shares each patch's gradient among its taps.
fn spread_evenly<T: Real>(patches: &Patches, gradient: &[T], run: usize, out: &mut [T]) {
    let share = T::from_f64(1.0 / patches.taps() as f64);
    let maps = out.chunks_exact_mut(patches.input_sites() * run);
    vectorised(
        #[inline(always)]
        || {
            for (map, pooled) in maps.zip(gradient.chunks_exact(patches.output_sites() * run)) {
                for (site, cells) in pooled.chunks_exact(run).enumerate() {
                    for source in patches.sources(site) {
                        add_scaled(&mut map[source * run..][..run], share, cells);
                    }
                }
            }
        },
    );
}

/// Visits each output cell, with the first cell of its patch that holds the maximum.
fn for_each_largest<T: Real>(patches: &Patches, maps: Maps<T>, mut visit: impl FnMut(usize, usize)) {
    let Maps { before, after, run } = maps;
    for (cell, largest) in after.chunks_exact(run).enumerate() {
        let channel = cell / patches.output_sites();
        let site = cell % patches.output_sites();
        let starts = patches.sources(site).map(|source| (channel * patches.input_sites() + source) * run);
        for input in 0..run {
            if let Some(start) = starts.clone().find(|start| before[start + input] == largest[input]) {
                visit(cell * run + input, start + input);
            }
        }
    }
}
