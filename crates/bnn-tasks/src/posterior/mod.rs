//! The network's Bayesian prediction on new inputs.

mod check;
mod data;
mod gp;
mod iterative;
mod mean_field;
mod prior;
mod request;
mod result;
mod sampled;
mod scores;
mod target_size;

use bnn_io::Result;
use bnn_io::wording::Blame;

use self::data::Task;
pub use self::request::{GpOptions, Likelihood, Method, Request, SamplingOptions};
pub use self::result::{Cholesky, ConjugateGradients, Diagnostics, LeaveOneOut, MeanField, Posterior, Sampled};
pub use self::scores::{Bin, ProbabilityScores, TestScores};
use crate::session::Session;
use crate::{Context, Outcome, WarningKind};

impl Request {
    /// Conditions on the examples, and predicts.
    pub fn run(&self, context: &Context) -> Result<Outcome<Posterior>> {
        self.check()?;
        Session::run(context, self.paths(), |session| self.work(session))
    }

    fn work(&self, session: &Session) -> Result<Posterior> {
        let task = Task::read(self, session)?;
        let mut posterior = match self.method {
            Method::Gp => gp::run(&task),
            Method::Importance => sampled::run(bnn_posterior::importance, &task),
            Method::Smc => sampled::run(bnn_posterior::smc, &task),
            Method::MeanField => mean_field::run(&task),
        }?;
        if self.noise_var.is_some() && self.likelihood.is_for_classes() {
            session
                .warn(WarningKind::UnusedArgument, ["⟦noise_var⟧ was not used: this likelihood has no noise".into()]);
        }
        if let Some(labels) = &task.labels {
            let probability = posterior.probability.as_ref();
            let classes = scores::classes(&posterior.mean, probability);
            let test = task.test_labels.as_ref().map(|truth| TestScores::new(&classes, probability, &truth.classes));
            posterior.test = test.transpose().or_fail()?;
            posterior.predicted = Some(classes.into_iter().map(|class| labels.label(class)).collect());
            posterior.classes = Some(labels.coding.clone());
        }
        Ok(posterior)
    }
}
