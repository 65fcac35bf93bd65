//! JSON that keeps infinities.

use std::fmt::Display;

use bnn_io::Result;
use bnn_io::wording::{Blame, fail};
use ciborium::Value as Lossless;
use serde::{Serialize, Serializer};
use serde_json::Value;

/// The memory that one number takes on its way to being printed, in the trees that it passes through.
pub(crate) const BYTES_PER_NUMBER: f64 = 256.0;

/// `value` as JSON, with infinite numbers as `"inf"` and `"-inf"`.
///
/// `serde_json` writes them as null, so the value passes through a tree that holds any float.
pub fn to_value(value: &impl Serialize) -> Result<Value> {
    convert(Lossless::serialized(value).or_fail()?)
}

fn convert(value: Lossless) -> Result<Value> {
    Ok(match value {
        Lossless::Float(x) => number(x),
        Lossless::Array(items) => Value::Array(items.into_iter().map(convert).collect::<Result<_>>()?),
        Lossless::Map(entries) => {
            let entry = |(key, value)| match key {
                Lossless::Text(key) => Ok((key, convert(value)?)),
                other => fail!("a JSON key must be text, not {other:?}"),
            };
            Value::Object(entries.into_iter().map(entry).collect::<Result<_>>()?)
        }
        other => serde_json::to_value(other).or_fail()?,
    })
}

/// A finite number as itself, and any other as `"inf"`, `"-inf"` or `"nan"`.
pub fn number(x: f64) -> Value {
    if x.is_finite() { x.into() } else { x.to_string().to_lowercase().into() }
}

/// For `serialize_with`: a value as the text that it shows.
pub(crate) fn as_text<S: Serializer>(value: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn infinities_become_words_at_any_depth() {
        #[derive(Serialize)]
        struct Rates {
            values: Vec<f64>,
            seed: u64,
            missing: Option<f64>,
        }
        let rates = Rates { values: vec![0.1, f64::INFINITY, f64::NEG_INFINITY], seed: u64::MAX, missing: None };
        let expected = json!({"values": [0.1, "inf", "-inf"], "seed": u64::MAX, "missing": null});
        assert_eq!(to_value(&rates).unwrap(), expected);
    }
}
