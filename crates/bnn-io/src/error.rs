//! The line between the user's mistakes and every other failure.

use std::any::Any;
use std::fmt::Display;

use cnn_arch::Cancelled;
use gp_kernel::KernelError;

use crate::Message;

/// The result of reading, writing or running a task.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why there is no result.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something the user can mend. The message names the file or the argument, the value and the fix.
    #[error("{0}")]
    BadInput(Message),
    /// Any other failure, such as a disk that is full.
    #[error("{0}")]
    Failed(Message),
    /// The [`Frontend`](crate::Frontend) stopped the work.
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    /// Whether the user can mend it.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::BadInput(_))
    }

    /// What to tell the user, with the arguments that it names.
    pub fn message(&self) -> Message {
        match self {
            Self::BadInput(message) | Self::Failed(message) => message.clone(),
            Self::Cancelled => Message::new(self.to_string()),
        }
    }
}

impl From<Cancelled> for Error {
    fn from(_: Cancelled) -> Self {
        Self::Cancelled
    }
}

impl From<KernelError> for Error {
    fn from(error: KernelError) -> Self {
        let message = match error {
            KernelError::Inputs(_) => format!("⟦x⟧: {error}"),
            KernelError::OutOfRange("f32") => {
                format!("{error} (⟦divide_by⟧ scales the inputs, and ⟦precision⟧ f64 has a wider range)")
            }
            KernelError::OutOfRange(_) => format!("{error} (⟦divide_by⟧ scales the inputs)"),
            KernelError::Network(_) => format!("⟦arch⟧: {error}"),
            KernelError::Options(_) => error.to_string(),
            KernelError::TooFewDraws(_) => format!("⟦draws⟧: {error}"),
            KernelError::SimdUnavailable(_) => format!("⟦simd⟧: {error}"),
            KernelError::Cancelled(_) => return Self::Cancelled,
            _ => return Self::Failed(Message::new(error.to_string())),
        };
        Self::BadInput(Message::new(message))
    }
}

/// Returns [`Error::BadInput`] from the enclosing function. Takes the arguments of `format!`.
#[doc(hidden)]
#[macro_export]
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err($crate::Error::BadInput($crate::Message::new(format!($($message)+))))
    };
}

/// Returns [`Error::Failed`] in the same way.
#[doc(hidden)]
#[macro_export]
macro_rules! fail {
    ($($message:tt)+) => {
        return Err($crate::Error::Failed($crate::Message::new(format!($($message)+))))
    };
}

pub(crate) use crate::{fail, refuse};

/// Says whose fault a library's error is.
pub trait Blame<T> {
    /// The user's: the message starts with `place`, the file or the argument at fault.
    fn blame(self, place: impl Display) -> Result<T>;

    /// Not the user's.
    fn or_fail(self) -> Result<T>;
}

impl<T, E: Display + 'static> Blame<T> for Result<T, E> {
    fn blame(self, place: impl Display) -> Result<T> {
        self.map_err(|error| match (&error as &dyn Any).downcast_ref::<Error>() {
            Some(Error::Cancelled) => Error::Cancelled,
            // Its own text would have the arguments spelt already.
            Some(own) => Error::BadInput(Message::new(format!("{place}: {}", own.message().marked()))),
            None => Error::BadInput(Message::new(format!("{place}: {error}"))),
        })
    }

    fn or_fail(self) -> Result<T> {
        self.map_err(|error| Error::Failed(Message::new(error.to_string())))
    }
}
