//! The infinite-width prior, and what its kernel's own errors may do to a posterior.

use bnn_io::Result;
use bnn_posterior::Gaussian;
use cnn_arch::{Architecture, Inputs};
use gp_kernel::{Kernel, KernelOptions, Precision};

use crate::session::Session;

/// The noise variance hides rounding that is this many times smaller.
const HIDING_MARGIN: f64 = 10.0;

/// A network's kernel, with the options that it was made with.
pub struct Prior {
    pub kernel: Kernel,
    pub options: KernelOptions,
}

impl Prior {
    pub fn new(arch: &Architecture, precision: Precision, seed: u64) -> Result<Self> {
        let mut options = KernelOptions::default();
        options.precision = precision;
        options.seed = seed;
        Ok(Self { kernel: Kernel::new(arch, options)?, options })
    }

    /// Refuses a kernel that would not fit in memory, beside `other_bytes`.
    pub fn require_memory(&self, other_bytes: f64, session: &Session) -> Result<()> {
        let bytes = self.kernel.working_bytes(session.threads) as f64 + other_bytes;
        session.host.require_memory(bytes, "this network's kernel", "use fewer ⟦threads⟧, or pool earlier")
    }

    /// Says so if the noise is too small to hide the rounding of a kernel in single precision, times `gain`.
    /// `variances` is the kernel's diagonal on `inputs`.
    pub fn single_precision_warning(
        &self,
        inputs: &Inputs,
        variances: &[f64],
        noise: Gaussian,
        gain: f64,
    ) -> Option<String> {
        let share = self.kernel.single_precision_error(inputs);
        // Independent errors of this share in the entries make a matrix of about this norm.
        let rounding = gain * share * faer::ColRef::from_slice(variances).norm_l2();
        (noise.variance() < HIDING_MARGIN * rounding).then(|| {
            format!(
                "rounding in f32 may move the kernel's eigenvalues by {rounding:.1e}, which a noise variance of \
                 {:.1e} does not hide, and no error reported here includes that; check with ⟦precision⟧ f64",
                noise.variance()
            )
        })
    }

    pub fn sampling_warning(&self) -> Option<String> {
        let text = "the kernel is sampled, through max_pool or through pooling between two activations, and the \
                    variances leave out that error; compare runs with different ⟦seed⟧ to see its size";
        (!self.kernel.is_exact()).then(|| text.to_owned())
    }
}
