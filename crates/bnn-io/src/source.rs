//! An argument that may be a file, or a value that the caller already holds.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cnn_arch::Architecture;

use crate::Result;

/// Where a value comes from. Text and paths convert to a file, and the value itself to one that is given.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Source<T> {
    /// A path as the user typed it. Data may add `:KEY`, and an architecture may be a preset's name.
    File(PathBuf),
    /// A value in memory.
    Given(T),
    /// A value that is made when the task asks for it, so that the task holds the only copy.
    Deferred(Deferred<T>),
}

/// A way to make a value, such as by copying an array that another language owns.
#[derive(Clone)]
pub struct Deferred<T> {
    name: String,
    make: Arc<dyn Fn() -> Result<T> + Send + Sync>,
}

impl<T> fmt::Debug for Deferred<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Deferred").field(&self.name).finish()
    }
}

impl<T: Clone> Source<T> {
    /// The value. `read` gets it from a file.
    pub fn load(&self, read: impl FnOnce(&Path) -> Result<T>) -> Result<Cow<'_, T>> {
        match self {
            Self::File(path) => read(path).map(Cow::Owned),
            Self::Given(value) => Ok(Cow::Borrowed(value)),
            Self::Deferred(deferred) => (deferred.make)().map(Cow::Owned),
        }
    }
}

impl<T> Source<T> {
    /// A value that a task gets from `make`, on one of its own threads. Messages call it `name`.
    pub fn deferred(name: impl Into<String>, make: impl Fn() -> Result<T> + Send + Sync + 'static) -> Self {
        Self::Deferred(Deferred { name: name.into(), make: Arc::new(make) })
    }

    /// The start of a message that finds fault with it, as the value of `argument`.
    pub fn place(&self, argument: &str) -> String {
        self.path().map_or_else(|| format!("⟦{argument}⟧"), |path| format!("⟦{argument}⟧ {}", path.display()))
    }

    /// The path, if it is a file.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Given(_) | Self::Deferred(_) => None,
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
            Self::Deferred(deferred) => f.write_str(&deferred.name),
        }
    }
}
