//! Runs every folder under `tests/reference` that holds a `case.json`.
//!
//! A case says where its values came from (`about`), gives a command line (`args`, with `$OUT` for a scratch file)
//! and one or more of: JSON values within tolerances (`expect`), an array that `$OUT` must match (`array`), or a
//! pattern for the message of a refusal (`error`). A value that names another key as `stated` is allowed four times
//! the error under that key as well.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::support::{Scratch, load, numbers};

#[test]
fn every_reference_case_passes() {
    let cases = find_cases(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/reference"));
    assert!(!cases.is_empty());
    let fault = |folder: &PathBuf| run_case(folder).err().map(|fault| format!("{}: {fault:#}", folder.display()));
    let faults: Vec<_> = cases.iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{} of {} cases failed:\n{}", faults.len(), cases.len(), faults.join("\n"));
}

fn find_cases(folder: &Path) -> Vec<PathBuf> {
    if folder.join("case.json").is_file() {
        return vec![folder.to_owned()];
    }
    let children = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    children.filter(|path| path.is_dir()).flat_map(|path| find_cases(&path)).collect()
}

fn run_case(folder: &Path) -> Result<()> {
    let case: Value = serde_json::from_slice(&fs::read(folder.join("case.json"))?)?;
    let scratch = Scratch::new();
    let out = scratch.path("out.npy");
    let args = case["args"].as_array().context("no args")?.iter().filter_map(Value::as_str);
    let args = args.map(|arg| arg.replace("$OUT", &out.to_string_lossy()));
    let run = scratch.command("--json").args(args).current_dir(folder).output()?;
    let message = String::from_utf8_lossy(&run.stderr);

    if let Some(pattern) = case["error"].as_str() {
        ensure!(run.status.code() == Some(2), "{}: {message}", run.status);
        ensure!(
            fancy_regex::Regex::new(&format!("(?i){pattern}"))?.is_match(&message)?,
            "{pattern} is not in {message}"
        );
        return Ok(());
    }
    ensure!(run.status.success(), "{}: {message}", run.status);
    ensure!(case["expect"].is_object() || case["array"].is_object(), "the case expects nothing");
    let result: Value = serde_json::from_slice(&run.stdout)?;
    for (key, expected) in case["expect"].as_object().into_iter().flatten() {
        let field = |key: &str| result.get(key).with_context(|| format!("no key {key}"));
        let stated = expected["stated"].as_str().map(field).transpose()?.map(numbers).unwrap_or_default();
        compare(field(key)?, expected, &stated).context(key.clone())?;
    }
    if let Some(file) = case["array"]["file"].as_str() {
        let ((shape, values), (expected_shape, expected)) = (load(&out), load(&folder.join(file)));
        ensure!(shape == expected_shape, "shape {shape:?}, expected {expected_shape:?}");
        let largest = expected.iter().fold(0.0, |largest, x| x.abs().max(largest));
        let allowed = largest * case["array"]["rel"].as_f64().context("no rel")?;
        within(&values, &expected, |_, _| allowed)?;
    }
    Ok(())
}

fn compare(got: &Value, expected: &Value, stated: &[f64]) -> Result<()> {
    let limit = |key: &str, default| expected[key].as_f64().unwrap_or(default);
    let values = numbers(got);
    let Some(exact) = expected.get("value") else {
        let range = limit("min", f64::NEG_INFINITY)..=limit("max", f64::INFINITY);
        ensure!(!values.is_empty() && values.iter().all(|x| range.contains(x)), "{got} is outside {range:?}");
        return Ok(());
    };
    ensure!(shape(got) == shape(exact), "shape {:?}, expected {:?}", shape(got), shape(exact));
    let own_error = |index: usize| 4.0 * stated.get(index).unwrap_or(&0.0);
    within(&values, &numbers(exact), |index, want| {
        limit("abs", 0.0) + limit("rel", 0.0) * want.abs() + own_error(index)
    })
}

fn shape(value: &Value) -> Vec<usize> {
    std::iter::successors(value.as_array(), |items| items.first()?.as_array()).map(Vec::len).collect()
}

fn within(values: &[f64], expected: &[f64], allowed: impl Fn(usize, f64) -> f64) -> Result<()> {
    ensure!(values.len() == expected.len(), "{} values, expected {}", values.len(), expected.len());
    for (index, (got, want)) in values.iter().zip(expected).enumerate() {
        let close = want.is_finite() && (got - want).abs() <= allowed(index, *want);
        ensure!(got == want || close, "entry {index} is {got}, expected {want}");
    }
    Ok(())
}
