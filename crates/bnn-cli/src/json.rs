//! JSON that keeps infinities, and arrays as nested lists.

use anyhow::{Result, bail};
use ciborium::Value as Lossless;
use faer::MatRef;
use serde::Serialize;
use serde_json::Value;

/// The memory that one number takes on its way to being printed, in the trees that it passes through.
pub const BYTES_PER_NUMBER: f64 = 256.0;

/// `value` as JSON, with infinite numbers as `"inf"` and `"-inf"`.
///
/// `serde_json` writes them as null, so the value passes through a tree that holds any float.
pub fn to_value(value: &impl Serialize) -> Result<Value> {
    convert(Lossless::serialized(value)?)
}

fn convert(value: Lossless) -> Result<Value> {
    Ok(match value {
        Lossless::Float(x) => number(x),
        Lossless::Array(items) => Value::Array(items.into_iter().map(convert).collect::<Result<_>>()?),
        Lossless::Map(entries) => {
            let entry = |(key, value)| match key {
                Lossless::Text(key) => Ok((key, convert(value)?)),
                other => bail!("a JSON key must be text, not {other:?}"),
            };
            Value::Object(entries.into_iter().map(entry).collect::<Result<_>>()?)
        }
        other => serde_json::to_value(other)?,
    })
}

/// A finite number as itself, and any other as `"inf"`, `"-inf"` or `"nan"`.
pub fn number(x: f64) -> Value {
    if x.is_finite() { x.into() } else { x.to_string().to_lowercase().into() }
}

/// Row-major `values` as lists nested to `shape`.
pub fn nested(values: &[f64], shape: &[usize]) -> Value {
    match shape {
        [] => number(values[0]),
        [count, inner @ ..] => {
            let step: usize = inner.iter().product();
            (0..*count).map(|i| nested(&values[i * step..(i + 1) * step], inner)).collect()
        }
    }
}

/// A matrix as a list of rows.
pub fn matrix(matrix: MatRef<'_, f64>) -> Value {
    matrix.row_iter().map(|row| row.iter().copied().map(number).collect::<Value>()).collect()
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

    #[test]
    fn nesting_is_row_major() {
        assert_eq!(nested(&[1., 2., 3., 4., 5., 6.], &[3, 1, 2]), json!([[[1., 2.]], [[3., 4.]], [[5., 6.]]]));
    }
}
