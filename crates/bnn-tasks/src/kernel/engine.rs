//! Saying which code computed a kernel.

use std::fmt;

use gp_kernel::{Kernel, Path};
use serde::Serialize;

/// Which code computed a kernel.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Engine {
    /// `tuned`, `plain` or `features`.
    pub path: &'static str,
    /// The tuned engine's instructions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub simd: Option<String>,
    /// Why the plain recursion ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_reason: Option<String>,
    /// The channels of the random networks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub features: Option<usize>,
}

impl Engine {
    pub(crate) fn of(kernel: &Kernel) -> Self {
        let named = |path| Self { path, simd: None, path_reason: None, features: None };
        match kernel.path() {
            Path::Tuned(level) => Self { simd: Some(level.to_string()), ..named("tuned") },
            Path::Plain(reason) => Self { path_reason: Some(reason.clone()), ..named("plain") },
            Path::Features(channels) => Self { features: Some(*channels), ..named("features") },
            other => Self { path_reason: Some(other.to_string()), ..named("other") },
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} engine", self.path)?;
        let channels = self.features.map(|channels| format!("{channels} channels"));
        self.simd.iter().chain(&self.path_reason).chain(&channels).try_for_each(|detail| write!(f, ", {detail}"))
    }
}
