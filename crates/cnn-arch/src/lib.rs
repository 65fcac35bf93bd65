#![doc = include_str!("../README.md")]

mod activation;
mod architecture;
mod block;
mod cost;
mod error;
mod format;
mod inputs;
mod layer;
mod limit;
mod monitor;
mod network;
mod op;
mod patches;
mod presets;

// Shared by the crates of this workspace, and not covered by its compatibility promise.
#[doc(hidden)]
pub mod support;
#[doc(hidden)]
pub use {activation::Steepness, bnn_numerics::linalg};

pub use activation::{Activation, Builtin, gaussian_mean, gaussian_product};
pub use architecture::{Architecture, Shape, Stage};
pub use block::{Block, Tape};
pub use bnn_numerics::Real;
pub use error::ArchError;
pub use inputs::{Inputs, InputsError};
pub use layer::{Layer, Weights};
pub use monitor::{Cancelled, Monitor, Silent};
pub use network::{Batch, Network};
pub use op::Op;
pub use patches::{Axis, Grid, Padding, PatchExtractor, Patches, Window};
pub use presets::{Preset, presets};

/// A generator for [`Architecture::draw_weights`], for callers that have none of their own.
pub fn seeded(seed: u64) -> impl rand::Rng {
    bnn_numerics::stream(seed, "user", 0)
}
