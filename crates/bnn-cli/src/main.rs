//! The `bnn` command line: flags, text, progress bars, signals and the exit status around `bnn-tasks`.

mod answer;
mod commands;
mod flags;
mod interrupt;
mod progress;
mod provenance;
mod rates;
mod shell;
mod text;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::flags::GlobalArgs;
use crate::shell::Shell;

/// The exit status for bad input, which is also clap's for bad usage.
const BAD_INPUT: u8 = 2;

/// Kernels, large deviations, posteriors and PAC-Bayes certificates for Bayesian convolutional networks.
#[derive(Parser)]
#[command(name = "bnn", version, after_help = "Start with:\n  bnn analyze\n  bnn analyze --x table.csv --y COLUMN")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: GlobalArgs,
}

/// The one place that picks the exit status: 0 done, 2 bad input or usage, 130 interrupted, 1 anything else.
fn main() -> ExitCode {
    let error = match run() {
        Ok(status) => return status,
        Err(error) => error,
    };
    // With stderr closed too there is nobody left to tell.
    if interrupt::check().is_err() {
        let _ = writeln!(io::stderr(), "interrupted");
        return ExitCode::from(interrupt::STATUS);
    }
    let of_task = error.downcast_ref::<bnn_tasks::Error>();
    let message = of_task.map_or_else(|| format!("{error:#}"), |error| error.message().spell(shell::as_flag));
    let _ = writeln!(io::stderr(), "error: {message}");
    if of_task.is_some_and(bnn_tasks::Error::is_bad_input) { ExitCode::from(BAD_INPUT) } else { ExitCode::FAILURE }
}

/// The command line, with a word on data files under each command that reads them.
fn definition() -> clap::Command {
    Cli::command().mut_subcommands(|command| {
        let reads_data = command.get_arguments().any(|flag| flag.get_id() == "x");
        match command
            .get_after_help()
            .filter(|_| reads_data)
            .map(|examples| format!("{}\n\n{examples}", flags::DATA_HELP))
        {
            Some(help) => command.after_help(help),
            None => command,
        }
    })
}

fn run() -> Result<ExitCode> {
    let mut definition = definition();
    let matches = definition.get_matches_mut();
    let cli = Cli::from_arg_matches(&matches)?;
    let shell = Shell::start().context("cannot listen for Ctrl-C")?;
    let answer = cli.command.run(&cli.global.context(shell))?;
    match answer.print(provenance::record(&definition, &matches)) {
        // A reader that has seen enough, such as `head`, is no failure. Nor does it make an invalid certificate valid.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        printed => printed.context("cannot print the result")?,
    }
    for failure in answer.failures() {
        let _ = writeln!(io::stderr(), "error: {failure}");
    }
    // An interrupted `analyze` still has an answer.
    interrupt::check()?;
    Ok(if answer.failures().is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_that_parse() {
        for command in Cli::command().get_subcommands() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let start = format!("  bnn {}", command.get_name());
            let examples: Vec<&str> = help.lines().filter(|line| line.starts_with(&start)).collect();
            assert!(!examples.is_empty(), "{start} has no example");
            for example in examples {
                let words = example.split_whitespace().take_while(|&word| word != ">");
                assert_eq!(Cli::try_parse_from(words).err().map(|error| error.to_string()), None, "{example}");
            }
        }
    }
}
