//! The infinite-width kernel, as the `gp` method needs it: exact.

use cnn_arch::{Architecture, Inputs};
use faer::Mat;
use gp_kernel::{Kernel, KernelError, KernelOptions};
use pac_bayes::{CertifyError, LimitKernel};

use crate::Host;
use crate::error::{Result, refuse};

/// A network's kernel that is known not to be sampled, in the form that [`pac_bayes::certify`] takes.
pub struct ExactKernel {
    kernel: Kernel,
    host: Host,
}

impl ExactKernel {
    /// Refuses a network whose kernel is only estimated, or would not fit in memory.
    pub fn new(arch: &Architecture, host: &Host) -> Result<Self> {
        if !arch.has_exact_kernel() {
            refuse!("{}", CertifyError::SampledKernel);
        }
        let kernel = Kernel::new(arch, KernelOptions::default())?;
        let bytes = kernel.working_bytes(rayon::current_num_threads()) as f64;
        host.require_memory(bytes, "this network's kernel", "use fewer ⟦threads⟧, or pool earlier")?;
        Ok(Self { kernel, host: host.clone() })
    }

    /// Roughly the nanoseconds, on one core, of the kernel among so many `inputs` and towards so many `others`.
    pub fn work(&self, inputs: usize, others: usize) -> f64 {
        self.kernel.work(inputs, None) + self.kernel.work(inputs, Some(others))
    }
}

fn unavailable(error: KernelError) -> CertifyError {
    CertifyError::Setting(error.to_string())
}

impl LimitKernel for ExactKernel {
    fn among(&self, inputs: &Inputs) -> Result<Mat<f64>, CertifyError> {
        Ok(self.kernel.matrix(inputs, &self.host.step("training inputs")).map_err(unavailable)?.values)
    }

    fn towards(&self, inputs: &Inputs, others: &Inputs) -> Result<(Mat<f64>, Vec<f64>), CertifyError> {
        let step = self.host.step("test inputs");
        let cross = self.kernel.cross(inputs, others, &step).map_err(unavailable)?;
        Ok((cross.values, self.kernel.diagonal(others, &step).map_err(unavailable)?))
    }
}
