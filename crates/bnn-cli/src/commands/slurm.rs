//! `bnn slurm`: a job array that fills a tile store, and the job that merges it afterwards.

use std::env;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use bnn_tasks::Context;
use bnn_tasks::slurm::{DEFAULT_JOB_NAME, DEFAULT_MAX_ARRAY_SIZE, Jobs, MemorySize, Request, TimeLimit};

use super::kernel::KernelArgs;
use crate::Launcher;
use crate::answer::Answer;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bnn slurm --arch myrtle10 --x train.npy --store tiles --out k.npy \
                        --tasks 100 --cpus 8 --time 4:00:00 --submit")]
pub struct Args {
    #[command(flatten)]
    kernel: KernelArgs,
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
    #[arg(long)]
    time: Option<TimeLimit>,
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
    #[arg(long, value_name = "NAME", default_value = DEFAULT_JOB_NAME)]
    job_name: String,
}

pub fn run(args: &Args, context: &Context, launcher: Launcher) -> Result<Answer> {
    let program = match launcher {
        Some(words) => words,
        None => vec![env::current_exe().context("cannot find this program's file")?.into()],
    };
    let mut request = Request::new(program, args.kernel.definition(), &args.store, args.tasks);
    request.out = args.out.clone();
    request.max_array_size = args.max_array_size;
    request.scripts = args.scripts.clone();
    request.submit = args.submit;
    request.cpus = args.cpus;
    request.time = args.time.clone();
    request.memory = args.memory.clone();
    request.partition = args.partition.clone();
    request.account = args.account.clone();
    request.job_name = args.job_name.clone();
    Answer::new(&request.run(context)?, context, text)
}

fn text(jobs: &Jobs) -> String {
    let sizes = format!("{} tiles in {} tasks.", jobs.tiles, jobs.tasks);
    let Some(scripts) = &jobs.scripts else { return sizes + " Nothing was submitted, since a script is missing." };
    let next = match scripts.array_job.zip(scripts.merge_job) {
        Some((array, merge)) => format!("Submitted the array as job {array}, and the merge as job {merge}."),
        None => format!("Submit them with: {}", scripts.submit_command),
    };
    format!("{sizes} The scripts and logs are in {}\n{next}", scripts.folder.display())
}
