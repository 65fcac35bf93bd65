//! The words for a failure of `--method mean-field`.

use bnn_posterior::PosteriorError;
use indicatif::HumanBytes;
use ldp_rate::RateError;

use crate::error::BadInput;

/// Every failure is the user's to mend. The library's cure for a lack of memory is an effort, which has no flag here.
pub fn explain(error: PosteriorError) -> anyhow::Error {
    let message = match error {
        PosteriorError::Rate(RateError::OutOfMemory { needed, available }) => format!(
            "the samples need about {} of memory, and {} is available; use fewer inputs, or pool earlier",
            HumanBytes(needed),
            HumanBytes(available)
        ),
        other => other.to_string(),
    };
    BadInput(format!("--method mean-field: {message}")).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lack_of_memory_is_bad_input_with_a_cure_that_has_a_flag() {
        let error = explain(RateError::OutOfMemory { needed: 2 << 30, available: 1 << 30 }.into());
        assert!(crate::error::is_bad_input(&error));
        let message = error.to_string();
        assert!(message.contains("2.00 GiB of memory") && !message.contains("effort"), "{message}");
    }
}
