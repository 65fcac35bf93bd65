//! `bnn kernel`: the network's covariance at infinite width.

mod estimate;
mod export;
pub mod needs;
mod request;

use std::path::PathBuf;

use anyhow::Result;
use gp_kernel::{TileSource, assemble};
use serde::Serialize;

use self::needs::Destination;
pub use self::request::RequestArgs;
use crate::files::OutputFile;
use crate::kernels::{PathTaken, explain};
use crate::memory;
use crate::outcome::{Outcome, corner};
use crate::report::short;
use crate::session::Session;
use crate::store::{Job, Shard, Store};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bnn kernel --arch myrtle5 --x train.npy --x2 test.npy --precision f32 --out k.npy")]
pub struct Args {
    #[command(flatten)]
    request: RequestArgs,
    /// Save the kernel as a .npy file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Keep finished tiles in this folder, and compute only those that it lacks
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    /// Compute only share I of N of the store's tiles, with I from 0
    #[arg(long, value_name = "I/N", requires = "store")]
    shard: Option<Shard>,
    /// Estimate the time, memory and disk space, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    fn destination(&self) -> Destination {
        match self.store {
            None => Destination::Memory,
            Some(_) if self.out.is_some() && self.shard.is_none() => Destination::StoreAndFile,
            Some(_) => Destination::Store,
        }
    }
}

#[derive(Serialize)]
struct Fields {
    shape: [usize; 2],
    layer: usize,
    precision: &'static str,
    #[serde(flatten)]
    path: PathTaken,
    /// The largest of any entry; 0 unless a block had to be sampled. Absent from a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    std_error: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tiles: Option<TileCounts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimate: Option<estimate::Estimate>,
}

#[derive(Serialize)]
struct TileCounts {
    side: usize,
    total: usize,
    /// This run's share.
    share: usize,
    /// Those of the share that were not stored yet.
    computed: usize,
}

pub fn run(args: &Args, session: &Session) -> Result<Outcome> {
    let out = OutputFile::check_optional("--out", args.out.as_deref(), &session.files)?;
    let request = args.request.load(session.seed)?;
    let (job, layer) = (request.job(), request.layer);
    let (rows, columns) = job.tiles()?.tiling().shape();
    let (path, precision) = (PathTaken::of(job.kernel), job.options.precision.name());
    let mut text = format!("Kernel {layer}: {rows} x {columns}, {precision}, by the {path}.\n");
    let mut fields =
        Fields { shape: [rows, columns], layer, precision, path, std_error: None, tiles: None, estimate: None };
    let mut warnings = Vec::from_iter(rounding_warning(job));
    if let (Some(shard), Some(_)) = (args.shard, &out) {
        warnings.push(format!("shard {shard} does not write --out; once all shards are done, run without --shard"));
    }
    let out = out.filter(|_| args.shard.is_none());

    let found = args.store.as_deref().map(|folder| Store::find(folder, job, &session.files)).transpose()?.flatten();
    let tiling = found.as_ref().map_or(job.tiles()?.tiling(), Store::tiling);
    let bytes = needs::working_bytes(job, tiling, args.destination(), session.threads);
    let what = format!("a {rows} x {columns} kernel of {}", args.request.x());
    let fix = match args.store {
        Some(_) => "use fewer --threads, a smaller --tile-size, or pool the sites",
        None => "keep it on disk with --store DIR, use fewer --threads, or pool the sites",
    };
    let fits = memory::require(bytes, &what, fix);

    if args.dry_run {
        memory::require(job.kernel.working_bytes(session.threads) as f64, &what, "use fewer --threads")?;
        let estimate = estimate::Estimate::of(job, tiling, found.as_ref(), args, session)?;
        warnings.extend(fits.err().map(|error| error.to_string()));
        text += &estimate.to_string();
        fields.estimate = Some(estimate);
        return Ok(Outcome::new(text, &fields)?.with_warnings(warnings));
    }
    fits?;

    let progress = session.progress("infinite width");
    let mut is_saved = false;
    let std_error = if let Some(folder) = &args.store {
        let store = found.map_or_else(|| Store::open(folder, job, &session.files), Ok)?;
        let tiling = store.tiling();
        let tiles = || args.shard.unwrap_or(Shard::WHOLE).tiles(tiling);
        let (computed, std_error) = store.fill(tiles(), &progress).map_err(explain)?;
        let (side, total, share) = (tiling.side(), tiling.count(), tiles().count());
        if share == total {
            store.sweep();
        }
        if let Some(out) = &out {
            is_saved = export::from_tiles(out, &store, job.options.precision, &progress)?;
        }
        if let Some(shard) = args.shard {
            text += &format!("Shard {shard} has {share} of the {total} tiles.\n");
        }
        text += &format!("Tiles in {}: {computed} computed, {} already there.\n", folder.display(), share - computed);
        warnings.extend(store.warnings());
        fields.tiles = Some(TileCounts { side, total, share, computed });
        std_error
    } else {
        let whole = assemble::<f64>(&job.tiles()?, &progress).map_err(explain)?;
        if let Some(out) = &out {
            is_saved = export::from_matrix(out, whole.values.as_ref(), job.options.precision)?;
        }
        text += &corner(whole.values.as_ref());
        whole.std_error
    };
    fields.std_error = Some(std_error);
    if std_error > 0.0 {
        text += &format!("Sampled: the largest standard error of an entry is {}.\n", short(std_error));
    }
    match &args.out {
        Some(out) if is_saved => text += &format!("Saved in {}", out.display()),
        None if args.shard.is_none() => text += "Use --out to save it.",
        _ => {}
    }
    Ok(Outcome::new(text, &fields)?.with_warnings(warnings))
}

/// Says so if single precision may keep fewer than five digits.
fn rounding_warning(job: Job) -> Option<String> {
    let errors = [job.rows].into_iter().chain(job.columns).map(|inputs| job.kernel.single_precision_error(inputs));
    let error = errors.fold(0.0, f64::max);
    (error > 1e-5).then(|| {
        format!(
            "through `sign`, or a bounded activation at a large variance, f32 entries of nearly parallel inputs can \
             be off by {error:.0e} of their variance, and by more after a second one; use --precision f64"
        )
    })
}
