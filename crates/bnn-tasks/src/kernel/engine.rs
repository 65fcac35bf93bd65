//! Saying which code computed a kernel.

use std::fmt;

use gp_kernel::{Kernel, Path};
use serde::Serialize;

/// Which code computed a kernel.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Engine {
    /// `tuned` or `plain`.
    pub path: &'static str,
    /// The tuned engine's instructions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub simd: Option<String>,
    /// Why the plain recursion ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_reason: Option<String>,
}

impl Engine {
    pub(crate) fn of(kernel: &Kernel) -> Self {
        match kernel.path() {
            Path::Tuned(level) => Self { path: "tuned", simd: Some(level.to_string()), path_reason: None },
            Path::Plain(reason) => Self { path: "plain", simd: None, path_reason: Some(reason.clone()) },
            other => Self { path: "other", simd: None, path_reason: Some(other.to_string()) },
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} engine", self.path)?;
        self.simd.iter().chain(&self.path_reason).try_for_each(|detail| write!(f, ", {detail}"))
    }
}
