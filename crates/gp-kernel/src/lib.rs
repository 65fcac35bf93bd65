//! The Gaussian process that a convolutional network becomes at infinite width, and samples of finite networks.
//!
//! ```
//! use cnn_arch::{Architecture, Inputs, Silent};
//! use gp_kernel::{Kernel, KernelOptions};
//!
//! let arch = Architecture::preset("dense")?;
//! let inputs = Inputs::new(arch.input(), (0..24).map(|i| f64::from(i).sin()).collect())?;
//! let kernel = Kernel::new(&arch, KernelOptions::default())?.matrix(&inputs, &Silent)?;
//! assert_eq!(kernel.values.shape(), (3, 3));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A kernel with N sites on P inputs is an N·P × N·P matrix with index `site * P + input`.
//! [`Kernel`] picks the tuned SIMD path when it covers the network, and the plain recursion otherwise.

mod error;
mod kernel;
mod options;
mod plain;
mod simulate;
mod tiles;
mod tuned;

pub use error::KernelError;
pub use faer::{Mat, MatRef};
pub use kernel::{Kernel, KernelMatrix, KernelTiles, Path};
pub use options::{KernelOptions, Precision, SimdLevel};
pub use plain::{first_kernel, next_kernel};
pub use simulate::{Simulation, SimulationOptions, Space, simulate};
pub use tiles::{TileSource, Tiling, assemble};
