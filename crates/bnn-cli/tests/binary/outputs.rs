//! Saving never costs an input, and failing to save never costs the result.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

use crate::support::{BNN, Scratch, pooled_network, wiggles};

const DATA: &str = "--arch net.toml --x x.npy";
const POSTERIOR: &str = "posterior --arch net.toml --x x.npy --y y.npy --x-test new.npy --noise-var 1";
const ANALYZE: &str = "analyze --x x.npy --y y.npy --time-budget 1e-9";
const LINEAR: &str = r#"input = { channels = 2, shape = [] }
layers = [{ type = "dense", channels = 4 }, { type = "dense", channels = 1 }]"#;

fn copy(scratch: &Scratch, fixture: &str, name: &str) {
    fs::create_dir_all(scratch.path(name).parent().unwrap()).unwrap();
    fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(fixture), scratch.path(name)).unwrap();
}

/// A network with closed forms, twelve examples, and inputs for every command.
fn with_files() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("net.toml", LINEAR);
    scratch.save("x.npy", &[12, 2], &wiggles(24));
    scratch.save("y.npy", &[12], &[-1.0, 1.0].repeat(6));
    scratch.save("new.npy", &[1, 2], &[0.5, 1.0]);
    scratch.save("q.npy", &[1, 1], &[2.0]);
    copy(&scratch, "certificates/last-layer.json", "cert.json");
    scratch
}

/// Each command that saves, up to the flag that takes the path.
fn saving_commands() -> [String; 12] {
    [
        format!("kernel {DATA} --out"),
        format!("kernel {DATA} --store s --out"),
        format!("simulate {DATA} --draws 2 --out"),
        format!("simulate {DATA} --draws 2 --outputs"),
        "rate --arch net.toml --x new.npy --target q.npy --out".into(),
        "tail --arch net.toml --x new.npy --stat trace --above 2 --effort 0.01 --out".into(),
        format!("{POSTERIOR} --method importance --draws 100 --out"),
        format!("{POSTERIOR} --method importance --draws 100 --save-network"),
        "posterior --arch net.toml --x new.npy --y q.npy --x-test new.npy --noise-var 1 --method mean-field --kernel-out"
            .into(),
        format!("certify {DATA} --y y.npy --method gp --out"),
        "predict cert.json --x new.npy --out".into(),
        format!("{ANALYZE} --out"),
    ]
}

/// Asserts that `args` are refused for the sake of `input`, and that it is unchanged.
#[track_caller]
fn assert_kept(scratch: &Scratch, args: &str, input: &str) {
    let before = fs::read(scratch.path(input)).unwrap();
    scratch.assert_refused(args, &["save under another name"]);
    assert!(fs::read(scratch.path(input)).unwrap() == before, "bnn {args} changed {input}");
}

#[test]
fn no_command_saves_over_its_inputs() {
    let scratch = with_files();
    let with_a_file = saving_commands().into_iter().filter(|command| !command.starts_with("analyze"));
    for command in with_a_file.chain([format!("slurm {DATA} --store s --tasks 1 --out")]) {
        for input in command.split(' ').filter(|word| scratch.path(word).is_file()) {
            assert_kept(&scratch, &format!("{command} {input}"), input);
        }
    }
}

#[test]
fn an_input_is_known_by_any_spelling_or_link() {
    let scratch = with_files();
    fs::create_dir(scratch.path("sub")).unwrap();
    fs::hard_link(scratch.path("x.npy"), scratch.path("hard.npy")).unwrap();
    symlink("x.npy", scratch.path("soft.npy")).unwrap();
    symlink("..", scratch.path("sub/up")).unwrap();
    let absolute = scratch.path("x.npy").display().to_string();
    for name in ["./x.npy", "sub/../x.npy", "sub/up/x.npy", "sub/up/sub/../x.npy", "hard.npy", "soft.npy", &absolute] {
        assert_kept(&scratch, &format!("kernel {DATA} --out {name}"), "x.npy");
        assert_kept(&scratch, &format!("kernel --arch net.toml --x new.npy --x2 {name} --out x.npy"), "x.npy");
    }
}

#[test]
fn a_file_is_known_behind_a_key_a_column_or_a_statistic() {
    let scratch = with_files();
    copy(&scratch, "saved/plain.npz", "a:b.npz");
    copy(&scratch, "pytorch/f32.safetensors", "w");
    scratch.write("t.csv", "a,b,c\n1,2,3\n");
    assert_kept(&scratch, "kernel --arch net.toml --x a:b.npz:x --out a:b.npz", "a:b.npz");
    assert_kept(&scratch, "kernel --arch net.toml --x t.csv:a,b --out t.csv", "t.csv");
    assert_kept(&scratch, &format!("certify {DATA} --y t.csv:c --method gp --out t.csv"), "t.csv");
    assert_kept(&scratch, &format!("certify {DATA} --y y.npy --method optimized --weights w --out w"), "w");
    assert_kept(&scratch, "tail --arch net.toml --x new.npy --stat linear:q.npy --above 9 --out q.npy", "q.npy");
}

#[test]
fn names_that_a_command_makes_up_are_checked_too() {
    let scratch = with_files();
    fs::copy(scratch.path("q.npy"), scratch.path("path-2.npy")).unwrap();
    assert_kept(&scratch, "rate --arch net.toml --x new.npy --target path-2.npy --out path.npy", "path-2.npy");
    let reports = ["report.json", "report.html", "chosen-arch.toml"].map(|name| (format!("{ANALYZE} --out"), name));
    let slurm = format!("slurm {DATA} --store s --tasks 1 --scripts");
    let scripts = ["array.sbatch", "merge.sbatch", "submit.sh"].map(|name| (slurm.clone(), name));
    for (command, name) in reports.into_iter().chain(scripts) {
        fs::create_dir(scratch.path("out")).unwrap();
        fs::hard_link(scratch.path("x.npy"), scratch.path("out").join(name)).unwrap();
        assert_kept(&scratch, &format!("{command} out"), "x.npy");
        assert_kept(&scratch, &format!("{command} missing/../out"), "x.npy");
        fs::remove_dir_all(scratch.path("out")).unwrap();
    }
}

#[test]
fn two_outputs_cannot_share_a_file() {
    let scratch = with_files();
    scratch.assert_refused(&format!("simulate {DATA} --draws 2 --out a --outputs ./a"), &["same file"]);
    scratch.assert_refused(&format!("slurm {DATA} --store s --tasks 1 --scripts . --out submit.sh"), &["same file"]);
}

#[test]
fn a_folder_keeps_its_pictures_and_takes_other_files() {
    let scratch = Scratch::new();
    copy(&scratch, "saved/kinds/grey.png", "pictures/cat/0.png");
    copy(&scratch, "saved/kinds/grey.png", "original.png");
    symlink("../../original.png", scratch.path("pictures/cat/1.png")).unwrap();
    scratch.write("net.toml", pooled_network(1));
    let kernel = "kernel --arch net.toml --x pictures --resize 4x4 --out";
    for picture in ["pictures/cat/0.png", "original.png"] {
        assert_kept(&scratch, &format!("{kernel} {picture}"), picture);
    }
    assert_kept(&scratch, "analyze --x pictures --out pictures", "original.png");
    for _ in 0..2 {
        scratch.text(&format!("{kernel} pictures/k.npy"));
    }
}

#[test]
fn a_store_keeps_its_own_files_and_takes_others() {
    let scratch = with_files();
    let kernel = format!("kernel {DATA} --store s --out");
    scratch.assert_refused(&format!("{kernel} s"), &["tile store"]);
    fs::create_dir(scratch.path("s")).unwrap();
    scratch.assert_refused(&format!("{kernel} s/manifest.json"), &["tile store"]);
    for _ in 0..2 {
        scratch.text(&format!("{kernel} s/k.npy"));
    }
    fs::hard_link(scratch.path("s/tiles/0/0.tile"), scratch.path("link")).unwrap();
    for own in ["s/manifest.json", "s/tiles/0/0.tile", "link"] {
        assert_kept(&scratch, &format!("{kernel} {own}"), own);
    }
}

#[test]
fn a_report_may_replace_an_earlier_one_whose_folder_it_reads_or_shares_a_name_with() {
    let scratch = with_files();
    scratch.text(ANALYZE);
    scratch.text(&format!("{ANALYZE} --arch bnn-report/chosen-arch.toml"));
    let row = |x: &f64| format!("{x},{}\n", 2.0 * x);
    scratch.write("t.csv", format!("a,b\n{}", wiggles(20).iter().map(row).collect::<String>()));
    for _ in 0..2 {
        scratch.text("analyze --x t.csv --y b --out b --time-budget 1e-9");
    }
}

/// Runs `bnn` where files can be made but not filled, as on a full disk.
fn on_a_full_disk(scratch: &Scratch, args: &str) -> Output {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit -f 0; exec \"$0\" {args}"), BNN]).current_dir(scratch.path("."));
    shell.output().unwrap()
}

#[test]
fn a_result_that_cannot_be_saved_is_printed_with_exit_status_1() {
    let scratch = with_files();
    scratch.text(&format!("kernel {DATA} --store s"));
    fs::create_dir(scratch.path("full")).unwrap();
    let slurm = format!("slurm {DATA} --store s --tasks 1 --submit --scripts");
    for command in saving_commands().into_iter().chain([slurm]) {
        let is_folder = command.starts_with("analyze") || command.starts_with("slurm");
        let args = format!("{command} full{}", if is_folder { "" } else { "/out" });
        let [text, json] = ["", "--json"].map(|flag| on_a_full_disk(&scratch, &format!("{args} {flag}")));
        for run in [&text, &json] {
            assert_eq!(run.status.code(), Some(1), "bnn {args}: {run:?}");
            assert!(String::from_utf8_lossy(&run.stderr).contains("error: cannot write "), "bnn {args}: {run:?}");
        }
        let text = String::from_utf8(text.stdout).unwrap();
        assert!(!text.is_empty() && !text.contains("Saved") && !text.contains("full/"), "bnn {args}: {text}");
        let result: Value = serde_json::from_slice(&json.stdout).unwrap();
        assert!(result["unsaved"][0].as_str().unwrap().contains("full/"), "bnn {args}: {result}");
        assert!(result.get("arch_file").is_none() && result.get("array_script").is_none());
        assert_eq!(fs::read_dir(scratch.path("full")).unwrap().count(), 0, "bnn {args}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn one_failure_changes_neither_the_result_nor_the_other_files() {
    let scratch = with_files();
    let simulate = format!("simulate {DATA} --draws 2 --outputs f.npy");
    let run = scratch.command(&format!("{simulate} --out /dev/full --json")).output().unwrap();
    assert_eq!(run.status.code(), Some(1));
    assert!(scratch.path("f.npy").exists());
    let result: Value = serde_json::from_slice(&run.stdout).unwrap();
    let saved = scratch.json(&simulate);
    assert!(result["mean"] == saved["mean"] && saved.get("unsaved").is_none());
}
