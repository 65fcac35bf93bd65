//! The line between the user's mistakes (exit status 2) and every other failure (exit status 1).

use std::fmt::Display;

/// Something the user can mend. The message names the file or flag, the value and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Returns a [`BadInput`] from the enclosing function. Takes the arguments of `format!`.
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err($crate::error::BadInput(format!($($message)+)).into())
    };
}
pub(crate) use refuse;

/// Marks a library's error as the user's to mend.
pub trait Blame<T> {
    /// Turns an error into a [`BadInput`] that starts with `place`: the file or flag at fault.
    fn blame(self, place: impl Display) -> anyhow::Result<T>;
}

impl<T, E: Display> Blame<T> for Result<T, E> {
    fn blame(self, place: impl Display) -> anyhow::Result<T> {
        self.map_err(|error| BadInput(format!("{place}: {error}")).into())
    }
}

/// Whether a [`BadInput`] lies under any context added on the way up.
pub fn is_bad_input(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.is::<BadInput>())
}
