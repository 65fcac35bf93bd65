//! The network's covariance at infinite width, or its tangent kernel.

mod definition;
mod engine;
mod entries;
mod estimate;
mod export;
pub(crate) mod method;
pub(crate) mod needs;

use std::path::PathBuf;

use bnn_io::Result;
use bnn_io::store::{Job, Shard, Store};
use gp_kernel::{KernelKind, Precision, TileSource};
use serde::Serialize;

pub use self::definition::Definition;
pub use self::engine::Engine;
pub use self::entries::Entries;
use self::estimate::DryRun;
pub use self::estimate::Estimate;
use self::needs::Destination;
use crate::files::OutputFile;
use crate::numbers::short;
use crate::session::Session;
use crate::{Context, Outcome, WarningKind, checks, json};

/// Single precision is worth a warning when it may keep fewer than five digits.
const LARGE_ROUNDING: f64 = 1e-5;

/// Asks for a kernel, in memory or in a tile store.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// Which kernel.
    pub kernel: Definition,
    /// Where to save it, as `.npy`.
    pub out: Option<PathBuf>,
    /// A folder that keeps finished tiles, so that only those it lacks are computed.
    pub store: Option<PathBuf>,
    /// The share of the store's tiles to compute. `None` is all of them.
    pub shard: Option<Shard>,
    /// Whether only to estimate the time, memory and disk space, and write nothing.
    pub dry_run: bool,
    /// Whether the result holds the entries even with a store, if they fit in memory. A shard has none to give.
    pub loads_store: bool,
}

/// A kernel, or how far its store has come.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Kernel {
    /// Its rows and columns, each indexed `site·count + input`.
    pub shape: [usize; 2],
    /// The covariance, or the tangent kernel.
    #[serde(serialize_with = "json::as_text")]
    pub kind: KernelKind,
    /// The stage whose kernel it is, from 1.
    pub layer: usize,
    /// The type that it was computed in.
    #[serde(serialize_with = "json::as_text")]
    pub precision: Precision,
    /// The code that computed it.
    #[serde(flatten)]
    pub engine: Engine,
    /// The largest of any entry: 0 unless a block had to be sampled. A dry run has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub std_error: Option<f64>,
    /// With a store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tiles: Option<TileCounts>,
    /// From a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimate: Option<Estimate>,
    /// The entries, unless they stayed in a store or this was a dry run. They are not serialised.
    #[serde(skip)]
    pub matrix: Option<Entries>,
}

/// The tiles of a store.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct TileCounts {
    /// The inputs along each side of one.
    pub side: usize,
    /// All that the kernel has.
    pub total: usize,
    /// This run's share.
    pub share: usize,
    /// Those of the share that were not stored yet.
    pub computed: usize,
}

impl Request {
    /// Computes it in memory, and saves nothing.
    pub fn new(kernel: Definition) -> Self {
        Self { kernel, out: None, store: None, shard: None, dry_run: false, loads_store: false }
    }

    /// Computes the kernel.
    pub fn run(&self, context: &Context) -> Result<Outcome<Kernel>> {
        checks::needs("shard", self.shard.is_some(), "store", self.store.is_some())?;
        checks::needs("tile_size", self.kernel.tile_size.is_some(), "store", self.store.is_some())?;
        Session::run(context, self.kernel.paths().store(self.store.as_deref()), |session| self.work(session))
    }

    fn destination(&self) -> Destination {
        match self.store {
            None => Destination::Memory,
            Some(_) if self.out.is_some() && self.shard.is_none() => Destination::StoreAndFile,
            Some(_) => Destination::Store,
        }
    }

    fn work(&self, session: &Session) -> Result<Kernel> {
        let host = &session.host;
        let out = OutputFile::check_optional("out", self.out.as_deref(), &session.files)?;
        let loaded = self.kernel.load(self.store.as_deref(), session)?;
        let job = loaded.job();
        let (rows, columns) = job.tiles()?.tiling().shape();
        let mut kernel = Kernel {
            shape: [rows, columns],
            kind: job.options.kind,
            layer: loaded.layer,
            precision: job.options.precision,
            engine: Engine::of(job.kernel),
            std_error: None,
            tiles: None,
            estimate: None,
            matrix: None,
        };
        session.warn(WarningKind::Rounding, rounding_warning(job));
        if let (Some(shard), Some(_)) = (self.shard, &out) {
            let text = format!("shard {shard} does not write ⟦out⟧; once all shards are done, run without ⟦shard⟧");
            session.warn(WarningKind::UnusedArgument, [text]);
        }
        let out = out.filter(|_| self.shard.is_none());

        let found = self.store.as_deref().map(|folder| Store::find(folder, job, host)).transpose()?.flatten();
        let tiling = found.as_ref().map_or(job.tiles()?.tiling(), Store::tiling);
        let what = format!("a {rows} x {columns} kernel of {}", self.kernel.x);
        let fix = match self.store {
            _ if job.options.features.is_some() => {
                "use fewer ⟦features⟧ or ⟦threads⟧, or keep it on disk with ⟦store⟧ DIR"
            }
            Some(_) => "use fewer ⟦threads⟧, a smaller ⟦tile_size⟧, or pool the sites",
            None => "keep it on disk with ⟦store⟧ DIR, use fewer ⟦threads⟧, or pool the sites",
        };
        let fits =
            host.require_memory(needs::working_bytes(job, tiling, self.destination(), session.threads), &what, fix);
        if self.dry_run {
            host.require_memory(job.kernel.working_bytes(session.threads) as f64, &what, fix)?;
            let run = DryRun {
                job,
                tiling,
                store: found.as_ref(),
                shard: self.shard.unwrap_or(Shard::WHOLE),
                destination: self.destination(),
                writes_out: out.is_some(),
            };
            kernel.estimate = Some(run.estimate(session)?);
            session.warn(WarningKind::Memory, fits.err().map(|error| error.message().marked().to_owned()));
            return Ok(kernel);
        }
        fits?;
        let missing = self
            .shard
            .unwrap_or(Shard::WHOLE)
            .tiles(tiling)
            .filter(|&tile| !found.as_ref().is_some_and(|store| store.has(tile)));
        session.forewarn("this kernel", estimate::work_of_tiles(job, tiling, missing));

        if let Some(folder) = &self.store {
            let store = found.map_or_else(|| Store::open(folder, job, host), Ok)?;
            self.fill_store(&store, out.as_ref(), &mut kernel, session)?;
            if self.loads_store && self.shard.is_none() {
                kernel.matrix = load(&store, job, session)?;
            }
        } else {
            let (entries, std_error) =
                Entries::assemble(&job.tiles()?, kernel.precision, &host.step("infinite width"))?;
            if let Some(out) = &out {
                export::from_entries(out, kernel.shape, &entries)?;
            }
            kernel.std_error = Some(std_error);
            kernel.matrix = Some(entries);
        }
        if let (None, Some(channels), Some(error)) =
            (self.kernel.features, job.kernel.feature_channels(), kernel.std_error)
        {
            let text = format!(
                "{}; an entry has a standard error of up to {}, which more ⟦features⟧ make smaller",
                method::origin_of_features(channels, self.store.is_none()),
                short(error)
            );
            session.warn(WarningKind::SampledKernel, [text]);
        }
        Ok(kernel)
    }

    /// Computes this run's share of the tiles, and notes the counts in `kernel`.
    fn fill_store(
        &self,
        store: &Store,
        out: Option<&OutputFile>,
        kernel: &mut Kernel,
        session: &Session,
    ) -> Result<()> {
        let step = session.host.step("infinite width");
        let tiling = store.tiling();
        let tiles = || self.shard.unwrap_or(Shard::WHOLE).tiles(tiling);
        let filled = store.fill(tiles(), &step)?;
        let share = tiles().count();
        if share == tiling.count() {
            store.sweep();
        }
        if let Some(out) = out {
            export::from_tiles(out, store, kernel.precision, &step)?;
        }
        session.warn_of_files(store.warning());
        kernel.std_error = Some(filled.std_error);
        kernel.tiles =
            Some(TileCounts { side: tiling.side(), total: tiling.count(), share, computed: filled.computed });
        Ok(())
    }
}

/// The entries of a full store, or a warning that they do not fit in memory.
fn load(store: &Store, job: Job, session: &Session) -> Result<Option<Entries>> {
    let bytes = needs::working_bytes(job, store.tiling(), Destination::Memory, session.threads);
    if let Err(error) = session.host.require_memory(bytes, "the whole matrix", "save it with ⟦out⟧, and map that file")
    {
        session.warn(WarningKind::LeftOut, [error.message().marked().to_owned()]);
        return Ok(None);
    }
    let (entries, _) = Entries::assemble(store, job.options.precision, &session.host.step("reading the store"))?;
    Ok(Some(entries))
}

fn rounding_warning(job: Job) -> Option<String> {
    let in_any_precision = job.kernel.quadrature_error();
    if in_any_precision > LARGE_ROUNDING {
        return Some(format!(
            "a `layer_norm` with so small an `eps` takes off a mean that may be far larger than the spread, and rounding \
             may then move an entry by {in_any_precision:.0e}; raise `eps`"
        ));
    }
    let errors = [job.rows].into_iter().chain(job.columns).map(|inputs| job.kernel.single_precision_error(inputs));
    let error = errors.fold(0.0, f64::max);
    (error > LARGE_ROUNDING).then(|| match job.options.kind {
        KernelKind::Ntk => format!(
            "in a tangent kernel, f32 entries of inputs that are nearly parallel and not equal can be off by \
             {error:.0e} of their variance; if the data have such pairs, use ⟦precision⟧ f64"
        ),
        _ => format!(
            "through `sign`, a bounded activation at a large variance, or a `layer_norm` of an activated map, f32 \
             entries of nearly parallel inputs can be off by {error:.0e} of their variance, and by more after a \
             second one; use ⟦precision⟧ f64"
        ),
    })
}
