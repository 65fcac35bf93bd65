//! Why no bound can be given.

/// Input for which no sound bound exists, or a run that was stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CertifyError {
    /// A δ outside (0, 1), or NaN.
    #[error("delta must lie strictly between 0 and 1, got {0}; 0.05 gives 95% confidence")]
    Delta(f64),
    /// An error rate outside [0, 1], or NaN.
    #[error("the empirical error must lie between 0 and 1, got {0}; give a share, not a percentage")]
    EmpiricalError(f64),
    /// A negative or NaN divergence.
    #[error("the KL divergence must be 0 or more, got {0}")]
    Divergence(f64),
    /// A sample too small for the chosen form.
    #[error("this form of the bound needs m of at least {least}, got {found}; langford-seeger holds from m = 1")]
    TooFewExamples {
        /// The least m for which the form holds.
        least: u64,
        /// The m given.
        found: u64,
    },
    /// A name that is not a form of the bound.
    #[error("unknown form {0:?}; expected maurer or langford-seeger")]
    UnknownForm(String),
    /// Two arrays that disagree on a size.
    #[error("expected {expected} {what}, got {found}")]
    Count {
        /// What was counted.
        what: &'static str,
        /// The count that the other arguments imply.
        expected: usize,
        /// The count given.
        found: usize,
    },
    /// None of something that is needed.
    #[error("there are no {0}; at least one is needed")]
    Empty(&'static str),
    /// A class that the output cannot express.
    #[error("example {example} has class {class}, but the output tells apart classes 0 to {}", classes - 1)]
    Class {
        /// The example's index.
        example: usize,
        /// Its class.
        class: usize,
        /// How many classes there are.
        classes: usize,
    },
    /// A matrix that is no covariance, for the stated reason.
    #[error("the kernel is not a covariance in double precision: {0}")]
    Kernel(&'static str),
    /// A kernel so large that its rounding swamps the prior's white noise.
    #[error("the kernel's largest eigenvalue, {0:e}, is too large for the prior's white noise; scale the inputs down")]
    KernelScale(f64),
    /// A network whose infinite-width kernel can only be estimated, so that it is no prior.
    #[error(
        "a gp certificate needs an exact kernel, and one through max_pool, pooling between two activations, or a \
         residual sum with an activation on both sides of it or with correlated sides, is only estimated; use the \
         last-layer method, avg_pool with one activation between convolutions, or pre-activation blocks"
    )]
    SampledKernel,
    /// Stored parameters that describe no posterior, for the stated reason.
    #[error("the stored posterior is damaged: {0}")]
    Parameters(&'static str),
    /// A request that makes no sense.
    #[error("{0}")]
    Setting(String),
    /// Inputs that do not fit the network.
    #[error(transparent)]
    Inputs(#[from] cnn_arch::InputsError),
    /// The monitor asked to stop.
    #[error(transparent)]
    Cancelled(#[from] cnn_arch::Cancelled),
}

/// Checks a bound on the error of a kernel's entries, given as a share of √(Kᵢᵢ Kⱼⱼ).
pub(crate) fn check_kernel_error(share: f64) -> Result<(), CertifyError> {
    if (0.0..1.0).contains(&share) {
        Ok(())
    } else {
        Err(CertifyError::Kernel("the share given for its error is not in [0, 1)"))
    }
}

pub(crate) fn check_count(what: &'static str, expected: usize, found: usize) -> Result<(), CertifyError> {
    if expected == found { Ok(()) } else { Err(CertifyError::Count { what, expected, found }) }
}
