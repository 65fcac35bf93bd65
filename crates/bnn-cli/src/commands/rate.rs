//! `bnn rate`: the large-deviation rate of kernels, or of the rescaled output.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bnn_posterior::OutputLayout;
use faer::Mat;
use ldp_rate::{joint_rate, last_kernel_rate, output_rate, posterior_rate};
use serde::Serialize;

use crate::data::{Array, Targets};
use crate::error::refuse;
use crate::flags::positive_number;
use crate::outcome::Outcome;
use crate::rates::{PathArgs, Problem, ProblemArgs, ShownRate, Trust};
use crate::session::Session;

/// The share of a target's largest entry by which it may differ from its transpose.
const ASYMMETRY: f64 = 1e-9;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bnn rate --arch circular-1d --x x.npy --target q.npy --out path.npy")]
#[command(group = clap::ArgGroup::new("asked").required(true).args(["target", "output"]))]
pub struct Args {
    #[command(flatten)]
    problem: ProblemArgs,
    /// The last kernel alone, or every kernel from 2 to the last for their joint rate
    #[arg(long, value_name = "FILE", num_args = 1..)]
    target: Vec<PathBuf>,
    /// The training targets, for the rate under the mean-field posterior
    #[arg(long, value_name = "FILE", requires = "noise_var", conflicts_with = "output")]
    y: Option<PathBuf>,
    /// The variance of the noise on --y
    #[arg(long, value_name = "V", requires = "y", conflicts_with = "output")]
    #[arg(value_parser = positive_number, allow_hyphen_values = true)]
    noise_var: Option<f64>,
    /// The network's output divided by √n, as (inputs, channels, *sites)
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    path: PathArgs,
}

#[derive(Serialize)]
struct Fields {
    #[serde(flatten)]
    rate: ShownRate,
    #[serde(flatten)]
    trust: Trust,
}

pub fn run(args: &Args, session: &Session) -> Result<Outcome> {
    let (problem, outputs) = args.problem.load_with(args.y.as_deref().or(args.output.as_deref()), session)?;
    let outputs = outputs.map(|array| output_matrix(array, &problem)).transpose()?;
    let files = args.path.check(&problem, session)?;
    let Problem { arch, inputs, options, .. } = &problem;
    let progress = session.progress("rate");
    let (title, flags, rate) = if let Some(output) = args.output.as_ref().and(outputs.as_ref()) {
        ("Rate of the output over √n", "--output", output_rate(arch, inputs, output.as_ref(), *options, &progress))
    } else {
        match (&read_targets(&args.target, &problem)?[..], outputs.zip(args.noise_var)) {
            (targets, Some((y, noise_var))) => {
                let rate = posterior_rate(arch, inputs, targets, y.as_ref(), noise_var, *options, &progress);
                ("Rate under the mean-field posterior", "--target and --y", rate)
            }
            ([last], None) => {
                let rate = last_kernel_rate(arch, inputs, last.as_ref(), *options, &progress);
                ("Rate of the last kernel", "--target", rate)
            }
            (targets, None) => ("Joint rate", "--target", joint_rate(arch, inputs, targets, *options, &progress)),
        }
    };
    let rate = rate.map_err(|error| problem.explain(error, flags))?;

    let fields = Fields { rate: ShownRate::of(&rate), trust: Trust::new(&[("rate", &rate.checks)], &rate.doubts) };
    let mut text = fields.rate.text(title);
    if (args.y.is_some() || args.output.is_some()) && rate.dearest_layer().is_some() {
        text += "The layers pay the prior's rate of the path, which leaves out the term for --y or --output.\n";
    }
    let unsaved = files.save(&rate, &mut text)?;
    text += &fields.trust.text();
    Ok(Outcome::new(text, &fields)?.with_warnings(rate.doubts).with_warnings(unsaved))
}

fn read_targets(paths: &[PathBuf], problem: &Problem) -> Result<Vec<Mat<f64>>> {
    let (count, last) = (paths.len(), problem.last_kernel());
    if count != 1 && count != last - 1 {
        let joint = if last > 2 { format!(", or {} (kernels 2 to {last})", last - 1) } else { String::new() };
        refuse!("--target: got {count} targets; expected 1 (the last kernel){joint}");
    }
    paths.iter().zip(last + 1 - count..).map(|(path, kernel)| read_target(path, kernel, problem)).collect()
}

fn read_target(path: &Path, kernel: usize, problem: &Problem) -> Result<Mat<f64>> {
    let target = problem.read_matrix(path, kernel)?;
    let slack = ASYMMETRY * target.norm_max();
    let mut pairs = (0..target.nrows()).flat_map(|i| (0..i).map(move |j| (i, j)));
    if let Some((i, j)) = pairs.find(|&(i, j)| (target[(i, j)] - target[(j, i)]).abs() > slack) {
        let (name, lower, upper) = (path.display(), target[(i, j)], target[(j, i)]);
        refuse!(
            "{name}: the target is not symmetric: entry [{i}, {j}] is {lower} and entry [{j}, {i}] is {upper}; \
             save (q + q.T) / 2"
        );
    }
    Ok(target)
}

/// Values of the network's output, with a kernel's rows and a column for each channel.
fn output_matrix(array: Array, problem: &Problem) -> Result<Mat<f64>> {
    let (count, output) = (problem.inputs.count(), problem.arch.output());
    let values = Targets::from_array(array, count, output)?.values;
    Ok(OutputLayout { examples: count, channels: output.channels, sites: output.sites() }.to_matrix(&values)?)
}
