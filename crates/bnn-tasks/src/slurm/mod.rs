//! A Slurm job array that fills a tile store, and the job that merges it afterwards.

mod amounts;
mod copies;
mod request;
mod scripts;

use std::path::{self, PathBuf};

use bnn_io::Result;
use bnn_io::store::{Job, Store};
use bnn_io::wording::{Blame, Bytes, fail, refuse};
use gp_kernel::{TileSource, Tiling};
use serde::Serialize;

pub use self::amounts::{MemorySize, TimeLimit};
use self::copies::Copies;
pub use self::request::{DEFAULT_JOB_NAME, DEFAULT_MAX_ARRAY_SIZE, Request};
use self::scripts::{ARRAY, MERGE, SUBMIT, sbatch};
use crate::files::{OutputFile, OutputFolder};
use crate::kernel::needs::{self, Destination};
use crate::session::Session;
use crate::{Context, Outcome, WarningKind, checks, quote};

/// What a suggested `memory` adds to the estimate, for the program itself and its threads' buffers.
const PROGRAM_BYTES: u64 = 64 << 20;

/// The jobs that were written.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Jobs {
    /// The tasks of the array.
    pub tasks: usize,
    /// The tiles that they share.
    pub tiles: usize,
    /// `None` if a script could not be saved, in which case nothing was submitted.
    #[serde(flatten)]
    pub scripts: Option<Scripts>,
}

/// Where the scripts are, and what became of them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Scripts {
    /// The job array.
    pub array_script: PathBuf,
    /// The job that completes the store and writes the kernel.
    pub merge_script: PathBuf,
    /// A shell script that submits both.
    pub submit_script: PathBuf,
    /// Slurm's number for the array, if it was submitted.
    pub array_job: Option<u64>,
    /// The same for the merge.
    pub merge_job: Option<u64>,
    /// The folder of the scripts and the logs.
    #[serde(skip)]
    pub folder: PathBuf,
    /// The line that submits them from a shell.
    #[serde(skip)]
    pub submit_command: String,
}

impl Request {
    /// Starts the store, writes the scripts, and submits them if that was asked.
    pub fn run(&self, context: &Context) -> Result<Outcome<Jobs>> {
        checks::count("tasks", Some(self.tasks as usize))?;
        checks::count("max_array_size", Some(self.max_array_size as usize))?;
        checks::count("cpus", Some(self.cpus.into()))?;
        let paths = self.kernel.paths().store(Some(&self.store)).file("out", self.out.as_deref());
        Session::run(context, paths.file("scripts", self.scripts.as_deref()), |session| self.work(session))
    }

    fn work(&self, session: &Session) -> Result<Jobs> {
        OutputFile::check_optional("out", self.out.as_deref(), &session.files)?;
        let loaded = self.kernel.load(Some(&self.store), session)?;
        let job = loaded.job();
        let stored = Store::find(&self.store, job, &session.host)?;
        let tiling = stored.map_or(job.tiles()?.tiling(), |store| store.tiling());
        check_memory(self, job, tiling)?;
        let tiles = tiling.count();
        let tasks = tiles.min(self.tasks.min(self.max_array_size) as usize);
        let folder = path::absolute(self.scripts.clone().unwrap_or_else(|| self.store.join("slurm"))).or_fail()?;
        let copies = Copies::plan(&self.kernel, job, &folder)?;
        let names = [vec![ARRAY, MERGE, SUBMIT], copies.names()].concat();
        let files = OutputFolder::check("scripts", &folder, &names, &session.files)?;
        let texts = scripts::compose(self, &copies.kernel, session.seed, tasks, &folder)?;
        // With the manifest written now, a task refuses input files that changed while it waited.
        Store::open(&self.store, job, &session.host)?;
        if !copies.save(&files) || !texts.iter().all(|(name, text)| files.write(name, text)) {
            return Ok(Jobs { tasks, tiles, scripts: None });
        }
        session.warn(WarningKind::UnusedArgument, fewer_tasks(self, tiles, tasks));

        let mut scripts = Scripts {
            array_script: folder.join(ARRAY),
            merge_script: folder.join(MERGE),
            submit_script: folder.join(SUBMIT),
            array_job: None,
            merge_job: None,
            submit_command: format!("sh {}", quote::for_shell(folder.join(SUBMIT))?),
            folder: folder.clone(),
        };
        if self.submit {
            let array = sbatch(&scripts.array_script, None)?;
            scripts.array_job = Some(array);
            scripts.merge_job = match sbatch(&scripts.merge_script, Some(array)) {
                Ok(merge) => Some(merge),
                Err(error) => fail!("the array was submitted as job {array}, but its merge job was not: {error}"),
            };
        }
        Ok(Jobs { tasks, tiles, scripts: Some(scripts) })
    }
}

/// Refuses a `memory` with which every task, or the merge, would be killed after its wait in the queue.
fn check_memory(request: &Request, job: Job, tiling: Tiling) -> Result<()> {
    let destination = if request.out.is_some() { Destination::StoreAndFile } else { Destination::Store };
    let needed = needs::total_bytes(job, tiling, destination, request.cpus.into());
    if let Some(memory) = request.memory.as_ref().filter(|memory| !memory.covers(needed)) {
        refuse!(
            "⟦memory⟧ {memory}: by the estimate of `bnn kernel --dry-run`, a job needs up to about {}; ask for \
             ⟦memory⟧ {} or more, or use fewer ⟦cpus⟧ or a smaller ⟦tile_size⟧",
            Bytes(needed),
            MemorySize::at_least(needed.saturating_add(PROGRAM_BYTES))
        );
    }
    Ok(())
}

/// Says why there are fewer `tasks` than were asked for.
fn fewer_tasks(request: &Request, tiles: usize, tasks: usize) -> Option<String> {
    let reason = if tasks == tiles {
        format!("there are only {tiles} tiles; a new store with a smaller ⟦tile_size⟧ has more")
    } else {
        format!(
            "Slurm refuses an array larger than its MaxArraySize, so {tasks} tasks share the work; if `scontrol show \
             config` gives a larger one, pass it as ⟦max_array_size⟧"
        )
    };
    (tasks < request.tasks as usize).then(|| format!("⟦tasks⟧ {}: {reason}", request.tasks))
}
