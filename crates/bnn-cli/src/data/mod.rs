//! The one way in for users' data: a [`Reader`] turns a file into an [`Array`], and an array becomes inputs,
//! [`Targets`] or [`Labels`].

mod array;
mod bytes;
mod element;
mod folder;
mod format;
mod idx;
mod labels;
pub mod npy;
pub mod npz;
mod pairing;
mod picture;
mod picture_names;
mod reader;
mod reading;
#[cfg(test)]
mod scramble_tests;
mod shaping;
mod table;
mod tensors;

pub use array::{Array, Origin, advice, listed, shape_text};
pub use bytes::text;
pub use format::{Channels, FormatArgs};
pub use labels::{Label, Labels};
pub use picture::recognises as is_picture;
pub use reader::{Reader, file_of};
pub use reading::Reading;
pub use shaping::{Targets, infer_shape, inputs};
pub use tensors::tensor_array;
