//! Gaussian-process classifiers on Fashion-MNIST, and a projection to all of CIFAR-10.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::Value;
use xshell::cmd;

use super::peer::MEASURE;
use super::timing::{self, Case, number};
use super::{Bench, machine};

const POSTERIOR: &str = "posterior --method gp --labels --y y.npy --x-test x-test.npy --y-test y-test.npy";
pub const DATA: &str = "/usr/share/datasets/fashion-mnist";
pub const PIXELS: usize = 28 * 28;
/// The lower triangle of the 50,000 training images' kernel, and their kernel to the 10,000 test images.
const CIFAR_ENTRIES: f64 = 50_000.0 * 50_001.0 / 2.0 + 50_000.0 * 10_000.0;

#[derive(clap::Parser)]
pub struct Args {
    /// The folder of the four .gz files, where Debian's dataset-fashion-mnist puts them
    #[arg(long, value_name = "DIR", default_value = DATA)]
    data: PathBuf,
    /// How many of the 10,000 test images to predict
    #[arg(long, value_name = "N", default_value_t = 1000)]
    test_images: usize,
    /// The training images of small-flatten
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    flatten_images: usize,
    /// The training images of small-gap
    #[arg(long, value_name = "N", default_value_t = 1000)]
    gap_images: usize,
    /// The memory allowed to small-flatten's second posterior
    #[arg(long, value_name = "SIZE", default_value = "500M")]
    cap: String,
}

pub(super) fn run(bench: &Bench, args: &Args) -> Result<()> {
    let Bench { shell, bnn, .. } = bench;
    println!("| run, f32 | training images | noise variance | seconds | peak MB | test accuracy |");
    println!("| --- | ---: | ---: | ---: | ---: | ---: |");
    let mut notes = Vec::new();
    // Choosing the noise by the evidence takes an eigendecomposition, which would swamp the larger kernel's time.
    for (name, images, noise) in
        [("small-flatten", args.flatten_images, "--noise-var=0.01"), ("small-gap", args.gap_images, "--fit-scale")]
    {
        let (network, scratch) = (timing::network(bench, name)?, shell.create_temp_dir()?);
        write_task(bench, args, images, scratch.path())?;
        let _inside = shell.push_dir(scratch.path());
        let run = |words: &str| -> Result<Value> {
            let words = words.split_whitespace();
            let command = cmd!(shell, "python3 -c {MEASURE} {bnn} {words...} --json --arch {network} --precision f32");
            Ok(serde_json::from_str(&command.args(["--x", "x.npy", "--store", "tiles"]).read()?)?)
        };
        let (estimate, kernel) = (run("kernel --dry-run")?, run("kernel")?);
        let (seconds, megabytes) = (number(&kernel, "seconds")?, number(&kernel, "bytes")? / 1e6);
        println!("| {name}: the training kernel, stored | {images} | | {seconds:.1} | {megabytes:.0} | |");
        let estimated = |key| number(&estimate["estimate"], key);
        let (seconds, megabytes) = (estimated("seconds")?, estimated("memory_bytes")? / 1e6);
        println!("| {name}: what `--dry-run` foresaw | {images} | | {seconds:.1} | {megabytes:.0} | |");

        let posterior = |label: &str, flags: &str| -> Result<Value> {
            let result = run(&format!("{POSTERIOR} {noise} {flags}"))?;
            let figure = |key| number(&result, key);
            let (noise, seconds, megabytes) = (figure("noise_var")?, figure("seconds")?, figure("bytes")? / 1e6);
            let [accuracy, error] = [figure("accuracy")?, figure("accuracy_std_error")?].map(|share| 100.0 * share);
            println!(
                "| {name}: {label} | {images} | {noise:.2} | {seconds:.1} | {megabytes:.0} | {accuracy:.1}% ± {error:.1} |"
            );
            Ok(result)
        };
        let exact = posterior("posterior by Cholesky", "")?;
        if name == "small-flatten" {
            let capped = posterior(
                &format!("posterior with `--max-memory {}`", args.cap),
                &format!("--max-memory {}", args.cap),
            )?;
            let gaps = leaves(&exact["mean"]).into_iter().zip(leaves(&capped["mean"])).map(|(a, b)| (a - b).abs());
            let (gap, Value::String(solver), steps) =
                (gaps.fold(0.0, f64::max), &capped["solver"], &capped["iterations"])
            else {
                bail!("the result names no solver");
            };
            notes.push(format!(
                "Under the cap: {solver}, {steps} steps, and every mean within {gap:.1e} of Cholesky's."
            ));
        }
    }
    println!("\nThe accuracy is on {} test images. {}", args.test_images, notes.concat());

    let myrtle10 = timing::network(bench, "myrtle10")?;
    let core_seconds = Case::new(bench, &myrtle10, "f32").lasting(2.0, 1)?.per_entry() * machine::cores() as f64;
    println!(
        "\nA projection, not a measurement: myrtle10 in f32 took {:.2} core-milliseconds per entry, so the {CIFAR_ENTRIES:.3e} \
         entries for all of CIFAR-10 would take about {:.0} core-hours. The solve is not included.",
        1e3 * core_seconds,
        core_seconds * CIFAR_ENTRIES / 3600.0
    );
    Ok(())
}

/// Every number in nested lists.
fn leaves(value: &Value) -> Vec<f64> {
    value
        .as_array()
        .map_or_else(|| value.as_f64().into_iter().collect(), |items| items.iter().flat_map(leaves).collect())
}

/// The first `count` bytes after the header of one of the data set's files.
pub(super) fn read_idx(bench: &Bench, folder: &Path, name: &str, count: usize) -> Result<Vec<f32>> {
    let file = folder.join(format!("{name}-ubyte.gz"));
    let unpacked = cmd!(bench.shell, "gzip -dc {file}").output();
    let bytes = unpacked.context("install Debian's dataset-fashion-mnist, or give --data")?.stdout;
    // Four bytes, of which the last counts the axes, and then four for each axis.
    let header = 4 * (1 + usize::from(bytes.get(3).copied().unwrap_or(0)));
    let values = bytes.get(header..header + count).with_context(|| format!("{} has too few images", file.display()));
    Ok(values?.iter().map(|&byte| f32::from(byte)).collect())
}

/// The first images of each set, with the mean and deviation of the training pixels taken out.
fn write_task(bench: &Bench, args: &Args, images: usize, folder: &Path) -> Result<()> {
    let read = |name: &str, count: usize| read_idx(bench, &args.data, name, count);
    let mut moments = None;
    for (set, count, suffix) in [("train", images, ""), ("t10k", args.test_images, "-test")] {
        let mut pixels = read(&format!("{set}-images-idx3"), count * PIXELS)?;
        let power = |k| pixels.iter().map(|&pixel| f64::from(pixel).powi(k)).sum::<f64>() / pixels.len() as f64;
        let (mean, square) = *moments.get_or_insert_with(|| (power(1), power(2)));
        let deviation = (square - mean * mean).sqrt();
        pixels.iter_mut().for_each(|pixel| *pixel = ((f64::from(*pixel) - mean) / deviation) as f32);
        timing::save(&folder.join(format!("x{suffix}.npy")), &[count, PIXELS], &pixels)?;
        timing::save(&folder.join(format!("y{suffix}.npy")), &[count], &read(&format!("{set}-labels-idx1"), count)?)?;
    }
    Ok(())
}
