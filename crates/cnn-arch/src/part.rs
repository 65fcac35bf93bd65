//! A network as a list of parts, which act in turn on one map and on a stack of saved ones.
//!
//! ```text
//! residual(branch, shortcut) = Fork, the branch's parts, Shortcut, the shortcut's parts, Sum
//! ```
//!
//! Going backward, a `Sum` saves a copy of the gradient, a `Shortcut` swaps, and a `Fork` adds. A network with no
//! `residual` and no `layer_norm` has only stages.

use crate::norm::Norm;
use crate::{Block, Stage};

/// One step of that list.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub enum Part {
    /// A block and the weights after it, by its place in [`Architecture::stages`](crate::Architecture::stages).
    Stage(usize),
    /// Activations and poolings that no weights follow. The block's mask is the identity.
    Ops(Block),
    Norm(Norm),
    /// Saves a copy of the map.
    Fork,
    /// Swaps the map with the last one saved.
    Shortcut,
    /// Takes off the last one saved, and adds it to the map.
    Sum,
}

impl Part {
    /// Its activations, poolings and mask, if it has any.
    pub fn block<'a>(&'a self, stages: &'a [Stage]) -> Option<&'a Block> {
        match self {
            Self::Stage(stage) => Some(stages[*stage].block()),
            Self::Ops(block) => Some(block),
            Self::Norm(_) | Self::Fork | Self::Shortcut | Self::Sum => None,
        }
    }
}

/// The saved maps, or whatever stands for them.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Saved<M>(Vec<M>);

impl<M> Default for Saved<M> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<M: Clone> Saved<M> {
    const UNMATCHED: &'static str = "forks and sums come in pairs";

    pub fn copy(&mut self, map: &M) {
        self.0.push(map.clone());
    }

    pub fn swap(&mut self, map: &mut M) {
        std::mem::swap(map, self.0.last_mut().expect(Self::UNMATCHED));
    }

    pub fn take(&mut self) -> M {
        self.0.pop().expect(Self::UNMATCHED)
    }
}
