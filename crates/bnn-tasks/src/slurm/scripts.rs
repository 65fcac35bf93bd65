//! The text of the batch scripts, and submitting them.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use bnn_io::Result;
use bnn_io::wording::{Blame, fail, refuse};

use super::amounts::{MemorySize, TimeLimit};
use super::request::Request;
use crate::kernel::Definition;
use crate::quote;

pub const ARRAY: &str = "array.sbatch";
pub const MERGE: &str = "merge.sbatch";
pub const SUBMIT: &str = "submit.sh";
/// Not `afterok`: the merge job computes whatever a killed task left undone.
const DEPENDENCY: &str = "--dependency=afterany:";

/// Each script's name and text. `kernel` is that of the request, with all its parts in files.
pub fn compose(
    request: &Request,
    kernel: &Definition,
    seed: u64,
    tasks: usize,
    folder: &Path,
) -> Result<[(&'static str, String); 3]> {
    let path_flag = |flag: &str, path: &Path| [flag.as_ref(), path.as_os_str()].into_iter().collect::<OsString>();
    let mut words = [&request.program[..], &["kernel".into()]].concat();
    match kernel.settings().words() {
        Ok(flags) => words.extend(flags),
        Err(argument) => refuse!("⟦{argument}⟧ is in memory, where a batch job cannot read it; save it to a file"),
    }
    words.extend([format!("--seed={seed}").into(), format!("--threads={}", request.cpus).into()]);
    words.push(path_flag("--store=", &request.store));
    let words = words.iter().map(quote::for_shell).collect::<Result<Vec<_>>>()?.join(" ");
    let here = env::current_dir().map_err(|error| format!("cannot find the current folder: {error}")).or_fail()?;
    let here = quote::for_shell(here)?;
    let command = format!("\nset -eu\ncd {here}\nexec {words}");

    let logs = quote::for_pattern(folder)?;
    let header = |name: String, log: &str| -> Result<String> {
        let options = [
            ("job-name", Some(name)),
            ("output", Some(format!("{logs}/{log}.log"))),
            // A requeued job keeps its number, and would otherwise erase the log of why it stopped.
            ("open-mode", Some("append".into())),
            ("ntasks", Some("1".into())),
            ("cpus-per-task", Some(request.cpus.to_string())),
            ("time", request.time.as_ref().map(TimeLimit::to_string)),
            ("mem", request.memory.as_ref().map(MemorySize::to_string)),
            ("partition", request.partition.clone()),
            ("account", request.account.clone()),
        ];
        let mut text = String::from("#!/bin/sh\n");
        for (option, value) in options.into_iter().filter_map(|(option, value)| Some((option, value?))) {
            text += &format!("#SBATCH --{option}={}\n", quote::for_sbatch(value)?);
        }
        Ok(text)
    };
    let array = header(request.job_name.clone(), "task-%A-%a")?
        + &format!("#SBATCH --array=0-{}\n{command} --shard=\"$SLURM_ARRAY_TASK_ID/{tasks}\"\n", tasks - 1);
    let out = request.out.as_ref().map(|out| quote::for_shell(path_flag("--out=", out))).transpose()?;
    let merge = header(format!("{}-merge", request.job_name), "merge-%j")?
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
pub fn sbatch(script: &Path, after: Option<u64>) -> Result<u64> {
    let dependency = after.map(|job| format!("{DEPENDENCY}{job}"));
    let run = match Command::new("sbatch").arg("--parsable").args(dependency).arg(script).output() {
        Ok(run) => run,
        Err(error) => fail!("cannot run sbatch for {}; submit from a login node: {error}", script.display()),
    };
    if !run.status.success() {
        fail!("sbatch refused {}: {}", script.display(), String::from_utf8_lossy(&run.stderr).trim());
    }
    // The last line is "JOB" or "JOB;CLUSTER"; a site's wrapper may print others before it.
    let answer = String::from_utf8_lossy(&run.stdout);
    let number = answer.trim().lines().last().and_then(|line| line.split(';').next()?.parse().ok());
    number.ok_or_else(|| format!("expected a job's number from sbatch, got {answer:?}; see squeue")).or_fail()
}
