//! Living in a shell: completions, colour and pipes.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::process::Stdio;

use crate::support::{Scratch, with_network};

#[test]
fn completions_know_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = Scratch::new().text(&format!("completions {shell}"));
        assert!(script.contains("certify") && script.contains("time-budget"), "{shell}");
    }
}

#[test]
fn no_color_wins_over_forced_colour() {
    let has_colour = |variables: &[(&str, &str)]| {
        let scratch = Scratch::new();
        let run = scratch.command("--help").env_remove("NO_COLOR").envs(variables.iter().copied()).output();
        run.unwrap().stdout.contains(&0x1b)
    };
    assert!(has_colour(&[("CLICOLOR_FORCE", "1")]));
    assert!(!has_colour(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}

#[test]
fn a_closed_pipe_is_forgiven() {
    let scratch = with_network();
    let mut commands = vec!["--help", "arch --json", "completions zsh"];
    commands.extend(cfg!(target_os = "linux").then_some("kernel --arch net.toml --x x.npy --out /dev/stdout"));
    for args in commands {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let run = scratch.command(args).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((run.status.code(), String::from_utf8_lossy(&run.stderr).as_ref()), (Some(0), ""), "{args}");
    }
}

#[test]
fn slips_get_a_suggestion() {
    let scratch = with_network();
    scratch.assert_refused("analyse", &["analyze"]);
    scratch.assert_refused("analyze --time-budgt 5", &["--time-budget"]);
}

/// The arguments that the messages in this file or folder mark, as flags.
fn marked_flags(path: &Path) -> Vec<String> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| marked_flags(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let names = text.split('⟦').skip(1).filter_map(|rest| Some(rest.split_once('⟧')?.0));
    let is_literal = |name: &&str| !name.contains(['{', ' ', '\n']);
    names.filter(is_literal).map(|name| format!("--{}", name.replace(['_', '='], "-"))).collect()
}

#[test]
fn every_argument_that_a_message_names_is_a_flag() {
    let script = Scratch::new().text("completions bash");
    let flags: HashSet<&str> = script.split([' ', '"']).collect();
    for name in ["bnn-io", "bnn-tasks"] {
        let marked = marked_flags(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src"));
        let unknown: Vec<_> = marked.iter().filter(|flag| !flags.contains(flag.as_str())).collect();
        assert!(!marked.is_empty() && unknown.is_empty(), "{name}: {unknown:?}");
    }
}
