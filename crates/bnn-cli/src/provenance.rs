//! What it takes to reproduce a result, read off the parsed command line so that no command can forget a flag.

use std::num::NonZeroU64;

use bnn_tasks::json;
use clap::{Arg, ArgAction, ArgMatches, Command};
use pac_bayes::Delta;
use serde_json::{Map, Value};

/// The keys `version`, `command`, `seed` and `settings`: every flag of the command, defaults included.
pub fn record(definition: &Command, matches: &ArgMatches) -> Map<String, Value> {
    let mut record = Map::new();
    record.insert("version".into(), env!("CARGO_PKG_VERSION").into());
    let Some((name, matches)) = matches.subcommand() else { return record };
    let settings = definition
        .find_subcommand(name)
        .into_iter()
        .flat_map(Command::get_arguments)
        .filter(|arg| !arg.is_global_set())
        .filter_map(|arg| Some((arg.get_long().unwrap_or(arg.get_id().as_str()).to_owned(), setting(arg, matches)?)));
    record.insert("command".into(), name.into());
    record.insert("seed".into(), matches.get_one::<u64>("seed").copied().into());
    record.insert("settings".into(), Value::Object(settings.collect()));
    record
}

fn setting(arg: &Arg, matches: &ArgMatches) -> Option<Value> {
    fn typed<T: Copy + Send + Sync + 'static>(m: &ArgMatches, id: &str, f: fn(T) -> Value) -> Option<Vec<Value>> {
        Some(m.try_get_many::<T>(id).ok()??.copied().map(f).collect())
    }
    let id = arg.get_id().as_str();
    let as_typed = matches.try_get_raw(id).ok()??;
    let mut values = typed(matches, id, json::number)
        .or_else(|| typed::<bool>(matches, id, Value::from))
        .or_else(|| typed::<u64>(matches, id, Value::from))
        .or_else(|| typed::<usize>(matches, id, Value::from))
        .or_else(|| typed::<NonZeroU64>(matches, id, |n| n.get().into()))
        .or_else(|| typed::<Delta>(matches, id, |delta| delta.get().into()))
        .unwrap_or_else(|| as_typed.map(|word| word.to_string_lossy().into()).collect());
    if values.len() == 1 && !matches!(arg.get_action(), ArgAction::Append) { values.pop() } else { Some(values.into()) }
}
