//! The Gaussian process as a family of certificates.

use cnn_arch::{Architecture, Inputs, Monitor};
use faer::Mat;
use serde::{Deserialize, Serialize};

use super::{Context, Family, LimitKernel, Marginals, Predictive};
use crate::{CertifyError, Examples, GpClassifier, GpParameters, Guarantee, Settings, certify_gp};

/// The kernel towards new inputs is computed in batches of about this many entries: 8 MiB.
const BATCH_ENTRIES: usize = 1 << 20;
/// Each batch prepares the certified inputs again, which this many new ones outweigh.
const LEAST_BATCH: usize = 512;

/// Q over an infinite-width network. It is conditioned on the certified inputs, so it keeps them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ProcessPosterior {
    /// Q on those inputs, and the prior's place in its grid.
    pub parameters: GpParameters,
    /// The inputs' values.
    pub inputs: Vec<f64>,
}

/// The kernel, and the settings with its own error in place of any stored figure.
fn kernel<'a>(context: &Context<'a>) -> Result<(&'a dyn LimitKernel, Settings), CertifyError> {
    let kernel =
        context.kernel.ok_or_else(|| CertifyError::Setting("the gp method needs the network's limit kernel".into()))?;
    Ok((kernel, Settings { kernel_error: kernel.relative_error(), ..context.settings }))
}

impl ProcessPosterior {
    pub(super) fn tuned(
        context: &Context,
        examples: &Examples,
        monitor: &dyn Monitor,
    ) -> Result<(Self, Guarantee), CertifyError> {
        let ((kernel, settings), outputs) = (kernel(context)?, context.arch.output().channels);
        let found =
            certify_gp(kernel.among(&examples.inputs)?.as_ref(), &examples.classes, outputs, &settings, monitor)?;
        Ok((
            Self { parameters: found.classifier.parameters().clone(), inputs: examples.inputs.values().to_vec() },
            found.guarantee,
        ))
    }

    fn classifier(&self, context: &Context) -> Result<(Inputs, GpClassifier), CertifyError> {
        let inputs = Inputs::new(context.arch.input(), self.inputs.clone())?;
        let classifier = GpClassifier::new(kernel(context)?.0.among(&inputs)?.as_ref(), self.parameters.clone())?;
        Ok((inputs, classifier))
    }
}

impl Family for ProcessPosterior {
    fn check(&self, arch: &Architecture) -> Result<(), CertifyError> {
        let (outputs, each) = (arch.output().channels, arch.input().values());
        let fits =
            self.parameters.outputs == outputs && self.inputs.len() / each * outputs == self.parameters.means.len();
        if fits { Ok(()) } else { Err(CertifyError::Parameters("its sizes do not fit the architecture")) }
    }

    fn guarantee(
        &self,
        context: &Context,
        examples: &Examples,
        _monitor: &dyn Monitor,
    ) -> Result<Guarantee, CertifyError> {
        if self.inputs != examples.inputs.values() {
            return Err(CertifyError::Parameters("it is conditioned on other inputs than the examples"));
        }
        self.classifier(context)?.1.guarantee(&examples.classes, &kernel(context)?.1)
    }

    fn predictive<'a>(
        &self,
        context: &Context<'a>,
        inputs: &'a Inputs,
        monitor: &dyn Monitor,
    ) -> Result<Box<dyn Predictive + 'a>, CertifyError> {
        let (own, classifier) = self.classifier(context)?;
        let count = inputs.count();
        let batch = (BATCH_ENTRIES / own.count()).max(LEAST_BATCH);
        let mut all = Marginals { means: Mat::zeros(count, self.parameters.outputs), variances: Vec::new() };
        for start in (0..count).step_by(batch) {
            monitor.progress("running the classifier", start as u64, count as u64)?;
            let others = inputs.select(start..count.min(start + batch));
            let (cross, diagonal) = kernel(context)?.0.towards(&own, &others)?;
            let (means, variances) = classifier.marginals(cross.as_ref(), &diagonal)?;
            all.means.subrows_mut(start, others.count()).copy_from(means);
            all.variances.extend(variances);
        }
        Ok(Box::new(all))
    }
}
