//! `posterior --method gp` with a store, in memory and beyond it.

use serde_json::Value;

use crate::support::{Scratch, numbers, pooled_network, wiggles};

const DATA: &str = "posterior --arch net.toml --x x.npy --y y.npy --x-test t.npy";
const GP: &str = "posterior --arch net.toml --x x.npy --y y.npy --x-test t.npy --method gp --noise-var 0.1 --threads 1";

fn with_examples(examples: usize, tests: usize) -> Scratch {
    let (scratch, values) = (Scratch::new(), wiggles(16 * (examples + tests)));
    scratch.write("net.toml", pooled_network(2));
    scratch.save("x.npy", &[examples as u64, 16], &values[..16 * examples]);
    scratch.save("t.npy", &[tests as u64, 16], &values[16 * examples..]);
    scratch.save("y.npy", &[examples as u64, 2], &wiggles(2 * examples));
    scratch
}

/// Asserts that each mean is within its bound of `exact`, and gives the largest bound.
fn largest_bound(found: &Value, exact: &Value) -> f64 {
    assert_eq!((&found["solver"], &exact["solver"]), (&"conjugate-gradients".into(), &"cholesky".into()));
    assert!(found.get("variance").is_none() && found.get("log_evidence").is_none());
    let [means, bounds, truths] = [&found["mean"], &found["mean_error_bound"], &exact["mean"]].map(numbers);
    assert_eq!((means.len(), bounds.len()), (truths.len(), truths.len()));
    for ((mean, truth), bound) in means.iter().zip(&truths).zip(&bounds) {
        assert!((mean - truth).abs() <= *bound, "{mean} is not within {bound} of {truth}");
    }
    bounds.into_iter().fold(0.0, f64::max)
}

#[test]
fn a_store_changes_no_result_and_belongs_to_one_precision() {
    let scratch = with_examples(40, 3);
    let exact = scratch.json(GP);
    for _ in 0..2 {
        let found = scratch.json(&format!("{GP} --store tiles"));
        ["mean", "variance", "log_evidence"].iter().for_each(|key| assert_eq!(found[key], exact[key]));
    }
    scratch.assert_refused(&format!("{GP} --store tiles --precision f32"), &["tiles", "another job"]);
    let single = scratch.json(&format!("{GP} --store single --precision f32"));
    let gaps = numbers(&single["mean"]).into_iter().zip(numbers(&exact["mean"])).map(|(a, b)| (a - b).abs());
    assert!((1e-12..1e-3).contains(&gaps.fold(0.0, f64::max)));
    let bare = scratch.json(&format!("{DATA} --method gp --noise-var 1e-6 --precision f32"));
    assert!(bare["warnings"].to_string().contains("rounding in f32"));
}

#[test]
fn a_fitted_scale_is_the_last_stages_deviation() {
    let scratch = with_examples(40, 3);
    let fitted = scratch.json(&format!("{DATA} --method gp --fit-scale"));
    let [scale, noise] = ["output_scale", "noise_var"].map(|key| numbers(&fitted[key])[0]);
    let with_scale = |scale: f64| {
        let last = format!("\"dense\", weight_var = {:e}", scale * scale);
        scratch.write("net.toml", pooled_network(2).replace("\"dense\"", &last));
        scratch.json(&format!("{DATA} --method gp --noise-var {noise:e}"))
    };
    let same = with_scale(scale);
    for key in ["mean", "variance", "log_evidence"] {
        assert!(numbers(&fitted[key]).iter().zip(numbers(&same[key])).all(|(a, b)| (a - b).abs() < 1e-9), "{key}");
    }
    assert!(numbers(&with_scale(1.5 * scale)["log_evidence"]) < numbers(&fitted["log_evidence"]));
}

#[test]
fn test_inputs_of_a_later_batch_keep_their_places() {
    let scratch = with_examples(10, 1030);
    let all = scratch.json(GP);
    scratch.save("t.npy", &[10, 16], &wiggles(16 * 1040)[16 * 1030..]);
    let last = scratch.json(GP);
    for key in ["mean", "variance"] {
        let (all, last) = (numbers(&all[key]), numbers(&last[key]));
        assert_eq!(all.len(), 2060);
        assert!(all[2040..].iter().zip(last).all(|(a, b)| (a - b).abs() < 1e-12));
    }
}

#[test]
fn flags_that_cannot_serve_are_refused() {
    let scratch = with_examples(40, 3);
    scratch.assert_refused(&format!("{DATA} --method smc --noise-var 1 --store tiles"), &["--store", "--method gp"]);
    scratch.assert_refused(&format!("{GP} --max-memory 500"), &["--max-memory", "500M"]);
    scratch.assert_refused(&format!("{GP} --store tiles --max-memory 1K"), &["--max-memory", "needs about"]);
    scratch.assert_refused(&format!("{GP} --store tiles --tolerance 1"), &["--tolerance", "between 0 and 1"]);
}

#[cfg(target_os = "linux")]
#[test]
fn under_a_cap_smaller_than_the_kernel_the_mean_is_choleskys() {
    let scratch = with_examples(5000, 20);
    let within = |kib: f64, args: &str| {
        let script = format!("ulimit -v {kib:.0} && exec \"$0\" {args}");
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &script, crate::support::BNN]).current_dir(scratch.path("")).output().unwrap()
    };
    // The address space that the idle process reserves depends on the processor, so ask a refusal how much is left.
    let huge = "simulate --arch net.toml --x t.npy --draws 1000000000000 --out k.npy --threads 1";
    let refusal = String::from_utf8(within(3e6, huge).stderr).unwrap();
    let left =
        refusal.split_once(" GiB is available").and_then(|(before, _)| before.rsplit(' ').next()).expect(&refusal);
    let reserved = 3e6 - left.parse::<f64>().unwrap() * 1024.0 * 1024.0;
    // The kernel alone takes 200 MB, and the run is allowed 185.
    let capped = |flags: &str| within(reserved + 180_000.0, &format!("{GP} --json {flags}"));
    let refused = capped("");
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("add --store"), "{refused:?}");
    scratch
        .assert_refused(&format!("{DATA} --method gp --threads 1 --store tiles --max-memory 150M"), &["--noise-var"]);

    let run = capped("--store tiles");
    assert!(run.status.success(), "{run:?}");
    let (found, exact): (Value, _) = (serde_json::from_slice(&run.stdout).unwrap(), scratch.json(GP));
    assert!(found["converged"] == true && numbers(&found["residual"])[0] <= 1e-8);
    assert!(largest_bound(&found, &exact) < 1e-5);

    let hasty = format!("{GP} --store tiles --max-memory 100M --max-iterations 1");
    let found = scratch.json(&hasty);
    assert!(found["converged"] == false && found["warnings"].to_string().contains("--max-iterations"));
    assert!(largest_bound(&found, &exact) > 1e-3);
    assert!(scratch.text(&hasty).starts_with("NOT CONVERGED"));
}
