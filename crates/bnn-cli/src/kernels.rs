//! What the commands that compute kernels share: whose fault an error is, and saying which path ran.

use std::fmt;

use gp_kernel::{Kernel, KernelError, Path};
use serde::Serialize;

use crate::error::BadInput;

/// Marks the errors that the user can mend, naming the flag that does it.
pub fn explain(error: KernelError) -> anyhow::Error {
    let message = match error {
        KernelError::Inputs(_) => format!("--x: {error}"),
        KernelError::OutOfRange("f32") => {
            format!("{error} (--divide-by scales the inputs, and --precision f64 has a wider range)")
        }
        KernelError::OutOfRange(_) => format!("{error} (--divide-by scales the inputs)"),
        KernelError::TooFewDraws(_) => format!("--draws: {error}"),
        KernelError::SimdUnavailable(_) => format!("--simd: {error}"),
        _ => return error.into(),
    };
    BadInput(message).into()
}

/// Which code computed a kernel.
#[derive(Clone, Serialize)]
pub struct PathTaken {
    /// `tuned` or `plain`.
    path: &'static str,
    /// The tuned path's instructions.
    #[serde(skip_serializing_if = "Option::is_none")]
    simd: Option<String>,
    /// Why the plain path ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    path_reason: Option<String>,
}

impl PathTaken {
    pub fn of(kernel: &Kernel) -> Self {
        match kernel.path() {
            Path::Tuned(level) => Self { path: "tuned", simd: Some(level.to_string()), path_reason: None },
            Path::Plain(reason) => Self { path: "plain", simd: None, path_reason: Some(reason.clone()) },
            other => Self { path: "other", simd: None, path_reason: Some(other.to_string()) },
        }
    }
}

impl fmt::Display for PathTaken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} path", self.path)?;
        self.simd.iter().chain(&self.path_reason).try_for_each(|detail| write!(f, ", {detail}"))
    }
}
