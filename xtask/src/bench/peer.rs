//! Python environments of the programs we compare with.

use std::path::PathBuf;

use anyhow::Result;

use super::Bench;

/// A Python script that runs a command, and adds its wall time, CPU time and peak memory to the JSON that it prints.
pub const MEASURE: &str = "
import json, resource, subprocess, sys, time
started = time.perf_counter()
result = json.loads(subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, check=True).stdout)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = usage.ru_maxrss * (1 if sys.platform == 'darwin' else 1024)
times = {'seconds': time.perf_counter() - started, 'cpu_seconds': usage.ru_utime + usage.ru_stime}
print(json.dumps(result | times | {'bytes': peak}))
";

/// The interpreter of `target/peers/NAME`, holding the packages pinned in `benches/peers/NAME.txt`.
pub fn python(bench: &Bench, name: &str) -> Result<PathBuf> {
    let packages = format!("benches/peers/{name}.txt");
    crate::python::environment(bench.shell, "python3.11", &bench.target.join("peers").join(name), &packages)
}
