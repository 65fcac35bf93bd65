//! Reasons to doubt a result, or to look at it twice.

use bnn_io::{FileWarning, FileWarningKind};

/// Something that the user should hear of, beside a result.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// What it is about.
    pub kind: WarningKind,
    /// What happened and what to do, for a person. The wording may change between releases.
    pub text: String,
}

/// What a [`Warning`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WarningKind {
    /// A rate, a probability or a width failed a check, or its search did not finish.
    Untrusted,
    /// A sampler or a solver stopped short, or its diagnostics are poor.
    NotConverged,
    /// Rounding, single precision or jitter may have moved the result.
    Rounding,
    /// The kernel is sampled, and the stated errors leave that out.
    SampledKernel,
    /// The targets are not of a size that the prior expects.
    TargetSize,
    /// The evidence was still rising at an end of the range of noise variances.
    NoiseAtEdge,
    /// Some class has too few examples to learn from and to test on.
    RareClass,
    /// A part of the result is missing, for want of time or memory or because it is not defined.
    LeftOut,
    /// An argument had no effect, or less than was asked.
    UnusedArgument,
    /// A dry run found that the job would not fit in memory.
    Memory,
    /// A file may not have been read as the user meant.
    File(FileWarningKind),
}

impl From<FileWarning> for Warning {
    fn from(warning: FileWarning) -> Self {
        Self { kind: WarningKind::File(warning.kind), text: warning.text }
    }
}
