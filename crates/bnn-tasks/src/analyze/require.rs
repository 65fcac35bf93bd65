//! Giving up a section that cannot be computed for this network or in this time.

/// Fails with the reason, in the manner of `format!`, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($reason:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            bnn_io::fail!($($reason)+);
        }
    }};
}
pub(crate) use require;
