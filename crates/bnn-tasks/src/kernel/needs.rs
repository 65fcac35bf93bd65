//! The memory that computing a kernel takes, for `kernel` to check and for `slurm` to ask for.

use bnn_io::store::Job;
use gp_kernel::Tiling;

use super::export;

/// Where the entries go as they are computed.
#[derive(Clone, Copy)]
pub enum Destination {
    /// One matrix.
    Memory,
    /// A tile store.
    Store,
    /// A tile store, and from there `out`.
    StoreAndFile,
}

/// The bytes that a run takes beyond its inputs.
pub fn working_bytes(job: Job, tiling: Tiling, destination: Destination, threads: usize) -> f64 {
    let (rows, columns) = tiling.shape();
    let side = tiling.side() as f64 * tiling.sites() as f64;
    // A tile is held twice: as numbers, and as its file.
    let tile = 2.0 * side.min(rows as f64) * side.min(columns as f64);
    let entries = match destination {
        Destination::Memory => rows as f64 * columns as f64,
        Destination::Store => tile,
        Destination::StoreAndFile => tile + export::band_rows(tiling) as f64 * columns as f64,
    };
    8.0 * entries + job.kernel.working_bytes(threads) as f64
}

/// The same, with the inputs.
pub fn total_bytes(job: Job, tiling: Tiling, destination: Destination, threads: usize) -> u64 {
    let inputs: usize = [job.rows].into_iter().chain(job.columns).map(|inputs| size_of_val(inputs.values())).sum();
    (inputs as f64 + working_bytes(job, tiling, destination, threads)) as u64
}
