//! The speed of `posterior --method smc`: against NUTS on a small problem, and alone on a large one.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::cmd;

use super::peer::MEASURE;
use super::{Bench, machine, peer};

const PROBLEM: &str = "benches/posterior";
const NOISE_VAR: &str = "0.01";
const LARGE_NOISE_VAR: &str = "0.1";
const LARGE_WIDTH: &str = "32";

/// Saves 500 of the embedded digits to train on and 100 others to predict, standardised, in the given folder.
const SPLIT_DIGITS: &str = "
import sys, numpy as np
x, y = (np.load(f'crates/bnn-tasks/assets/digits-{name}.npy') for name in 'xy')
order = np.random.RandomState(0).permutation(len(y))
for suffix, rows in {'': order[:500], '_test': order[500:600]}.items():
    np.save(f'{sys.argv[1]}/x{suffix}.npy', (x[rows] - x.mean()) / x.std())
    np.save(f'{sys.argv[1]}/y{suffix}.npy', y[rows])
";

#[derive(clap::Parser)]
pub struct Args {
    /// Independent runs of smc, whose spread gives its effective sample size
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u64).range(4..))]
    seeds: u64,
    /// The --target-ess of each
    #[arg(long, default_value_t = 2000.0)]
    target_ess: f64,
    /// Warm-up steps of NUTS, which are not timed
    #[arg(long, default_value_t = 300)]
    nuts_warmup: usize,
    /// Draws of NUTS
    #[arg(long, default_value_t = 600)]
    nuts_draws: usize,
    /// Take the speed of NUTS from nuts.json, which another machine measured, in place of running it
    #[arg(long, conflicts_with_all = ["nuts_warmup", "nuts_draws"])]
    stored_nuts: bool,
}

#[derive(clap::Parser)]
pub struct LargeArgs {
    /// The --time-limit of the run
    #[arg(long, value_name = "SECONDS", default_value_t = 600.0)]
    time_limit: f64,
    /// Its --seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub(super) fn run(bench: &Bench, args: &Args) -> Result<()> {
    let (shell, python) = (bench.shell, peer::python(bench, "numpyro")?);
    let stored: Value = serde_json::from_str(&shell.read_file(format!("{PROBLEM}/nuts.json"))?)?;
    let flags = |seed| format!("--noise-var {NOISE_VAR} --threads 1 --target-ess {} --seed {seed}", args.target_ess);
    let runs = (0..args.seeds).map(|seed| smc(bench, &python, Path::new(PROBLEM), &flags(seed)));
    let runs = runs.collect::<Result<Vec<_>>>()?;
    let each = |key| runs.iter().map(|run| number(run, key)).collect::<Result<Vec<_>>>();
    let (means, variances) = (by_prediction(&runs, "mean")?, by_prediction(&runs, "variance")?);
    let ess: Vec<f64> =
        means.iter().zip(&variances).map(|(means, variances)| mean(variances) / variance(means)).collect();
    let seconds = mean(&each("cpu_seconds")?);
    let (median_ess, least_ess) = (median(ess.clone()), ess.into_iter().fold(f64::INFINITY, f64::min));

    // Each run is judged alone, as a user's would be.
    let (nuts_means, nuts_variances) = (list(&stored, "mean")?, list(&stored, "variance")?);
    let distance = |run: usize| {
        median((0..means.len()).map(|i| (means[i][run] - nuts_means[i]).abs() / nuts_variances[i].sqrt()).collect())
    };
    let distances: Vec<f64> = (0..runs.len()).map(distance).collect();

    println!("| sampler | median ESS | least ESS | CPU-seconds | median ESS per CPU-second |");
    println!("| --- | --- | --- | --- | --- |");
    let speed = median_ess / seconds;
    println!("| smc, tempering included | {median_ess:.0} | {least_ess:.0} | {seconds:.1} | {speed:.2} |");
    let (name, nuts) = if args.stored_nuts {
        ("NUTS as stored, from another machine", stored)
    } else {
        let (warmup, draws) = (args.nuts_warmup.to_string(), args.nuts_draws.to_string());
        let peer = cmd!(
            shell,
            "{python} benches/peers/nuts_peer.py --noise-var {NOISE_VAR} --warmup {warmup} --draws {draws}"
        );
        ("NUTS", serde_json::from_str(&peer.read()?)?)
    };
    let nuts_speed = number(&nuts, "median_ess_per_cpu_s")?;
    println!(
        "| {name}, warm-up left out | {:.0} | {:.0} | {:.1} | {nuts_speed:.2} |\n",
        number(&nuts, "median_ess")?,
        number(&nuts, "min_ess")?,
        number(&nuts, "sampling_cpu_s")?
    );
    println!("Ratio: {:.0} (target: 50 or more).", speed / nuts_speed);
    println!(
        "Median distance from the means of nuts.json, in posterior deviations: {:.3} on average over the runs, \
         {:.3} at worst (target: 0.15 or less).",
        mean(&distances),
        distances.iter().copied().fold(0.0, f64::max)
    );
    println!(
        "Of {} runs, {} converged; they reported an ESS of {:.0} on average. The spread gives each prediction's ESS \
         to about {:.0}%.\n",
        runs.len(),
        runs.iter().filter(|run| run["converged"] == true).count(),
        mean(&each("ess")?),
        100.0 * (2.0 / (runs.len() - 1) as f64).sqrt()
    );
    Ok(())
}

pub(super) fn run_large(bench: &Bench, args: &LargeArgs) -> Result<()> {
    let (shell, python) = (bench.shell, peer::python(bench, "numpyro")?);
    let folder = shell.create_dir(bench.target.join("bench/posterior-large"))?;
    cmd!(shell, "{python} -c {SPLIT_DIGITS} {folder}").quiet().run()?;
    let arch = shell.read_file(format!("{PROBLEM}/arch.toml"))?;
    shell.write_file(
        folder.join("arch.toml"),
        arch.replace(r#""dense", channels = 1 "#, r#""dense", channels = 10 "#),
    )?;
    let (LargeArgs { time_limit, seed }, threads) = (args, machine::cores());
    let flags = format!(
        "--width {LARGE_WIDTH} --labels --y-test y_test.npy --noise-var {LARGE_NOISE_VAR} --time-limit {time_limit} \
         --seed {seed} --threads {threads}"
    );
    let run = smc(bench, &python, &folder, &flags)?;
    println!("| median ESS (aim: 100) | largest R-hat | converged | accuracy | seconds | CPU-seconds | peak MB |");
    println!("| --- | --- | --- | --- | --- | --- | --- |");
    println!(
        "| {:.0} | {:.3} | {} | {:.2} | {:.0} | {:.0} | {:.0} |\n",
        number(&run, "ess")?,
        number(&run, "r_hat")?,
        run["converged"],
        number(&run, "accuracy")?,
        number(&run, "seconds")?,
        number(&run, "cpu_seconds")?,
        number(&run, "bytes")? / 1e6
    );
    Ok(())
}

/// One measured run on the problem in `folder`.
fn smc(bench: &Bench, python: &Path, folder: &Path, flags: &str) -> Result<Value> {
    let (shell, bnn) = (bench.shell, &bench.bnn);
    let _inside = shell.push_dir(folder);
    let files = "--arch arch.toml --x x.npy --y y.npy --x-test x_test.npy".split(' ');
    let command = cmd!(shell, "{python} -c {MEASURE} {bnn} posterior --method smc --json {files...}");
    Ok(serde_json::from_str(&command.args(flags.split_whitespace()).read()?)?)
}

fn number(result: &Value, key: &str) -> Result<f64> {
    let infinite = || result[key].as_str()?.parse().ok();
    result[key].as_f64().or_else(infinite).with_context(|| format!("the result has no number {key}"))
}

fn list(result: &Value, key: &str) -> Result<Vec<f64>> {
    serde_json::from_value(result[key].clone()).with_context(|| format!("the result has no list of numbers {key}"))
}

/// For each test prediction, its value in every run.
fn by_prediction(runs: &[Value], key: &str) -> Result<Vec<Vec<f64>>> {
    let lists = runs.iter().map(|run| list(run, key)).collect::<Result<Vec<_>>>()?;
    Ok((0..lists[0].len()).map(|i| lists.iter().map(|list| list[i]).collect()).collect())
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn variance(values: &[f64]) -> f64 {
    let centre = mean(values);
    values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (values.len() - 1) as f64
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}
