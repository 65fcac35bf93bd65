//! Ways in which a file that was read may not mean what the user thinks.

use crate::Host;

/// A reason to doubt how a file was read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileWarning {
    /// What it is about.
    pub kind: FileWarningKind,
    /// What happened and what to do, for a person.
    pub text: String,
}

/// What a [`FileWarning`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileWarningKind {
    /// Tensors of one shape went to their stages in the order of their names.
    TensorOrder,
    /// A layer pads otherwise than PyTorch's would.
    UnevenPadding,
    /// Class folders are numbers, which torchvision orders as text.
    ClassOrder,
    /// A certificate does not say where the channels of its inputs were.
    ChannelOrder,
    /// Stored tiles were damaged, and were computed again.
    DamagedTiles,
}

impl FileWarningKind {
    pub(crate) fn saying(self, marked: String, host: &Host) -> FileWarning {
        FileWarning { kind: self, text: host.spell(marked) }
    }
}
