//! The flags that every command takes, and the state they set up.

use std::num::NonZeroUsize;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::files::Files;
use crate::progress::Progress;

/// Far above any one machine's cores; a mistyped count would otherwise exhaust the system's threads.
const MAX_THREADS: i64 = 4096;

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub struct GlobalArgs {
    /// Print one JSON object on stdout, and nothing else
    #[arg(long, global = true)]
    json: bool,
    /// Seed of all random draws; one seed gives one result on any number of threads
    #[arg(long, global = true, default_value_t = 0)]
    seed: u64,
    /// Worker threads [default: one per core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS))]
    threads: Option<u16>,
}

/// What a command knows of the run it is part of.
pub struct Session {
    /// `--seed`.
    pub seed: u64,
    /// The size of rayon's pool.
    pub threads: usize,
    /// `--json`.
    pub json: bool,
    /// The JSON keys that reproduce this run.
    pub provenance: Map<String, Value>,
    /// What every output is checked against, and written through.
    pub files: Files,
}

impl Session {
    /// Starts the worker threads.
    pub fn start(args: &GlobalArgs, provenance: Map<String, Value>, files: Files) -> Result<Self> {
        let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let threads = args.threads.map_or_else(cores, usize::from);
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build_global()
            .with_context(|| format!("cannot start {threads} threads; ask for fewer with --threads"))?;
        Ok(Self { seed: args.seed, threads, json: args.json, provenance, files })
    }

    /// A monitor for one long step. It draws a bar while it lives, if stderr is a terminal.
    pub fn progress(&self, step: &str) -> Progress {
        Progress::new(step)
    }
}
