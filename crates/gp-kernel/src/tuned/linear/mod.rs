//! The arithmetic of a convolution or an average pooling, one slice at a time:
//!
//! ```text
//! K′(i, j) = bias + scale · Σ K(a, b)
//! ```
//!
//! The sum is over the pairs of sites (a, b) that the plan links to (i, j).

mod box_filter;
mod pooling;
mod runs;
mod stencil;
pub(super) mod sum;
mod transfer;

pub(super) use stencil::{Epilogue, InPlaceMask, NoEpilogue, StencilInPlace};
pub(super) use transfer::{Scratch, Transfer, Write};
