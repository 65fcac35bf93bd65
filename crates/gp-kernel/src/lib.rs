#![doc = include_str!("../README.md")]

mod error;
mod kernel;
mod options;
mod plain;
mod simulate;
mod tiles;
mod tuned;
mod underflow;

// So that this crate can be the only dependency.
pub use cnn_arch;

pub use error::KernelError;
pub use faer::{Mat, MatRef};
pub use kernel::{Kernel, KernelMatrix, KernelTiles, Path};
pub use options::{KernelOptions, Precision, SimdLevel};
pub use plain::{first_kernel, next_kernel};
pub use simulate::{Simulation, SimulationOptions, Space, simulate};
pub use tiles::{TileSource, Tiling, assemble};
pub use underflow::check_underflow;
