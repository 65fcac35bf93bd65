//! Convolutional networks with Gaussian priors, described once.
//!
//! ```
//! use cnn_arch::{Architecture, Batch, Inputs, Network};
//!
//! let arch = Architecture::from_toml(
//!     r#"input = { channels = 1, shape = [4] }
//!        layers = [
//!          { type = "conv", channels = 8, kernel = 3 },
//!          { type = "relu" },
//!          { type = "flatten" },
//!          { type = "dense", channels = 1 },
//!        ]"#,
//! )?;
//! assert_eq!(arch.parameter_count(), 8 * 3 + 8 * 4);
//!
//! let inputs = Inputs::new(arch.input(), vec![0.5, -1.0, 2.0, 0.0])?;
//! let weights: Vec<f64> = arch.draw_weights(&mut rand_chacha::ChaCha8Rng::from_seed([0; 32]));
//! let mut network = Network::new(&arch);
//! assert_eq!(network.forward(&weights, &Batch::new(&arch, &inputs)).len(), 1);
//! # use rand::SeedableRng;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! An [`Architecture`] is a chain of [`Stage`]s. Each has a [`Block`], which turns one channel of the stage before it
//! into feature vectors, and a Gaussian weight for each feature.
//!
//! # Layout
//!
//! One channel on P inputs is a vector with index `site * P + input`, which is also the index of a kernel.
//! Several channels lie one after another.

mod activation;
mod architecture;
mod block;
mod error;
mod format;
mod inputs;
mod layer;
mod monitor;
mod network;
mod patches;
mod presets;
mod real;

// Shared by the crates of this workspace, and not covered by its compatibility promise.
#[doc(hidden)]
pub mod linalg;
#[doc(hidden)]
pub mod support;

pub use activation::{Activation, Builtin, gaussian_mean, gaussian_product};
pub use architecture::{Architecture, Shape, Stage};
pub use block::{Block, Op, Tape};
pub use error::ArchError;
pub use inputs::{Inputs, InputsError};
pub use layer::{Layer, Weights};
pub use monitor::{Cancelled, Monitor, Silent};
pub use network::{Batch, Network};
pub use patches::{Axis, Grid, Padding, PatchExtractor, Patches, Window};
pub use presets::{Preset, presets};
pub use real::Real;
