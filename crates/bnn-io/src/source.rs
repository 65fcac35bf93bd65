//! An argument that may be a file, or a value that the caller already holds.

use std::fmt;
use std::path::{Path, PathBuf};

use cnn_arch::Architecture;

/// Where a value comes from. Text and paths convert to a file, and the value itself to one that is given.
#[derive(Clone, Debug)]
pub enum Source<T> {
    /// A path as the user typed it. Data may add `:KEY`, and an architecture may be a preset's name.
    File(PathBuf),
    /// A value in memory.
    Given(T),
}

impl<T> Source<T> {
    /// The path, if it is a file.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Given(_) => None,
        }
    }
}

impl<T> From<PathBuf> for Source<T> {
    fn from(path: PathBuf) -> Self {
        Self::File(path)
    }
}

impl<T> From<&Path> for Source<T> {
    fn from(path: &Path) -> Self {
        Self::File(path.into())
    }
}

impl<T> From<&str> for Source<T> {
    fn from(path: &str) -> Self {
        Self::File(path.into())
    }
}

impl From<Architecture> for Source<Architecture> {
    fn from(architecture: Architecture) -> Self {
        Self::Given(architecture)
    }
}

/// How messages refer to it.
impl<T> fmt::Display for Source<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Given(_) => f.write_str("(in memory)"),
        }
    }
}
