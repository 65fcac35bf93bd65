//! Whether `bnn analyze` keeps to its time budget, from a few rows to all of Fashion-MNIST.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::Value;
use xshell::cmd;

use super::Bench;
use super::peer::MEASURE;
use super::timing::{number, verdict};
use crate::table;

#[derive(clap::Parser)]
pub struct Args {
    /// The budgets to try, in seconds
    #[arg(default_values_t = [10.0, 60.0])]
    budgets: Vec<f64>,
    /// The folder of the four .gz files, where Debian's dataset-fashion-mnist puts them
    #[arg(long, value_name = "DIR", default_value = "/usr/share/datasets/fashion-mnist")]
    data: PathBuf,
}

pub(super) fn run(bench: &Bench, args: &Args) -> Result<()> {
    let (Bench { shell, bnn, .. }, scratch) = (bench, bench.shell.create_temp_dir()?);
    let fashion = ["images-idx3", "labels-idx1"]
        .map(|part| shell.current_dir().join(&args.data).join(format!("train-{part}-ubyte.gz")));
    ensure!(fashion[0].exists(), "install Debian's dataset-fashion-mnist, or give --data");
    let _inside = shell.push_dir(scratch.path());
    let mut cases = Vec::new();
    for rows in [20, 20_000] {
        let file = format!("{rows}.csv");
        shell.write_file(&file, table::wavy(rows, ["a", "b", "y"], |height| height.to_string()))?;
        cases.push((format!("a regression table of {rows} rows"), [file.into(), "y".into()]));
    }
    cases.push(("Fashion-MNIST, 60,000 images".into(), fashion));
    println!("| data | budget, s | seconds | kept | peak MB | examples used | sections left out | accuracy | bound |");
    println!("| --- | ---: | ---: | --- | ---: | ---: | ---: | ---: | ---: |");
    for (name, [x, y]) in &cases {
        for &budget in &args.budgets {
            let time = budget.to_string();
            let run = cmd!(shell, "python3 -c {MEASURE} {bnn} analyze --json --x {x} --y {y} --time-budget {time}");
            let found: Value = serde_json::from_str(&run.ignore_stderr().read()?)?;
            let (seconds, megabytes) = (number(&found, "seconds")?, number(&found, "bytes")? / 1e6);
            let used: usize =
                ["train_rows", "test_rows"].iter().filter_map(|key| found["data"][key].as_array()).map(Vec::len).sum();
            let missing = found["left_out"].to_string().matches("the section").count();
            let accuracy = found["test_accuracy"].as_f64().map_or(String::new(), |share| {
                format!("{share:.3} ± {:.3}", (share * (1.0 - share) / (used / 5) as f64).sqrt())
            });
            let bound =
                found["bound"].as_f64().map_or(String::new(), |bound| format!("{:.3}", (1e3 * bound).ceil() / 1e3));
            let kept = verdict(seconds <= budget);
            println!(
                "| {name} | {budget} | {seconds:.1} | {kept} | {megabytes:.0} | {used} | {missing} | {accuracy} | {bound} |"
            );
        }
    }
    Ok(())
}
