//! The scripts of `bnn slurm`, run by a shell. `cargo xtask slurm` runs them on a real Slurm.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{wiggles, with_network};

const SLURM: &str = "slurm --arch net.toml --x x.npy --store s --tile-size 2 --tasks 3";

#[test]
fn the_scripts_keep_odd_names_as_text_and_the_merge_makes_up_for_a_lost_task() {
    let scratch = with_network();
    let odd = "-it's a \"name\" $HOME `b` 5%; #";
    let job = "--arch net.toml --x x.npy --precision f32 --divide-by 0.3 --layer 1";
    let mut slurm = scratch.command(&format!("slurm {job} --tile-size 2 --tasks 3 --scripts jobs --time 1:00:00"));
    slurm.args([format!("--store={odd}"), format!("--out={odd}.npy"), format!("--job-name={odd}")]);
    assert!(slurm.output().unwrap().status.success());
    let array = fs::read_to_string(scratch.path("jobs/array.sbatch")).unwrap();
    for line in ["--array=0-2", "--time=1:00:00", r#"--job-name="-it's a \"name\" $HOME `b` 5%; #""#] {
        assert!(array.contains(&format!("\n#SBATCH {line}\n")), "{array}");
    }
    for (script, task) in [("jobs/array.sbatch", "0"), ("jobs/array.sbatch", "2"), ("jobs/merge.sbatch", "")] {
        let run = Command::new("sh").arg(scratch.path(script)).env("SLURM_ARRAY_TASK_ID", task).output().unwrap();
        assert!(run.status.success(), "{run:?}");
    }
    scratch.text(&format!("kernel {job} --out plain.npy"));
    assert!(fs::read(scratch.path(&format!("{odd}.npy"))).unwrap() == fs::read(scratch.path("plain.npy")).unwrap());
}

#[test]
fn the_merge_is_submitted_to_follow_the_array_however_that_ends() {
    let scratch = with_network();
    scratch.write("sbatch", "#!/bin/sh\necho \"$@\" >> calls\necho '41;cluster'\n");
    fs::set_permissions(scratch.path("sbatch"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut by_script = Command::new("/bin/sh");
    by_script.arg("s/slurm/submit.sh").current_dir(scratch.path("."));
    for mut submit in [scratch.command(&format!("{SLURM} --submit")), by_script] {
        let run = submit.env("PATH", scratch.path(".")).output().unwrap();
        assert!(run.status.success(), "{run:?}");
        let calls = fs::read_to_string(scratch.path("calls")).unwrap();
        let [array, merge] = calls.lines().collect::<Vec<_>>()[..] else { panic!("{calls}") };
        assert!(array.ends_with("array.sbatch") && merge.ends_with("merge.sbatch"), "{calls}");
        assert!(merge.contains("--dependency=afterany:41 "), "{calls}");
        fs::remove_file(scratch.path("calls")).unwrap();
    }
}

#[test]
fn bad_options_are_refused_before_anything_is_written() {
    let scratch = with_network();
    scratch.assert_refused(&format!("{SLURM} --time soon"), &["--time", "4:00:00"]);
    scratch.assert_refused(&format!("{SLURM} --memory 1.5G"), &["--memory", "4G"]);
    scratch.assert_refused(&format!("{SLURM} --scripts a\\b"), &["backslash"]);
    let run = scratch.command(SLURM).args(["--account", "two\nlines"]).output().unwrap();
    assert_eq!(run.status.code(), Some(2));
    assert!(!scratch.path("s").exists());
}

#[test]
fn an_array_stays_within_the_size_that_slurm_allows() {
    let scratch = with_network();
    scratch.save("x.npy", &[50, 1, 4, 4], &wiggles(800));
    let slurm = "slurm --arch net.toml --x x.npy --store s --tile-size 1";
    for (flags, tasks, is_cut) in [
        ("--tasks 1001", 1001, false),
        ("--tasks 1200", 1001, true),
        ("--tasks 1200 --max-array-size 5000", 1200, false),
    ] {
        let result = scratch.json(&format!("{slurm} {flags}"));
        assert_eq!(result["tasks"], tasks);
        assert_eq!(result["warnings"].to_string().contains("MaxArraySize"), is_cut, "{flags}");
        let array = fs::read_to_string(scratch.path("s/slurm/array.sbatch")).unwrap();
        assert!(array.contains(&format!("--array=0-{}\n", tasks - 1)) && array.contains(&format!("_ID/{tasks}\"")));
    }
}

#[test]
fn memory_under_the_estimate_is_refused() {
    let scratch = with_network();
    let job = "--arch net.toml --x x.npy --store s --out k.npy";
    let estimate = &scratch.json(&format!("kernel {job} --threads 3 --dry-run"))["estimate"];
    let kibibytes = estimate["memory_bytes"].as_u64().unwrap().div_ceil(1024);
    let slurm = |memory: &str| format!("slurm {job} --tasks 1 --cpus 3 --memory {memory}");
    for memory in [format!("{}K", kibibytes - 1), "1".into()] {
        scratch.assert_refused(&slurm(&memory), &[&format!("--memory {memory}:"), "M or more"]);
    }
    // To Slurm, a bare number is megabytes, and 0 is all of the node's memory.
    for memory in [format!("{kibibytes}K"), kibibytes.div_ceil(1024).to_string(), "0".into(), "4gb".into()] {
        scratch.text(&slurm(&memory));
    }
    assert!(fs::read_to_string(scratch.path("s/slurm/merge.sbatch")).unwrap().contains("\n#SBATCH --mem=4G\n"));
}

#[test]
fn a_requeued_job_adds_to_its_log() {
    let scratch = with_network();
    scratch.text(SLURM);
    for script in ["s/slurm/array.sbatch", "s/slurm/merge.sbatch"] {
        assert!(fs::read_to_string(scratch.path(script)).unwrap().contains("\n#SBATCH --open-mode=append\n"));
    }
}
