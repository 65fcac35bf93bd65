//! The kernel that a store is for.

use cnn_arch::{Architecture, Inputs};
use gp_kernel::{Kernel, KernelOptions, KernelTiles};

use crate::Result;

/// Everything that decides a kernel's entries.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Job<'a> {
    /// The network, truncated to the stage whose kernel is wanted.
    pub arch: &'a Architecture,
    /// The kernel of `arch`.
    pub kernel: &'a Kernel,
    /// The options that `kernel` was made with.
    pub options: KernelOptions,
    /// The inputs of the rows.
    pub rows: &'a Inputs,
    /// The inputs of the columns, unless the kernel is symmetric.
    pub columns: Option<&'a Inputs>,
    /// The inputs along a tile's side. `None` takes the store's, or for a new store the kernel's own.
    pub side: Option<usize>,
}

impl<'a> Job<'a> {
    /// The kernel of `rows` with themselves, which was made from `arch` with these `options`.
    pub fn new(arch: &'a Architecture, kernel: &'a Kernel, options: KernelOptions, rows: &'a Inputs) -> Self {
        Self { arch, kernel, options, rows, columns: None, side: None }
    }

    /// The tiles, computed each time they are asked for.
    pub fn tiles(&self) -> Result<KernelTiles<'a>> {
        let tiles = self.kernel.tiles(self.rows, self.columns)?;
        Ok(self.side.map_or(tiles, |side| tiles.with_side(side)))
    }
}
