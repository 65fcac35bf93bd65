//! The one way in for users' data: a file becomes an [`Array`], and an array becomes inputs, [`Targets`] or [`Labels`].

mod array;
mod idx;
mod labels;
pub mod npy;
pub mod npz;
mod shaping;

pub use array::{Array, shape_text};
pub use idx::widen;
pub use labels::Labels;
pub use shaping::{Targets, inputs};
