//! Kernels from random channels, for networks whose limit has no closed form or costs too much entry by entry.
//!
//! | module | the channels are drawn | and serve |
//! | --- | --- | --- |
//! | [`channels`] | from each stage's kernel | one pair of inputs |
//! | [`features`] | through each stage's weights | all inputs |

pub(crate) mod channels;
pub(crate) mod features;
pub(crate) mod walk;
