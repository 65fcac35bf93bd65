//! What a cluster is asked for.

use std::ffi::OsString;
use std::path::PathBuf;

use super::amounts::{MemorySize, TimeLimit};
use crate::kernel::Definition;

/// Slurm's default for MaxArraySize: the tasks of an array are numbered below it.
pub const DEFAULT_MAX_ARRAY_SIZE: u32 = 1001;
/// What the jobs are called, unless the request says.
pub const DEFAULT_JOB_NAME: &str = "bnn-kernel";

/// Asks for the jobs that compute a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The words that start `bnn` on a node, such as the path of its file.
    pub program: Vec<OsString>,
    /// Which kernel. A network or inputs that are in memory are saved beside the scripts.
    pub kernel: Definition,
    /// The folder of the tiles, which every node must see.
    pub store: PathBuf,
    /// The `.npy` file that the merge job writes. With none, it only completes the store.
    pub out: Option<PathBuf>,
    /// The tasks of the job array, each with one shard.
    pub tasks: u32,
    /// The most tasks that the cluster allows in an array.
    pub max_array_size: u32,
    /// The folder for the scripts and the logs. `None` is `slurm`, in the store.
    pub scripts: Option<PathBuf>,
    /// Whether to submit both jobs with `sbatch`.
    pub submit: bool,
    /// The cores of each task, and so its threads.
    pub cpus: u16,
    /// The time limit of each task and of the merge job.
    pub time: Option<TimeLimit>,
    /// The memory of each.
    pub memory: Option<MemorySize>,
    /// The partition to run in.
    pub partition: Option<String>,
    /// The account to charge.
    pub account: Option<String>,
    /// The name of the jobs.
    pub job_name: String,
}

impl Request {
    /// Tasks of one core, which are written and not submitted.
    pub fn new(program: Vec<OsString>, kernel: Definition, store: impl Into<PathBuf>, tasks: u32) -> Self {
        Self {
            program,
            kernel,
            store: store.into(),
            out: None,
            tasks,
            max_array_size: DEFAULT_MAX_ARRAY_SIZE,
            scripts: None,
            submit: false,
            cpus: 1,
            time: None,
            memory: None,
            partition: None,
            account: None,
            job_name: DEFAULT_JOB_NAME.into(),
        }
    }
}
