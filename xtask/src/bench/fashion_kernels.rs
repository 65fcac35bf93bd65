//! Gaussian-process classifiers on Fashion-MNIST, and a projection to all of CIFAR-10.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::cmd;

use super::peer::MEASURE;
use super::timing::{self, Case, number};
use super::{Bench, machine};

const PIXELS: usize = 28 * 28;
/// The lower triangle of the 50,000 training images' kernel, and their kernel to the 10,000 test images.
const CIFAR_ENTRIES: f64 = 50_000.0 * 50_001.0 / 2.0 + 50_000.0 * 10_000.0;

#[derive(clap::Parser)]
pub struct Args {
    /// The folder of the four .gz files, where Debian's dataset-fashion-mnist puts them
    #[arg(long, value_name = "DIR", default_value = "/usr/share/datasets/fashion-mnist")]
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
}

pub(super) fn run(bench: &Bench, args: &Args) -> Result<()> {
    let (Bench { shell, bnn, .. }, tests) = (bench, args.test_images);
    println!(
        "| network, f32 | training images | test images | noise variance | seconds | CPU-seconds | peak MB | test accuracy |"
    );
    println!("| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |");
    // Choosing the noise by the evidence takes an eigendecomposition, which would swamp the larger kernel's time.
    for (name, images, noise) in
        [("small-flatten", args.flatten_images, Some("0.01")), ("small-gap", args.gap_images, None)]
    {
        let (network, scratch) = (timing::network(bench, name)?, shell.create_temp_dir()?);
        write_task(bench, args, images, scratch.path())?;
        let _inside = shell.push_dir(scratch.path());
        let command = cmd!(shell, "python3 -c {MEASURE} {bnn} posterior --json --method gp --arch {network} --labels")
            .args("--precision f32 --x x.npy --y y.npy --x-test x-test.npy --y-test y-test.npy".split(' '))
            .args(noise.iter().flat_map(|noise| ["--noise-var", noise]));
        let result: Value = serde_json::from_str(&command.read()?)?;
        let figure = |key| number(&result, key);
        let (noise, seconds, cpu) = (figure("noise_var")?, figure("seconds")?, figure("cpu_seconds")?);
        let accuracy = format!("{:.1}% ± {:.1}", 100.0 * figure("accuracy")?, 100.0 * figure("accuracy_std_error")?);
        let megabytes = figure("bytes")? / 1e6;
        println!(
            "| {name} | {images} | {tests} | {noise:.1e} | {seconds:.1} | {cpu:.1} | {megabytes:.0} | {accuracy} |"
        );
    }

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

/// The first images of each set, with the mean and deviation of the training pixels taken out.
fn write_task(bench: &Bench, args: &Args, images: usize, folder: &Path) -> Result<()> {
    let read = |name: &str, header: usize, count: usize| -> Result<Vec<f32>> {
        let file = args.data.join(format!("{name}-ubyte.gz"));
        let unpacked = cmd!(bench.shell, "gzip -dc {file}").output();
        let bytes = unpacked.context("install Debian's dataset-fashion-mnist, or give --data")?.stdout;
        let values =
            bytes.get(header..header + count).with_context(|| format!("{} has too few images", file.display()));
        Ok(values?.iter().map(|&byte| f32::from(byte)).collect())
    };
    let mut moments = None;
    for (set, count, suffix) in [("train", images, ""), ("t10k", args.test_images, "-test")] {
        let mut pixels = read(&format!("{set}-images-idx3"), 16, count * PIXELS)?;
        let power = |k| pixels.iter().map(|&pixel| f64::from(pixel).powi(k)).sum::<f64>() / pixels.len() as f64;
        let (mean, square) = *moments.get_or_insert_with(|| (power(1), power(2)));
        let deviation = (square - mean * mean).sqrt();
        pixels.iter_mut().for_each(|pixel| *pixel = ((f64::from(*pixel) - mean) / deviation) as f32);
        timing::save(&folder.join(format!("x{suffix}.npy")), &[count, PIXELS], &pixels)?;
        timing::save(
            &folder.join(format!("y{suffix}.npy")),
            &[count],
            &read(&format!("{set}-labels-idx1"), 8, count)?,
        )?;
    }
    Ok(())
}
