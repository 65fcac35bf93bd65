//! The files that a run is given, read off the parsed command line so that no command can forget one.

use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches, Command};

use crate::files::Input;

/// The name of the argument that takes a tile store, in every command.
const STORE: &str = "store";

/// Every path on the command line. Outputs are among them: each is kept clear of what the other flags name.
pub fn all(definition: &Command, matches: &ArgMatches) -> Vec<Input> {
    let Some((name, matches)) = matches.subcommand() else { return Vec::new() };
    let args = definition.find_subcommand(name).into_iter().flat_map(Command::get_arguments);
    args.flat_map(|arg| named_by(arg, matches)).collect()
}

fn named_by(arg: &Arg, matches: &ArgMatches) -> Vec<Input> {
    let id = arg.get_id().as_str();
    let flag = arg.get_long().map_or_else(|| format!("the {id}"), |long| format!("--{long}"));
    let input = if id == STORE { Input::store } else { Input::data };
    let paths = matches.try_get_many::<PathBuf>(id).ok().flatten().into_iter().flatten();
    // A text such as `linear:A.npy` names a file after its kind.
    let texts = matches.try_get_many::<String>(id).ok().flatten().into_iter().flatten();
    let within_texts = texts.filter_map(|text| text.split_once(':')).map(|(_, file)| Path::new(file));
    paths.map(PathBuf::as_path).chain(within_texts).map(|path| input(flag.clone(), path)).collect()
}
