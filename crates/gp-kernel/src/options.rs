//! How a kernel is to be computed.

use std::fmt;
use std::num::NonZeroUsize;

/// Which of a network's two infinite-width kernels is meant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum KernelKind {
    /// K, the covariance of the outputs under the prior.
    #[default]
    Nngp,
    /// The neural tangent kernel Θ: the inner product of the outputs' gradients in the standardised weights and biases.
    Ntk,
}

impl KernelKind {
    /// `"nngp"` or `"ntk"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nngp => "nngp",
            Self::Ntk => "ntk",
        }
    }

    /// The numbers that the recursion carries for each entry: K alone, or K and Θ.
    pub(crate) fn numbers_per_entry(self) -> f64 {
        match self {
            Self::Nngp => 1.0,
            Self::Ntk => 2.0,
        }
    }
}

impl fmt::Display for KernelKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The floating-point type of the tuned engine. The plain recursion always works in `f64`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// About 1e-6 of the largest entry, and two to three times as fast.
    F32,
    /// About 1e-14 of the largest entry.
    #[default]
    F64,
}

impl Precision {
    /// `"f32"` or `"f64"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A set of vector instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SimdLevel {
    /// One number at a time.
    Scalar,
    /// 128 bits, on 64-bit Arm.
    Neon,
    /// 256 bits, on x86-64.
    Avx2,
    /// 512 bits, on x86-64.
    Avx512,
}

impl SimdLevel {
    /// The levels that this processor has, from the narrowest.
    pub fn available() -> Vec<Self> {
        [Self::Scalar, Self::Neon, Self::Avx2, Self::Avx512].into_iter().filter(|level| level.is_available()).collect()
    }

    /// The widest level that this processor has.
    pub fn best() -> Self {
        Self::available().pop().unwrap_or(Self::Scalar)
    }

    pub(crate) fn is_available(self) -> bool {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => pulp::x86::V4::is_available(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => pulp::x86::V3::is_available(),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => pulp::aarch64::Neon::is_available(),
            other => other == Self::Scalar,
        }
    }
}

impl fmt::Display for SimdLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Scalar => "scalar",
            Self::Neon => "NEON",
            Self::Avx2 => "AVX2",
            Self::Avx512 => "AVX-512",
        })
    }
}

/// Settings of a [`Kernel`](crate::Kernel). Start from `default()` and change fields.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct KernelOptions {
    /// Which kernel.
    pub kind: KernelKind,
    /// Estimate the kernel from wide random networks, whose first stages have at least this many channels between them.
    /// The cost is then linear in the inputs, apart from one matrix product, and the error falls as the inverse root of this.
    pub features: Option<NonZeroUsize>,
    /// The type that the tuned engine, and those random networks, work in.
    pub precision: Precision,
    /// The instructions to use. `None` takes the best.
    pub simd: Option<SimdLevel>,
    /// Use the plain recursion even where the tuned engine would serve.
    pub plain: bool,
    /// Scrambles the quasi-Monte Carlo points of a block with no closed form, such as `max_pool`.
    pub seed: u64,
}
