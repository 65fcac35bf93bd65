//! A task takes all its surroundings from its context, and leaves none behind.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bnn_tasks::bnn_io::data::Array;
use bnn_tasks::cnn_arch::{Cancelled, Monitor, Silent};
use bnn_tasks::{Context, Error, Frontend, WarningKind, analyze, kernel, simulate};

use crate::{examples, network};

/// Cancels once a step of this name has begun.
struct CancelAt {
    step: &'static str,
    has_begun: AtomicBool,
}

impl Frontend for CancelAt {
    fn check(&self) -> Result<(), Cancelled> {
        if self.has_begun.load(Ordering::Relaxed) { Err(Cancelled) } else { Ok(()) }
    }

    fn step(&self, name: &str) -> Box<dyn Monitor + '_> {
        self.has_begun.fetch_or(name == self.step, Ordering::Relaxed);
        Box::new(Silent)
    }
}

fn cancelling_at(step: &'static str) -> Context {
    let mut context = Context::default();
    context.frontend = Arc::new(CancelAt { step, has_begun: AtomicBool::new(false) });
    context
}

#[test]
fn tasks_that_run_at_once_keep_their_own_seeds_and_threads() {
    let request = simulate::Request::new(network(), examples(3).0, 500);
    let mean = |seed, threads| {
        let mut context = Context::default();
        context.seed = seed;
        context.threads = NonZeroUsize::new(threads);
        request.run(&context).unwrap().result.mean
    };
    let [first, same_seed, other_seed] = std::thread::scope(|scope| {
        let runs = [(1, 1), (1, 3), (2, 1)].map(|(seed, threads)| scope.spawn(move || mean(seed, threads)));
        runs.map(|run| run.join().unwrap())
    });
    assert_eq!(first, same_seed);
    assert_ne!(first, other_seed);
}

#[test]
fn neither_a_note_nor_a_cancellation_outlives_its_task() {
    let colour = bnn_tasks::cnn_arch::Architecture::from_toml(
        "input={channels=3, shape=[2]}\nlayers=[{type='conv', channels=1, kernel=1}]",
    );
    let channels_last = Array::new("x", vec![1, 2, 3], vec![1.0; 6]).unwrap();
    let noted = kernel::Request::new(kernel::Definition::new(colour.unwrap(), channels_last));
    let context = Context::default();
    assert_eq!(noted.run(&context).unwrap().notes, ["x: shape (1, 2, 3) is read with its channels last"]);

    let plain = kernel::Request::new(kernel::Definition::new(network(), examples(3).0));
    assert!(matches!(plain.run(&cancelling_at("infinite width")), Err(Error::Cancelled)));
    assert!(plain.run(&context).unwrap().notes.is_empty());
}

#[test]
fn the_memory_limit_refuses_a_job_before_it_starts() {
    let request = kernel::Request::new(kernel::Definition::new(network(), examples(2000).0));
    let mut context = Context::default();
    context.memory_limit = Some(1 << 20);
    let error = request.run(&context).unwrap_err();
    assert!(error.is_bad_input() && error.to_string().contains("1.00 MiB is available"), "{error}");
    assert_eq!(error.message().arguments(), ["store", "threads"]);
}

#[test]
fn a_cancelled_analysis_returns_the_sections_that_it_finished() {
    let (x, y) = examples(60);
    let mut request = analyze::Request::default();
    request.arch = Some(network().into());
    request.x = Some(x.into());
    request.y = Some(y.into());
    let outcome = request.run(&cancelling_at("rates")).unwrap();
    let analysis = &outcome.result;
    assert!(analysis.test_accuracy > Some(0.8) && analysis.bound.is_some() && analysis.finite_width.is_some());
    assert_eq!(analysis.unfinished, ["rates", "tails", "finite_posterior"]);
    assert_eq!(outcome.warnings.iter().filter(|warning| warning.kind == WarningKind::LeftOut).count(), 3);
    // No command line can name an array in memory.
    assert!(outcome.saved.is_empty() && !analysis.page.contains("repeats the run"));
}
