//! A dry run: what a kernel would cost.

use std::time::{Duration, Instant};

use bnn_io::Result;
use bnn_io::store::{Job, Shard, Store, tile_bytes};
use gp_kernel::{Precision, TileSource, Tiling};
use serde::Serialize;

use super::needs::{self, Destination};
use crate::session::Session;

/// The sample grows fourfold until it takes this long, or is a whole tile.
const ENOUGH: Duration = Duration::from_millis(300);
/// The least side of a sample that fills the SIMD lanes, and the work, in nanoseconds, that such a sample may take.
const FULL_SIDE: usize = 16;
const MOST_SAMPLE_WORK: f64 = 6e10;

/// What a kernel would cost.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// Of computing the missing tiles on `threads` threads, without reading and writing files.
    pub seconds: f64,
    /// Whether the sample left SIMD lanes idle, so that the run may be up to 30 times as fast.
    pub seconds_is_upper_bound: bool,
    /// The threads that were timed.
    pub threads: usize,
    /// The peak, with the inputs.
    pub memory_bytes: u64,
    /// Still to be written to the store.
    pub store_bytes: u64,
    /// The entries of `out`.
    pub out_bytes: u64,
    /// The tiles of this run's share.
    pub tiles: usize,
    /// Those that are stored already.
    pub tiles_stored: usize,
    /// The pairs of inputs still to compute.
    pub pairs: u64,
    /// The pairs that were timed.
    pub pairs_timed: u64,
}

/// A run that is not going to be made.
pub(super) struct DryRun<'a> {
    pub job: Job<'a>,
    pub tiling: Tiling,
    /// The store, if there is one already.
    pub store: Option<&'a Store<'a>>,
    pub shard: Shard,
    pub destination: Destination,
    pub writes_out: bool,
}

impl DryRun<'_> {
    pub fn estimate(&self, session: &Session) -> Result<Estimate> {
        let &Self { job, tiling, store, shard, destination, writes_out } = self;
        let share = shard.tiles(tiling);
        let (stored, missing): (Vec<_>, Vec<_>) = share.partition(|&tile| store.is_some_and(|store| store.has(tile)));
        let pairs: u64 = missing.iter().map(|&tile| tiling.pairs(tile)).sum();
        let (pairs_timed, time) = if pairs == 0 { (0, Duration::ZERO) } else { time_sample(job, tiling, session)? };

        let precision = job.options.precision;
        let store_bytes = missing.iter().map(|&tile| tile_bytes(tiling, tile, precision)).sum();
        let (rows, columns) = tiling.shape();
        let out_bytes = rows as f64 * columns as f64 * if precision == Precision::F32 { 4.0 } else { 8.0 };
        Ok(Estimate {
            seconds: time.as_secs_f64() * pairs as f64 / pairs_timed.max(1) as f64,
            seconds_is_upper_bound: is_tuned(job) && pairs_timed < pairs.min((FULL_SIDE * FULL_SIDE / 2) as u64),
            threads: session.threads,
            memory_bytes: needs::total_bytes(job, tiling, destination, session.threads),
            store_bytes: if matches!(destination, Destination::Memory) { 0 } else { store_bytes },
            out_bytes: if writes_out { out_bytes as u64 } else { 0 },
            tiles: stored.len() + missing.len(),
            tiles_stored: stored.len(),
            pairs,
            pairs_timed,
        })
    }
}

fn is_tuned(job: Job) -> bool {
    matches!(job.kernel.path(), gp_kernel::Path::Tuned(_))
}

/// Computes one small tile of the real inputs, and returns its pairs and its time.
fn time_sample(job: Job, tiling: Tiling, session: &Session) -> Result<(u64, Duration)> {
    let progress = session.host.step("timing a sample");
    let (rows, columns) = tiling.inputs();
    let largest = tiling.side().min(rows.max(columns));
    // On the tuned engine one pair costs as much as a whole vector of them, so a smaller sample would mislead.
    let is_affordable = job.kernel.work_per_pair() * (FULL_SIDE * FULL_SIDE) as f64 <= MOST_SAMPLE_WORK;
    let mut side = if is_tuned(job) && is_affordable { FULL_SIDE.min(largest) } else { 1 };
    loop {
        let tiles = job.tiles()?.with_side(side);
        // Most tiles lie off the diagonal, and the first of those is tile 1.
        let tile = usize::from(tiling.is_symmetric() && 2 * side <= rows);
        let start = Instant::now();
        tiles.tile(tile, &progress)?;
        let (pairs, time) = (tiles.tiling().pairs(tile), start.elapsed());
        // Too few pairs leave threads and SIMD lanes idle, which only a very slow pair excuses.
        let is_enough = time >= if side >= FULL_SIDE && pairs >= session.threads as u64 { ENOUGH } else { 10 * ENOUGH };
        if is_enough || side >= largest {
            return Ok((pairs, time));
        }
        side = largest.min(2 * side);
    }
}
