//! The posterior of a network of four tanh units on eight points of a sine, beside that of its Gaussian process.

use anyhow::{Result, ensure};

use super::plot::{Axis, BLUE, INK, Mark, ORANGE, Plot, Series};
use super::runs::{Runs, numbers};

/// The network and the inputs of the worked example in docs/posteriors.md.
const NETWORK: &str = r#"
input = { channels = 1, shape = [] }
layers = [
  { type = "dense", channels = 4, weight_var = 2.0, bias_var = 1.0 },
  { type = "tanh" },
  { type = "dense", channels = 1 },
]
"#;
const INPUTS: [f64; 8] = [-2.0, -1.6, -1.2, -0.8, 0.8, 1.2, 1.6, 2.0];

pub fn picture(runs: &Runs) -> Result<String> {
    let examples = INPUTS.map(|x| (x, (2.0 * x).sin()));
    let grid: Vec<f64> = (-30..=30).map(|tenths| f64::from(tenths) / 10.0).collect();
    runs.write("curve.toml", NETWORK)?;
    runs.write_table("x.csv", &examples.map(|(x, _)| [x]))?;
    runs.write_table("y.csv", &examples.map(|(_, y)| [y]))?;
    runs.write_table("grid.csv", &grid.iter().map(|&x| [x]).collect::<Vec<_>>())?;

    let mut series = Vec::new();
    for (method, name, colour) in [("gp", "infinite width", ORANGE), ("smc", "width 4", BLUE)] {
        let posterior = runs.bnn(&format!(
            "posterior --method {method} --arch curve.toml --x x.csv --y y.csv --x-test grid.csv --noise-var 0.01"
        ))?;
        ensure!(posterior["converged"] != false, "{method} did not converge");
        let (means, variances) = (numbers(&posterior, "mean")?, numbers(&posterior, "variance")?);
        let curve = |deviations: f64| -> Vec<(f64, f64)> {
            (0..grid.len()).map(|i| (grid[i], means[i] + deviations * variances[i].sqrt())).collect()
        };
        let outline = curve(2.0).into_iter().chain(curve(-2.0).into_iter().rev()).collect();
        series.push(Series::new(format!("{name} ({method})"), colour, Mark::Line, curve(0.0)));
        series.push(Series::new("± 2 standard deviations", colour, Mark::Band, outline));
    }
    series.push(Series::new("training examples", INK, Mark::Dots, examples.to_vec()));
    let x = Axis { label: "input", range: -3.0..3.0 };
    let y = Axis { label: "output", range: -2.0..2.0 };
    Plot { x, y, series }.to_svg()
}
