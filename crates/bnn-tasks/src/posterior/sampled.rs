//! The `importance` and `smc` methods: the finite network, by sampling.

use std::time::Duration;

use bnn_io::data::npz;
use bnn_io::wording::{Blame, refuse};
use bnn_io::{Result, weights};
use bnn_posterior::{
    Bernoulli, Draws, FinitePosterior, Gaussian, Likelihood, PosteriorError, Problem, SamplerOptions, Softmax, StudentT,
};
use cnn_arch::Monitor;

use super::data::{Task, Tests, Training};
use super::request::{Likelihood as Kind, Request, SamplingOptions};
use super::result::{Diagnostics, Posterior, Sampled};
use crate::files::OutputFile;
use crate::{NdArray, WarningKind, json};

const DEFAULT_DEGREES: f64 = 4.0;
const DEFAULT_KEPT_DRAWS: usize = 1000;
/// Neither sampler returns more chains.
const MOST_CHAINS: f64 = 8.0;
/// The most numbers that SMC's particles and tallies take up.
const PARTICLE_VALUES: f64 = 4e7;
/// The most numbers in the draws of a result, unless more were asked for: 64 MB.
const RETURNED_VALUES: f64 = 8e6;
/// The version of the layout of `out`.
const DRAWS_VERSION: u32 = 1;

type Sampler = fn(Problem, SamplerOptions, &dyn Monitor) -> Result<FinitePosterior, PosteriorError>;

pub fn run(sampler: Sampler, task: &Task, tests: &Tests) -> Result<Posterior> {
    let Task { request, session, .. } = task;
    let sampling = &request.sampling;
    let likelihood = likelihood(request, task.training.layout().channels)?;
    let options = options(sampling, tests, session.seed)?;
    let draws_file = OutputFile::check_optional("out", sampling.out.as_deref(), &session.files)?;
    let network_file = OutputFile::check_optional("save_network", sampling.save_network.as_deref(), &session.files)?;
    require_memory(task, tests, options.keep_draws)?;
    let targets = match &task.training.labels {
        Some(labels) if request.likelihood.is_for_classes() => {
            labels.classes.iter().map(|&class| class as f64).collect()
        }
        _ => task.training.layout().to_array(|row, channel| task.training.targets[(row, channel)]),
    };
    let problem =
        Problem::new(&task.training.arch, &task.training.inputs, &targets, likelihood.as_ref(), &tests.inputs)
            .blame(&request.y)?;
    let method = request.method.to_string();
    let posterior = sampler(problem, options, &session.host.step(&method)).blame(format!("⟦method⟧ {method}"))?;

    let kept = || posterior.samples.as_ref().ok_or("the sampler kept no draws").or_fail();
    if let Some(file) = draws_file {
        save_draws(&file, kept()?, &tests.shape, posterior.converged)?;
    }
    if let Some(file) = network_file {
        let network = kept()?.networks.first().ok_or("the sampler kept no network").or_fail()?;
        file.write(|writer| weights::write(writer, &task.training.arch, network))?;
    }
    Ok(findings(posterior, task, tests))
}

fn likelihood(request: &Request, channels: usize) -> Result<Box<dyn Likelihood>> {
    Ok(match request.likelihood {
        Kind::Gaussian => Box::new(Gaussian::new(request.required_noise_var()?).blame("⟦noise_var⟧")?),
        Kind::StudentT => {
            let degrees = request.sampling.degrees_of_freedom.unwrap_or(DEFAULT_DEGREES);
            Box::new(StudentT::new(degrees, request.required_noise_var()?).blame("⟦noise_var⟧")?)
        }
        Kind::Bernoulli if channels == 1 => Box::new(Bernoulli),
        Kind::Softmax if channels > 1 => Box::new(Softmax),
        Kind::Bernoulli => {
            refuse!("⟦likelihood⟧ bernoulli needs one output channel, and the network has {channels}; use softmax")
        }
        Kind::Softmax => {
            refuse!("⟦likelihood⟧ softmax needs an output channel for each class, and the network has 1; use bernoulli")
        }
    })
}

fn options(sampling: &SamplingOptions, tests: &Tests, seed: u64) -> Result<SamplerOptions> {
    let mut options = SamplerOptions::default();
    options.seed = seed;
    options.target_ess = sampling.target_ess.unwrap_or(options.target_ess);
    options.most_draws = sampling.draws;
    options.time_limit = sampling.time_limit.map(Duration::try_from_secs_f64).transpose().blame("⟦time_limit⟧")?;
    options.keep_draws = match sampling.out {
        Some(_) => sampling.keep_draws.unwrap_or(DEFAULT_KEPT_DRAWS),
        None if sampling.returns_draws => sampling.keep_draws.unwrap_or_else(|| affordable_draws(tests)),
        None => usize::from(sampling.save_network.is_some()),
    };
    Ok(options)
}

/// The draws of each chain that a result holds unasked.
fn affordable_draws(tests: &Tests) -> usize {
    let outputs: usize = tests.shape.iter().product();
    ((RETURNED_VALUES / MOST_CHAINS) as usize / outputs).clamp(1, DEFAULT_KEPT_DRAWS)
}

/// Refuses a job if finite networks on these inputs, and `kept_draws` of each chain, would not fit in memory.
pub fn require_memory(task: &Task, tests: &Tests, kept_draws: usize) -> Result<()> {
    let Task { session, training: Training { arch, .. }, .. } = task;
    let (examples, tests) = (task.training.inputs.count() as f64, tests.inputs.count() as f64);
    let maps: f64 = arch.stages().iter().map(|stage| stage.output().values() as f64).sum();
    let last = arch.last_stage();
    let solved = last.gram_side(task.training.inputs.count());
    let parameters = arch.parameter_count() as f64;
    // A thread holds the maps before and after each activation, their gradients, and the last layer's solve.
    let per_thread =
        (examples + tests) * (3.0 * maps + 2.0 * last.feature_values()) + 3.0 * solved * solved + 4.0 * parameters;
    let shared = (examples + tests) * arch.stages()[0].feature_values() + 8.0 * parameters + PARTICLE_VALUES;
    // Kept draws are held as they arrive, then in order, then as a file. Up to six arrays are printed.
    let per_output = 8.0 * (160.0 + 4.0 * MOST_CHAINS * kept_draws as f64) + 6.0 * json::BYTES_PER_NUMBER;
    let bytes =
        8.0 * (session.threads as f64 * per_thread + shared) + tests * arch.output().values() as f64 * per_output;
    let job = format!("a posterior of {parameters} parameters from {examples} inputs to {tests}");
    let fix = if kept_draws > 1 { "⟦keep_draws⟧, inputs or ⟦threads⟧" } else { "inputs or ⟦threads⟧" };
    session.host.require_memory(bytes, &job, &format!("use fewer {fix}, or a smaller ⟦width⟧"))
}

fn draws_shape(draws: &Draws, predictions: &[usize]) -> Vec<usize> {
    [&[draws.chains, draws.per_chain], predictions].concat()
}

/// ArviZ takes every array of the file for a variable with chains and draws, so the version goes in the comment.
fn save_draws(file: &OutputFile, draws: &Draws, shape: &[usize], converged: bool) -> Result<bool> {
    let shape = draws_shape(draws, shape);
    let comment = serde_json::json!({"format": "bnn draws", "version": DRAWS_VERSION, "converged": converged});
    file.write(|writer| npz::write(writer, &[("output", &shape, &draws.outputs)], &comment.to_string()))
}

fn findings(found: FinitePosterior, task: &Task, tests: &Tests) -> Posterior {
    task.session.warn(WarningKind::NotConverged, found.warnings);
    let diagnostics = Diagnostics::Sampled(Sampled {
        log_evidence: found.log_evidence,
        log_evidence_std_error: found.log_evidence_std_error,
        ess: found.ess,
        draws: found.draws,
        pareto_k: found.pareto_k,
        r_hat: found.r_hat,
    });
    let defined = |values: Vec<f64>| (!values.is_empty()).then(|| tests.predictions(values));
    let kept = found.samples.filter(|_| task.request.sampling.returns_draws);
    let network = kept.as_ref().and_then(|draws| draws.networks.first());
    Posterior {
        network: network.map(|parameters| weights::tensors(&task.training.arch, parameters)),
        samples: kept.map(|draws| NdArray::new(&draws_shape(&draws, &tests.shape), draws.outputs)),
        converged: Some(found.converged),
        mean_std_error: defined(found.mean_std_error),
        variance: defined(found.variance),
        variance_std_error: defined(found.variance_std_error),
        probability: defined(found.probability),
        probability_std_error: defined(found.probability_std_error),
        ..Posterior::new(task.request.method, task.request.likelihood, tests.predictions(found.mean), diagnostics)
    }
}
