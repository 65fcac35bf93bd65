//! `bnn completions`: a script that teaches a shell the commands and their flags.

use anyhow::Result;
use bnn_tasks::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::Cli;
use crate::answer::Answer;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bnn completions bash > ~/.local/share/bash-completion/completions/bnn\n  \
                        bnn completions fish > ~/.config/fish/completions/bnn.fish")]
pub struct Args {
    /// The shell to write for
    shell: Shell,
}

pub fn run(args: &Args, context: &Context) -> Result<Answer> {
    Ok(Answer::of_text("script", completion_script(args.shell), context))
}

/// What `bnn completions` prints for this `shell`.
pub fn completion_script(shell: Shell) -> String {
    // Not straight to stdout, where a closed pipe would make the generator panic.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "bnn", &mut script);
    String::from_utf8_lossy(&script).into()
}
