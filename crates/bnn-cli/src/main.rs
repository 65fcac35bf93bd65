//! The `bnn` command line: flags, files, progress and reports around the library crates.

mod analyze;
mod certificate_file;
mod commands;
mod data;
mod error;
mod files;
mod flags;
mod interrupt;
mod json;
mod kernels;
mod memory;
mod named_paths;
mod notes;
mod outcome;
mod progress;
mod provenance;
mod rates;
mod report;
mod session;
mod stages;
mod store;
mod weights;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::files::Files;
use crate::interrupt::Signals;
use crate::session::{GlobalArgs, Session};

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
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::from(if error::is_bad_input(&error) { 2 } else { 1 })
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
    let signals = Signals::listen().context("cannot listen for Ctrl-C")?;
    let files = Files::new(named_paths::all(&definition, &matches), signals);
    let session = Session::start(&cli.global, provenance::record(&definition, &matches), files)?;
    let answered = answer(&cli.command, &session);
    let unsaved = session.files.failures();
    for failure in &unsaved {
        let _ = writeln!(io::stderr(), "error: {failure}");
    }
    answered.map(|()| if unsaved.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Does the work and prints its result.
fn answer(command: &Command, session: &Session) -> Result<()> {
    let outcome = command.run(session)?;
    // A command may outlive a step that was cancelled; what it has then is not the result that was asked for.
    if !outcome.survives_interrupt() {
        interrupt::check()?;
    }
    let verdict = interrupt::check().map_err(Into::into).and(outcome.verdict());
    match outcome.print(session) {
        // A reader that has seen enough, such as `head`, is no failure. Nor does it make an invalid certificate valid.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => verdict,
        printed => printed.context("cannot print the result").and(verdict),
    }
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
