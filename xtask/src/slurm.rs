//! Runs the jobs of `bnn slurm` on a real one-node Slurm, with one task killed and one requeued on the way.

use std::fs::{self, File};
use std::net::{TcpListener, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, TempDir, cmd};

/// Slow enough on the bundled digits that a task can be caught at work.
const NETWORK: &str = r#"input = { channels = 1, shape = [8, 8] }
layers = [
  { type = "conv", channels = 8, kernel = 3, padding = "same", weight_var = 2.0 },
  { type = "relu" },
  { type = "conv", channels = 8, kernel = 3, padding = "same", weight_var = 2.0 },
  { type = "relu" },
  { type = "global_avg_pool" },
  { type = "dense", channels = 1 },
]"#;
/// Tries the quoting, for the shell and for `#SBATCH`, on the real thing.
const AWKWARD_NAME: &str = "it's \"100%a\" $HOME #1";
/// Of the 435 tiles, the last of three shards starts a little before this one.
const LAST_TASKS_TILE: &str = "s/tiles/0/300.tile";

#[derive(clap::Args)]
pub struct Args {
    /// Try this binary, in place of building one
    #[arg(long, value_name = "FILE")]
    bnn: Option<PathBuf>,
}

pub fn run(shell: &Shell, args: Args) -> Result<()> {
    let (bnn, _) = crate::release_binary(shell, args.bnn)?;
    let slurm = Slurm::start(shell)?;
    try_jobs(shell, &bnn, slurm.folder.path())
}

fn try_jobs(shell: &Shell, bnn: &Path, folder: &Path) -> Result<()> {
    let digits = shell.current_dir().join("crates/bnn-tasks/assets/digits-x.npy");
    let _inside = shell.push_dir(shell.create_dir(folder.join(AWKWARD_NAME))?);
    shell.write_file("net.toml", NETWORK)?;
    shell.copy_file(digits, "x.npy")?;
    let job = ["--arch=net.toml", "--x=x.npy", "--divide-by=16"];
    let options = ["--tasks=3", "--tile-size=64", "--time=10", "--partition=main", "--job-name", AWKWARD_NAME];
    let submit = cmd!(shell, "{bnn} slurm {job...} {options...} --store s --out merged.npy --submit --json");
    let submitted: Value = serde_json::from_str(&submit.read()?)?;
    let (array, merge) = (submitted["array_job"].to_string(), submitted["merge_job"].to_string());

    wait_for("task 0 to save a tile", 120, || Ok(shell.path_exists("s/tiles/0/0.tile")))?;
    cmd!(shell, "scancel --signal=KILL {array}_0").run()?;
    requeue(shell, &format!("{array}_2"))?;
    wait_for("the jobs to end", 600, || is_queue_empty(shell))?;

    let log = shell.read_file(format!("s/slurm/merge-{merge}.log"))?;
    print!("{log}");
    ensure!(log.contains("Saved in"), "the merge job failed");
    ensure!(!log.contains(": 0 computed"), "task 0 finished before it could be killed");
    for task in [1, 2] {
        let log = shell.read_file(format!("s/slurm/task-{array}-{task}.log"))?;
        ensure!(log.contains(&format!("Shard {task}/3 has")), "task {task} failed: {log}");
    }
    let log = shell.read_file(format!("s/slurm/task-{array}-2.log"))?;
    ensure!(log.contains("interrupted"), "task 2 did not stop cleanly, or lost the log of its first run: {log}");
    cmd!(shell, "{bnn} kernel {job...} --out plain.npy").ignore_stdout().run()?;
    let merged = shell.read_binary_file("merged.npy")?;
    ensure!(merged == shell.read_binary_file("plain.npy")?, "the merged kernel differs from a plain run's");
    println!(
        "Task 0 was killed, task 2 requeued, and all {} bytes of the merged kernel equal a plain run's.",
        merged.len()
    );
    Ok(())
}

/// Puts a task back in the queue once it is at work, as a preemption does.
fn requeue(shell: &Shell, task: &str) -> Result<()> {
    wait_for("the last task to save a tile", 300, || Ok(shell.path_exists(LAST_TASKS_TILE)))?;
    cmd!(shell, "scontrol requeue {task}").run()?;
    Ok(())
}

/// Our own daemons, which are stopped when this is dropped. They share a terminal's Ctrl-C with this process.
struct Slurm<'a> {
    shell: &'a Shell,
    daemons: Vec<Child>,
    is_up: bool,
    folder: TempDir,
}

impl<'a> Slurm<'a> {
    fn start(shell: &'a Shell) -> Result<Self> {
        ensure!(cmd!(shell, "id -u").read()? == "0", "Slurm's daemons need root");
        // They would override the scripts, or send the jobs to another cluster.
        let is_slurms =
            |name: &String| ["SLURM_", "SBATCH_", "SCANCEL_", "SQUEUE_"].iter().any(|s| name.starts_with(s));
        let mut names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let set = names.find(|name| is_slurms(name) && name != "SLURM_CONF");
        ensure!(set.is_none(), "unset {} first", set.unwrap_or_default());
        // Slurm listens either everywhere or at the address of the host's name.
        let (name, host) = (cmd!(shell, "hostname").read()?, cmd!(shell, "hostname -s").read()?);
        ensure!(
            (name.as_str(), 0).to_socket_addrs()?.filter(|found| found.is_ipv4()).all(|found| found.ip().is_loopback()),
            "{name} is not a loopback address; use: unshare --uts sh -c 'hostname localhost && cargo xtask slurm'"
        );

        let mut slurm = Self { shell, daemons: Vec::new(), is_up: false, folder: shell.create_temp_dir()? };
        let folder = slurm.folder.path().to_owned();
        let dir = folder.display();
        let free = [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
        let (controller_port, node_port) = (free[0].local_addr()?.port(), free[1].local_addr()?.port());
        drop(free);
        let cpus = thread::available_parallelism()?.get().min(2);
        let settings = format!(
            "ClusterName=local
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={dir}/munge.sock
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
StateSaveLocation={dir}/state
SlurmdSpoolDir={dir}/spool
SlurmctldPidFile={dir}/ctld.pid
SlurmdPidFile={dir}/d.pid
NodeName=n0 NodeHostname={host} NodeAddr=127.0.0.1 CPUs={cpus}
PartitionName=main Nodes=n0 Default=YES State=UP
"
        );
        shell.write_file(folder.join("slurm.conf"), settings)?;
        shell.set_var("SLURM_CONF", folder.join("slurm.conf"));
        shell.create_dir(folder.join("state"))?;
        shell.create_dir(folder.join("spool"))?;

        cmd!(shell, "mungekey -c -k {folder}/key")
            .run()
            .context("install slurmctld, slurmd, slurm-client and munge")?;
        let files = [("key-file", "key"), ("socket", "munge.sock"), ("pid-file", "munge.pid"), ("seed-file", "seed")];
        let files = files.map(|(flag, file)| format!("--{flag}={dir}/{file}"));
        slurm.spawn(cmd!(shell, "munged --foreground --force {files...}").into())?;
        wait_for("munged", 30, || slurm.check_alive().map(|()| folder.join("munge.sock").exists()))?;
        slurm.spawn(cmd!(shell, "slurmctld -D").into())?;
        slurm.spawn(cmd!(shell, "slurmd -D -N n0").into())?;
        let state = cmd!(shell, "sinfo --noheader --format=%t").ignore_status().ignore_stderr();
        wait_for("the node", 90, || slurm.check_alive().and_then(|()| Ok(state.read()? == "idle")))?;
        slurm.is_up = true;
        Ok(slurm)
    }

    fn log(&self) -> PathBuf {
        self.folder.path().join("daemons.log")
    }

    fn spawn(&mut self, mut command: Command) -> Result<()> {
        let log = File::options().create(true).append(true).open(self.log())?;
        let daemon = command.stdout(log.try_clone()?).stderr(log).spawn();
        self.daemons.push(daemon.with_context(|| format!("cannot start {}", command.get_program().display()))?);
        Ok(())
    }

    fn check_alive(&mut self) -> Result<()> {
        let is_alive = self.daemons.iter_mut().all(|daemon| matches!(daemon.try_wait(), Ok(None)));
        ensure!(is_alive, "a daemon ended:\n{}", fs::read_to_string(self.log())?);
        Ok(())
    }
}

impl Drop for Slurm<'_> {
    // Each step is tried whatever became of the one before.
    fn drop(&mut self) {
        if self.is_up {
            let _ = cmd!(self.shell, "scancel --partition=main").quiet().run();
            let _ = wait_for("the queue to empty", 40, || is_queue_empty(self.shell));
        }
        for daemon in self.daemons.iter_mut().rev() {
            if matches!(daemon.try_wait(), Ok(None)) {
                let id = daemon.id().to_string();
                let _ = cmd!(self.shell, "sh -c 'kill $0' {id}").quiet().run();
                let _ = wait_for("a daemon to end", 10, || Ok(daemon.try_wait()?.is_some()));
                let _ = daemon.kill();
                let _ = daemon.wait();
            }
        }
    }
}

fn is_queue_empty(shell: &Shell) -> Result<bool> {
    thread::sleep(Duration::from_millis(500));
    Ok(cmd!(shell, "squeue --noheader").read()?.is_empty())
}

fn wait_for(what: &str, seconds: u64, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_done()? {
        ensure!(start.elapsed().as_secs() < seconds, "waited {seconds} s for {what}");
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
