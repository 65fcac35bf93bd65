//! Networks whose outputs fade to nothing, so that a sampler would report a variance of 0 with an error of 0.

use cnn_arch::{Architecture, Inputs};

use crate::{FinitePosterior, PosteriorError};

/// The error of a variance comes from its square, which underflows below about this.
const LEAST_VARIANCE: f64 = 1e-145;

/// Refuses what the network's kernel would refuse as underflow.
pub(crate) fn refuse_underflow(arch: &Architecture, inputs: [&Inputs; 2]) -> Result<(), PosteriorError> {
    inputs.into_iter().try_for_each(|inputs| gp_kernel::check_underflow(arch, inputs)).map_err(PosteriorError::Kernel)
}

/// A narrow network can fade long before its kernel does: all the ReLUs of one layer may be off in nearly every draw.
pub(crate) fn warn_if_vanished(found: &mut FinitePosterior, test_inputs: &Inputs) {
    let are_blank = test_inputs.values().iter().all(|&value| value == 0.0);
    if !are_blank && found.variance.iter().all(|&variance| variance < LEAST_VARIANCE) {
        found.converged = false;
        found.warnings.push(format!(
            "the outputs vanish in the networks that were drawn (every variance is below {LEAST_VARIANCE:e}), so distrust \
             the variances and their errors; use wider or fewer layers, or larger weight variances"
        ));
    }
}
