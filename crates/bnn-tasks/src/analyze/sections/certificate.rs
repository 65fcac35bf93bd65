//! A proven bound on the error, beside the error that was measured.

use bnn_io::Result;
use bnn_io::data::Labels;
use bnn_io::wording::Blame;
use maud::html;
use pac_bayes::{Guarantee, Settings, certify_gp};
use serde::Serialize;

use crate::analyze::report::{Drawn, Section, bars, figure, table};
use crate::analyze::study::Study;
use crate::numbers::{percent, round_up};

/// What the bound rests on, and no computation can check.
const TAKEN_ON_TRUST: [&str; 3] = [
    "the examples are independent draws from the distribution of interest",
    "the list of classes and the shape of an input were known before the examples were drawn",
    "no more runs were compared than were paid for, counting each network, seed and number of examples",
];

/// A PAC-Bayes bound for a randomised form of the infinite-width classifier.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Certificate {
    /// The bound, its terms, and how δ was spent.
    #[serde(flatten)]
    pub guarantee: Guarantee,
    /// Whether the bound is no better than the error of a uniform guess.
    pub vacuous: bool,
    /// What the bound rests on, and no computation can check.
    pub taken_on_trust: [&'static str; 3],
    /// The error of a uniform guess.
    pub guess_error: f64,
    /// The white noise in the prior.
    pub white_noise: f64,
    /// Of the stochastic classifier, which is what the bound is about.
    pub test_error: f64,
    /// An example's error lies in [0, 1], so its variance is at most that of a coin with the same mean.
    pub test_std_error_at_most: f64,
}

impl Certificate {
    pub(crate) fn of(study: &Study, labels: &Labels, settings: Settings) -> Result<Self> {
        let settings = settings.for_gp(&study.arch).or_fail()?;
        let (train, test) = (study.train(), study.test());
        let certificate = certify_gp(
            study.block(train.clone(), train.clone()).as_ref(),
            &labels.classes[train.clone()],
            study.arch.output().channels,
            &settings,
            &study.progress("certificate"),
        )
        .or_fail()?;
        let (cross, variances) = (study.block(train, test.clone()), study.variances(test.clone()));
        let test_error =
            certificate.classifier.test_error(cross.as_ref(), &variances, &labels.classes[test.clone()]).or_fail()?;
        Ok(Self {
            guarantee: certificate.guarantee,
            vacuous: certificate.guarantee.bound.is_vacuous(labels.count()),
            taken_on_trust: TAKEN_ON_TRUST,
            guess_error: 1.0 - 1.0 / labels.count() as f64,
            white_noise: certificate.classifier.white_noise(),
            test_error,
            test_std_error_at_most: (test_error * (1.0 - test_error) / test.len() as f64).sqrt(),
        })
    }
}

/// A bound as a percentage, never rounded down.
fn percent_up(bound: f64) -> String {
    format!("{}%", round_up((100.0 * bound).next_up().min(100.0), 1))
}

impl Section for Certificate {
    const KEY: &str = "certificate";
    const TITLE: &str = "Certificate";

    fn finding(&self) -> String {
        format!(
            "It is proven that a randomised form of the classifier errs on at most {} of new examples, if yours are \
             independent draws and barring a chance of {}{}. On the test examples it errs on {}.",
            percent_up(self.guarantee.bound.value),
            self.guarantee.delta.total.get(),
            if self.vacuous { ". That is vacuous: a guess does as well" } else { "" },
            percent(self.test_error)
        )
    }

    fn render(&self) -> Drawn {
        let Guarantee { bound, delta, .. } = self.guarantee;
        let errors = [
            ("training error", bound.empirical_error, 0.0, percent_up(bound.empirical_error)),
            ("test error", self.test_error, 2.0 * self.test_std_error_at_most, percent(self.test_error)),
            ("proven bound", bound.value, 0.0, percent_up(bound.value)),
            ("uniform guess", self.guess_error, 0.0, percent(self.guess_error)),
        ];
        let terms = [
            ("training examples m", bound.m.to_string()),
            ("KL(Q‖P), nats", format!("{:.1}", bound.kl)),
            ("confidence term, nats", format!("{:.1}", bound.confidence_term)),
            ("chance of failure δ", delta.total.get().to_string()),
            ("runs paid for", delta.tries.to_string()),
        ];
        Ok(html! {
            p {
                "This PAC-Bayes bound uses no test label. It holds with probability 1 − δ, if "
                (self.taken_on_trust.join("; and if ")) ". It is for a stochastic classifier, which draws "
                "a fresh function from a posterior Q for each prediction. Q is tuned for the bound, so it may err more "
                "often than the posterior mean above."
            }
            div.figures {
                (figure(bars(&errors, "share of wrong answers")?, "Errors of the stochastic classifier. The line on the test error spans two standard errors on each side."))
                (figure(table(["term", "value"], terms.map(|(term, value)| [term.into(), value])), "What went into the bound."))
            }
        })
    }
}
