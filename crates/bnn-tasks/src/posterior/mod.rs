//! The network's Bayesian prediction on new inputs.

mod check;
mod data;
mod ensemble;
mod feature_error;
mod feature_space;
mod gp;
mod iterative;
mod mean_field;
mod prior;
mod process;
mod request;
mod result;
mod sampled;
mod scores;
mod stored_process;
mod target_size;

use bnn_io::Result;
use bnn_io::wording::refuse;

use self::data::{Task, Tests};
pub use self::process::GaussianProcess;
pub use self::request::{GpOptions, Likelihood, Method, Request, SamplingOptions};
pub use self::result::{
    Cholesky, ConjugateGradients, Diagnostics, Ensemble, FeatureSpace, LeaveOneOut, MeanField, Posterior, Sampled,
};
pub use self::scores::{Bin, ProbabilityScores, TestScores};
pub use crate::second_draw::FeatureError;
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
        let read_tests = |x_test| Tests::read(&task.training, x_test, self.y_test.as_ref(), &session.host);
        let tests = self.x_test.as_ref().map(read_tests).transpose()?;
        let mut posterior = match (self.method, &tests) {
            (Method::Gp, _) => gp::run(&task, tests.as_ref()),
            (Method::Importance, Some(tests)) => sampled::run(bnn_posterior::importance, &task, tests),
            (Method::Smc, Some(tests)) => sampled::run(bnn_posterior::smc, &task, tests),
            (Method::MeanField, Some(tests)) => mean_field::run(&task, tests),
            (Method::Ntk, Some(tests)) => ensemble::run(&task, tests),
            (method, None) => refuse!("⟦method⟧ {method} needs ⟦x_test⟧, the inputs to predict"),
        }?;
        if self.noise_var.is_some() && self.likelihood.is_for_classes() {
            session
                .warn(WarningKind::UnusedArgument, ["⟦noise_var⟧ was not used: this likelihood has no noise".into()]);
        }
        tests.map(|tests| tests.classify(&mut posterior)).transpose()?;
        Ok(posterior)
    }
}
