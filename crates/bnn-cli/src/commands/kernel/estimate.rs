//! `--dry-run`: what a kernel would cost.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;
use gp_kernel::{Precision, TileSource, Tiling};
use indicatif::HumanBytes;
use serde::Serialize;

use super::{Args, needs};
use crate::kernels::explain;
use crate::progress::time_text;
use crate::session::Session;
use crate::store::{Job, Shard, Store, tile_bytes};

/// The sample grows fourfold until it takes this long, or is a whole tile.
const ENOUGH: Duration = Duration::from_millis(300);
/// The least side of a sample that fills the SIMD lanes, and the work, in nanoseconds, that such a sample may take.
const FULL_SIDE: usize = 16;
const MOST_SAMPLE_WORK: f64 = 6e10;

#[derive(Serialize)]
pub struct Estimate {
    /// Of computing the missing tiles on `threads` threads, without reading and writing files.
    seconds: f64,
    /// Whether the sample left SIMD lanes idle, so that the run may be up to 30 times as fast.
    seconds_is_upper_bound: bool,
    threads: usize,
    /// With the inputs.
    memory_bytes: u64,
    /// Still to be written to the store.
    store_bytes: u64,
    /// The entries of `--out`.
    out_bytes: u64,
    tiles: usize,
    tiles_stored: usize,
    /// The pairs of inputs still to compute, and those that were timed.
    pairs: u64,
    pairs_timed: u64,
}

impl Estimate {
    pub fn of(job: Job, tiling: Tiling, store: Option<&Store>, args: &Args, session: &Session) -> Result<Self> {
        let share = args.shard.unwrap_or(Shard::WHOLE).tiles(tiling);
        let (stored, missing): (Vec<_>, Vec<_>) = share.partition(|&tile| store.is_some_and(|store| store.has(tile)));
        let pairs: u64 = missing.iter().map(|&tile| tiling.pairs(tile)).sum();
        let (pairs_timed, time) = if pairs == 0 { (0, Duration::ZERO) } else { time_sample(job, tiling, session)? };

        let precision = job.options.precision;
        let store_bytes = missing.iter().map(|&tile| tile_bytes(tiling, tile, precision)).sum();
        let (rows, columns) = tiling.shape();
        let out_bytes = rows as f64 * columns as f64 * if precision == Precision::F32 { 4.0 } else { 8.0 };
        Ok(Self {
            seconds: time.as_secs_f64() * pairs as f64 / pairs_timed.max(1) as f64,
            seconds_is_upper_bound: is_tuned(job) && pairs_timed < pairs.min((FULL_SIDE * FULL_SIDE / 2) as u64),
            threads: session.threads,
            memory_bytes: needs::total_bytes(job, tiling, args.destination(), session.threads),
            store_bytes: if args.store.is_some() { store_bytes } else { 0 },
            out_bytes: if args.out.is_some() && args.shard.is_none() { out_bytes as u64 } else { 0 },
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
    let progress = session.progress("timing a sample");
    let (rows, columns) = tiling.inputs();
    let largest = tiling.side().min(rows.max(columns));
    // On the tuned path one pair costs as much as a whole vector of them, so a smaller sample would mislead.
    let is_affordable = job.kernel.work_per_pair() * (FULL_SIDE * FULL_SIDE) as f64 <= MOST_SAMPLE_WORK;
    let mut side = if is_tuned(job) && is_affordable { FULL_SIDE.min(largest) } else { 1 };
    loop {
        let tiles = job.tiles()?.with_side(side);
        // Most tiles lie off the diagonal, and the first of those is tile 1.
        let tile = usize::from(tiling.is_symmetric() && 2 * side <= rows);
        let start = Instant::now();
        tiles.tile(tile, &progress).map_err(explain)?;
        let (pairs, time) = (tiles.tiling().pairs(tile), start.elapsed());
        // Too few pairs leave threads and SIMD lanes idle, which only a very slow pair excuses.
        let is_enough = time >= if side >= FULL_SIDE && pairs >= session.threads as u64 { ENOUGH } else { 10 * ENOUGH };
        if is_enough || side >= largest {
            return Ok((pairs, time));
        }
        side = largest.min(2 * side);
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { threads, tiles, tiles_stored, pairs, pairs_timed, .. } = self;
        let (time, store, out) = (time_text(self.seconds), HumanBytes(self.store_bytes), HumanBytes(self.out_bytes));
        writeln!(f, "A dry run: nothing was written.")?;
        let about = if self.seconds_is_upper_bound { "at most" } else { "about" };
        writeln!(f, "Time    {about} {time} with --threads {threads}, from timing {pairs_timed} of {pairs} pairs")?;
        writeln!(f, "Memory  up to about {}", HumanBytes(self.memory_bytes))?;
        writeln!(f, "Disk    {store} for --store, {out} for --out")?;
        writeln!(f, "Tiles   {tiles}, with {tiles_stored} already stored")
    }
}
