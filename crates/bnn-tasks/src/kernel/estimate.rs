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
/// The least side of a sample. The tuned engine must fill its SIMD lanes, and the plain one needs pairs for its threads.
const TUNED_SIDE: usize = 16;
const PLAIN_SIDE: usize = 4;
/// If that sample takes more work than this, in nanoseconds, the estimate is from a count of work alone.
const MOST_SAMPLE_WORK: f64 = 3e9;

/// What a kernel would cost.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// Of computing the missing tiles on `threads` threads, without reading and writing files.
    pub seconds: f64,
    /// Whether there were too few inputs to fill the sample's SIMD lanes, so that the run may be faster.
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
    /// The pairs that were timed. With none, `seconds` is from a count of work, and may be off by a factor of 3.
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
        let sample = if pairs == 0 { None } else { time_sample(job, tiling, session)? };
        let (pairs_timed, seconds) = match sample {
            Some((timed, time)) => (timed, time.as_secs_f64() * pairs as f64 / timed as f64),
            None => (0, 1e-9 * work_of_tiles(job, tiling, missing.iter().copied()) / session.threads as f64),
        };

        let precision = job.options.precision;
        let store_bytes = missing.iter().map(|&tile| tile_bytes(tiling, tile, precision)).sum();
        let (rows, columns) = tiling.shape();
        let out_bytes = rows as f64 * columns as f64 * if precision == Precision::F32 { 4.0 } else { 8.0 };
        Ok(Estimate {
            seconds,
            seconds_is_upper_bound: is_tuned(job)
                && (1..pairs.min((TUNED_SIDE * TUNED_SIDE / 2) as u64)).contains(&pairs_timed),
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

/// In nanoseconds on one core.
pub(super) fn work_of_tiles(job: Job, tiling: Tiling, tiles: impl Iterator<Item = usize>) -> f64 {
    let of_tile = |tile: usize| {
        let (rows, columns) = tiling.ranges(tile);
        job.kernel.work(rows.len(), (!tiling.is_diagonal(tile)).then_some(columns.len()))
    };
    tiles.map(of_tile).sum()
}

/// Computes one small tile of the real inputs, and returns its pairs and its time. `None` if even that would be slow,
/// and for features, whose time is not in proportion to the pairs.
fn time_sample(job: Job, tiling: Tiling, session: &Session) -> Result<Option<(u64, Duration)>> {
    let mut side = if is_tuned(job) { TUNED_SIDE } else { PLAIN_SIDE };
    if job.options.features.is_some() || job.kernel.work(side, Some(side)) > MOST_SAMPLE_WORK {
        return Ok(None);
    }
    let progress = session.host.step("timing a sample");
    let (rows, columns) = tiling.inputs();
    let largest = tiling.side().min(rows.max(columns));
    loop {
        side = side.min(largest);
        let tiles = job.tiles()?.with_side(side);
        // Most tiles lie off the diagonal, and the first of those is tile 1.
        let tile = usize::from(tiling.is_symmetric() && 2 * side <= rows);
        let start = Instant::now();
        tiles.tile(tile, &progress)?;
        let time = start.elapsed();
        if time >= ENOUGH || side >= largest {
            return Ok(Some((tiles.tiling().pairs(tile), time)));
        }
        side *= 2;
    }
}
