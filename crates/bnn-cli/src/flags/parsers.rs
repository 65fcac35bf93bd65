//! The `value_parser`s that several commands share.

use anyhow::Result;
use bnn_tasks::spelling::Choice;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use pac_bayes::Delta;

/// Takes the word of one of the `choices`.
pub fn one_of<T: Copy + Send + Sync + 'static>(choices: &[Choice<T>]) -> impl TypedValueParser<Value = T> {
    let listed = |&(word, _, help): &Choice<T>| match help {
        "" => PossibleValue::new(word),
        help => PossibleValue::new(word).help(help),
    };
    let choices = choices.to_vec();
    PossibleValuesParser::new(choices.iter().map(listed)).try_map(move |typed| {
        choices
            .iter()
            .find(|(word, ..)| *word == typed)
            .map(|&(_, value, _)| value)
            .ok_or("expected one of the choices")
    })
}

/// Takes a finite number above 0.
pub fn positive_number(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|x: &f64| x.is_finite() && *x > 0.0).ok_or("expected a finite number above 0")
}

/// Takes a whole number from 1.
pub fn positive_count(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&count| count > 0).ok_or("expected a whole number, 1 or more")
}

/// Takes a δ.
pub fn parse_delta(text: &str) -> Result<Delta> {
    Ok(Delta::try_from(text.parse::<f64>()?)?)
}
