//! `bnn slurm`: a job array that fills a tile store, and the job that merges it afterwards.

mod quote;
mod size;

use std::env;
use std::ffi::OsString;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use gp_kernel::{TileSource, Tiling};
use indicatif::HumanBytes;
use serde::Serialize;
use serde_json::json;

use self::size::MemorySize;
use super::kernel::RequestArgs;
use super::kernel::needs::{self, Destination};
use crate::error::refuse;
use crate::files::{OutputFile, OutputFolder};
use crate::outcome::Outcome;
use crate::session::Session;
use crate::store::{Job, Store};

const ARRAY: &str = "array.sbatch";
const MERGE: &str = "merge.sbatch";
const SUBMIT: &str = "submit.sh";
/// Not `afterok`: the merge job computes whatever a killed task left undone.
const DEPENDENCY: &str = "--dependency=afterany:";
/// Slurm's default for MaxArraySize: the tasks of an array are numbered below it.
const DEFAULT_MAX_ARRAY_SIZE: u32 = 1001;
/// What a suggested `--memory` adds to the estimate, for the program itself and its threads' buffers.
const PROGRAM_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bnn slurm --arch myrtle10 --x train.npy --store tiles --out k.npy \
                        --tasks 100 --cpus 8 --time 4:00:00 --submit")]
pub struct Args {
    #[command(flatten)]
    request: RequestArgs,
    /// The folder of the tiles, which every node must see
    #[arg(long, value_name = "DIR")]
    store: PathBuf,
    /// The .npy file that the merge job writes [default: it only completes the store]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The tasks of the job array, each with one shard
    #[arg(long, visible_alias = "shards", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    tasks: u32,
    /// The most tasks that the cluster allows in an array: MaxArraySize in `scontrol show config`
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_ARRAY_SIZE)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    max_array_size: u32,
    /// The folder for the scripts and the logs [default: slurm, in the store]
    #[arg(long, value_name = "DIR")]
    scripts: Option<PathBuf>,
    /// Submit both jobs with sbatch
    #[arg(long)]
    submit: bool,
    /// The cores of each task, and so its threads
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=4096))]
    cpus: u16,
    /// The time limit of each task and of the merge job, such as 90, 4:00:00 or 2-12
    #[arg(long, value_parser = time_limit)]
    time: Option<String>,
    /// The memory of each task and of the merge job, such as 500M or 4G
    #[arg(long, visible_alias = "mem", value_name = "SIZE")]
    memory: Option<MemorySize>,
    /// The partition to run in
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,
    /// The account to charge
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// The name of the jobs
    #[arg(long, value_name = "NAME", default_value = "bnn-kernel")]
    job_name: String,
}

#[derive(Serialize)]
struct Fields {
    tasks: usize,
    tiles: usize,
    array_script: PathBuf,
    merge_script: PathBuf,
    submit_script: PathBuf,
    /// Slurm's numbers, with `--submit`.
    array_job: Option<u64>,
    merge_job: Option<u64>,
}

pub fn run(args: &Args, session: &Session) -> Result<Outcome> {
    OutputFile::check_optional("--out", args.out.as_deref(), &session.files)?;
    let request = args.request.load(session.seed)?;
    let job = request.job();
    let tiling = Store::find(&args.store, job, &session.files)?.map_or(job.tiles()?.tiling(), |store| store.tiling());
    check_memory(args, job, tiling)?;
    let tiles = tiling.count();
    let tasks = tiles.min(args.tasks.min(args.max_array_size) as usize);
    let folder = path::absolute(args.scripts.clone().unwrap_or_else(|| args.store.join("slurm")))?;
    let scripts = OutputFolder::check("--scripts", &folder, &[ARRAY, MERGE, SUBMIT], &session.files)?;
    let texts = compose(args, session.seed, tasks, &folder)?;
    // With the manifest written now, a task refuses input files that changed while it waited.
    Store::open(&args.store, job, &session.files)?;
    if !texts.iter().all(|(name, text)| scripts.write(name, text)) {
        let text = format!("{tiles} tiles in {tasks} tasks. Nothing was submitted, since a script is missing.");
        return Outcome::new(text, &json!({"tasks": tasks, "tiles": tiles}));
    }

    let [array_script, merge_script, submit_script] = [ARRAY, MERGE, SUBMIT].map(|name| folder.join(name));
    let mut fields =
        Fields { tasks, tiles, array_script, merge_script, submit_script, array_job: None, merge_job: None };
    let mut text = format!("{tiles} tiles in {tasks} tasks. The scripts and logs are in {}\n", folder.display());
    if args.submit {
        let array = sbatch(&fields.array_script, None)?;
        let merge = sbatch(&fields.merge_script, Some(array))
            .with_context(|| format!("the array was submitted as job {array}, but its merge job was not"))?;
        text += &format!("Submitted the array as job {array}, and the merge as job {merge}.");
        (fields.array_job, fields.merge_job) = (Some(array), Some(merge));
    } else {
        text += &format!("Submit them with: sh {}", quote::for_shell(&fields.submit_script)?);
    }
    Ok(Outcome::new(text, &fields)?.with_warnings(fewer_tasks(args, tiles, tasks)))
}

/// Refuses a `--memory` with which every task, or the merge, would be killed after its wait in the queue.
fn check_memory(args: &Args, job: Job, tiling: Tiling) -> Result<()> {
    let destination = if args.out.is_some() { Destination::StoreAndFile } else { Destination::Store };
    let needed = needs::total_bytes(job, tiling, destination, args.cpus.into());
    if let Some(memory) = args.memory.as_ref().filter(|memory| !memory.covers(needed)) {
        refuse!(
            "--memory {memory}: by the estimate of `bnn kernel --dry-run`, a job needs up to about {}; ask for \
             --memory {} or more, or use fewer --cpus or a smaller --tile-size",
            HumanBytes(needed),
            MemorySize::at_least(needed.saturating_add(PROGRAM_BYTES))
        );
    }
    Ok(())
}

/// Says why there are fewer `tasks` than were asked for.
fn fewer_tasks(args: &Args, tiles: usize, tasks: usize) -> Option<String> {
    let reason = if tasks == tiles {
        format!("there are only {tiles} tiles; a new store with a smaller --tile-size has more")
    } else {
        format!(
            "Slurm refuses an array larger than its MaxArraySize, so {tasks} tasks share the work; if `scontrol show \
             config` gives a larger one, pass it as --max-array-size"
        )
    };
    (tasks < args.tasks as usize).then(|| format!("--tasks {}: {reason}", args.tasks))
}

/// Each script's name and text.
fn compose(args: &Args, seed: u64, tasks: usize, folder: &Path) -> Result<[(&'static str, String); 3]> {
    let path_flag = |flag: &str, path: &Path| [flag.as_ref(), path.as_os_str()].into_iter().collect::<OsString>();
    let mut words = vec![env::current_exe().context("cannot find this program's file")?.into(), "kernel".into()];
    words.extend(args.request.words());
    words.extend([format!("--seed={seed}").into(), format!("--threads={}", args.cpus).into()]);
    words.push(path_flag("--store=", &args.store));
    let words = words.iter().map(quote::for_shell).collect::<Result<Vec<_>>>()?.join(" ");
    let here = quote::for_shell(env::current_dir().context("cannot find the current folder")?)?;
    let command = format!("\nset -eu\ncd {here}\nexec {words}");

    let logs = quote::for_pattern(folder)?;
    let header = |name: String, log: &str| -> Result<String> {
        let options = [
            ("job-name", Some(name)),
            ("output", Some(format!("{logs}/{log}.log"))),
            // A requeued job keeps its number, and would otherwise erase the log of why it stopped.
            ("open-mode", Some("append".into())),
            ("ntasks", Some("1".into())),
            ("cpus-per-task", Some(args.cpus.to_string())),
            ("time", args.time.clone()),
            ("mem", args.memory.as_ref().map(MemorySize::to_string)),
            ("partition", args.partition.clone()),
            ("account", args.account.clone()),
        ];
        let mut text = String::from("#!/bin/sh\n");
        for (option, value) in options.into_iter().filter_map(|(option, value)| Some((option, value?))) {
            text += &format!("#SBATCH --{option}={}\n", quote::for_sbatch(value)?);
        }
        Ok(text)
    };
    let array = header(args.job_name.clone(), "task-%A-%a")?
        + &format!("#SBATCH --array=0-{}\n{command} --shard=\"$SLURM_ARRAY_TASK_ID/{tasks}\"\n", tasks - 1);
    let out = args.out.as_ref().map(|out| quote::for_shell(path_flag("--out=", out))).transpose()?;
    let merge = header(format!("{}-merge", args.job_name), "merge-%j")?
        + &command
        + &out.map_or("\n".into(), |out| format!(" {out}\n"));
    let submit = format!(
        "#!/bin/sh\nset -eu\narray=$(sbatch --parsable {})\nsbatch {DEPENDENCY}\"${{array%%;*}}\" {}\n",
        quote::for_shell(folder.join(ARRAY))?,
        quote::for_shell(folder.join(MERGE))?
    );
    Ok([(ARRAY, array), (MERGE, merge), (SUBMIT, submit)])
}

/// Submits a script, to start once job `after` has ended, and returns its number.
fn sbatch(script: &Path, after: Option<u64>) -> Result<u64> {
    let run = Command::new("sbatch")
        .arg("--parsable")
        .args(after.map(|job| format!("{DEPENDENCY}{job}")))
        .arg(script)
        .output()
        .with_context(|| format!("cannot run sbatch for {}; submit from a login node", script.display()))?;
    if !run.status.success() {
        bail!("sbatch refused {}: {}", script.display(), String::from_utf8_lossy(&run.stderr).trim());
    }
    // The last line is "JOB" or "JOB;CLUSTER"; a site's wrapper may print others before it.
    let answer = String::from_utf8_lossy(&run.stdout);
    let number = answer.trim().lines().last().and_then(|line| line.split(';').next()?.parse().ok());
    number.with_context(|| format!("expected a job's number from sbatch, got {answer:?}; see squeue"))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn time_limit(text: &str) -> Result<String, &'static str> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let is_valid = is_number(days) && clock.splitn(3, ':').all(is_number);
    is_valid.then(|| text.into()).ok_or("expected minutes, H:MM:SS or DAYS-HOURS, such as 90, 4:00:00 or 2-12")
}
