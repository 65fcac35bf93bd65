//! The `bnn` program.

fn main() -> std::process::ExitCode {
    bnn_cli::main(std::env::args_os().collect(), None).into()
}
