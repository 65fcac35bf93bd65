//! `--method importance` and `--method smc`: the finite network, by sampling.

use std::time::Duration;

use anyhow::{Context, Result};
use bnn_posterior::{
    Bernoulli, Draws, FinitePosterior, Gaussian, Likelihood, PosteriorError, Problem, SamplerOptions, Score, Softmax,
    StudentT,
};
use cnn_arch::{Monitor, Stage};

use super::findings::Findings;
use super::task::Task;
use super::{Args, LikelihoodName, spelling};
use crate::data::npz;
use crate::error::{Blame, refuse};
use crate::files::OutputFile;
use crate::session::Session;
use crate::{json, memory, weights};

const DEFAULT_DEGREES: f64 = 4.0;
const DEFAULT_KEPT_DRAWS: usize = 1000;
/// Neither sampler returns more chains.
const MOST_CHAINS: f64 = 8.0;
/// The most numbers that SMC's particles and tallies take up.
const PARTICLE_VALUES: f64 = 4e7;
/// The version of the layout of `--out`.
const DRAWS_VERSION: u32 = 1;

type Sampler = fn(Problem, SamplerOptions, &dyn Monitor) -> Result<FinitePosterior, PosteriorError>;

pub fn run(sampler: Sampler, args: &Args, task: &Task, session: &Session) -> Result<Findings> {
    let likelihood = likelihood(args, task.layout().channels)?;
    let options = options(args, session)?;
    let draws_file = OutputFile::check_optional("--out", args.out.as_deref(), &session.files)?;
    let network_file = OutputFile::check_optional("--save-network", args.save_network.as_deref(), &session.files)?;
    require_memory(task, options.keep_draws, session)?;
    let targets = match &task.labels {
        Some(labels) if args.likelihood.is_for_classes() => labels.classes.iter().map(|&class| class as f64).collect(),
        _ => task.layout().to_array(|row, channel| task.targets[(row, channel)]),
    };
    let problem = Problem::new(&task.arch, &task.inputs, &targets, likelihood.as_ref(), &task.test_inputs)
        .blame(args.y.display())?;
    let method = spelling(args.method);
    let posterior = sampler(problem, options, &session.progress(&method)).blame(format!("--method {method}"))?;

    let kept = || posterior.samples.as_ref().context("the sampler kept no draws");
    if let Some(file) = draws_file {
        save_draws(&file, kept()?, &task.shape, posterior.converged)?;
    }
    if let Some(file) = network_file {
        let network = kept()?.networks.first().context("the sampler kept no network")?;
        file.write(|writer| weights::write(writer, &task.arch, network))?;
    }
    Ok(findings(posterior))
}

fn likelihood(args: &Args, channels: usize) -> Result<Box<dyn Likelihood>> {
    Ok(match args.likelihood {
        LikelihoodName::Gaussian => Box::new(Gaussian::new(args.required_noise_var()?).blame("--noise-var")?),
        LikelihoodName::StudentT => {
            let degrees = args.degrees_of_freedom.unwrap_or(DEFAULT_DEGREES);
            Box::new(StudentT::new(degrees, args.required_noise_var()?).blame("--noise-var")?)
        }
        LikelihoodName::Bernoulli if channels == 1 => Box::new(Bernoulli),
        LikelihoodName::Softmax if channels > 1 => Box::new(Softmax),
        LikelihoodName::Bernoulli => {
            refuse!("--likelihood bernoulli needs one output channel, and the network has {channels}; use softmax")
        }
        LikelihoodName::Softmax => {
            refuse!("--likelihood softmax needs an output channel for each class, and the network has 1; use bernoulli")
        }
    })
}

fn options(args: &Args, session: &Session) -> Result<SamplerOptions> {
    let mut options = SamplerOptions::default();
    options.seed = session.seed;
    options.target_ess = args.target_ess.unwrap_or(options.target_ess);
    options.most_draws = args.draws;
    options.time_limit = args.time_limit.map(Duration::try_from_secs_f64).transpose().blame("--time-limit")?;
    options.keep_draws = match args.out {
        Some(_) => args.keep_draws.unwrap_or(DEFAULT_KEPT_DRAWS),
        None => usize::from(args.save_network.is_some()),
    };
    Ok(options)
}

/// Refuses a job if finite networks on these inputs, and `kept_draws` of each chain, would not fit in memory.
pub fn require_memory(task: &Task, kept_draws: usize, session: &Session) -> Result<()> {
    let arch = &task.arch;
    let (examples, tests) = (task.inputs.count() as f64, task.test_inputs.count() as f64);
    let features = |stage: &Stage| stage.fan_in() as f64 * stage.output().sites() as f64;
    let maps: f64 = arch.stages().iter().map(|stage| stage.output().values() as f64).sum();
    let last = arch.last_stage();
    let solved = (last.fan_in() as f64).min(examples * last.output().sites() as f64);
    let parameters = arch.parameter_count() as f64;
    // A thread holds the maps before and after each activation, their gradients, and the last layer's solve.
    let per_thread =
        (examples + tests) * (3.0 * maps + 2.0 * features(last)) + 3.0 * solved * solved + 4.0 * parameters;
    let shared = (examples + tests) * features(&arch.stages()[0]) + 8.0 * parameters + PARTICLE_VALUES;
    // Kept draws are held as they arrive, then in order, then as a file. Up to six arrays are printed.
    let per_output = 8.0 * (160.0 + 4.0 * MOST_CHAINS * kept_draws as f64) + 6.0 * json::BYTES_PER_NUMBER;
    let bytes =
        8.0 * (session.threads as f64 * per_thread + shared) + tests * arch.output().values() as f64 * per_output;
    let job = format!("a posterior of {parameters} parameters from {examples} inputs to {tests}");
    let fix = if kept_draws > 1 { "--keep-draws, inputs or --threads" } else { "inputs or --threads" };
    memory::require(bytes, &job, &format!("use fewer {fix}, or a smaller --width"))
}

/// ArviZ takes every array of the file for a variable with chains and draws, so the version goes in the comment.
fn save_draws(file: &OutputFile, draws: &Draws, shape: &[usize], converged: bool) -> Result<bool> {
    let shape = [&[draws.chains, draws.per_chain], shape].concat();
    let comment = serde_json::json!({"format": "bnn draws", "version": DRAWS_VERSION, "converged": converged});
    file.write(|writer| npz::write(writer, &[("output", &shape, &draws.outputs)], &comment.to_string()))
}

fn findings(posterior: FinitePosterior) -> Findings {
    let mut found = Findings::new(posterior.mean);
    found.mean_std_error = posterior.mean_std_error;
    found.variance = posterior.variance;
    found.variance_std_error = posterior.variance_std_error;
    found.probability = posterior.probability;
    found.probability_std_error = posterior.probability_std_error;
    found.converged = Some(posterior.converged);
    found.warnings = posterior.warnings;
    let evidence = Score { value: posterior.log_evidence, std_error: posterior.log_evidence_std_error };
    found.score("log_evidence", "log evidence", evidence);
    found.figure("ess", "effective sample size", posterior.ess);
    found.count("draws", posterior.draws);
    for (key, label, value) in [("pareto_k", "Pareto k", posterior.pareto_k), ("r_hat", "R-hat", posterior.r_hat)] {
        if let Some(value) = value {
            found.figure(key, label, value);
        }
    }
    found
}
