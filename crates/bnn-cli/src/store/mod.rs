//! A folder that keeps the finished tiles of one kernel, so that a run can resume and many machines can share it.
//!
//! There are no locks. Every file appears whole or not at all, and two processes that compute one tile write the
//! same thing, so it does not matter whose rename comes last.

mod manifest;
mod shard;
mod tile_file;

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use cnn_arch::support::Share;
use cnn_arch::{Architecture, Inputs, Monitor};
use gp_kernel::{Kernel, KernelError, KernelMatrix, KernelOptions, KernelTiles, TileSource, Tiling};
use tempfile::NamedTempFile;

use self::manifest::Manifest;
pub use self::shard::Shard;
use self::tile_file::TileFormat;
pub use self::tile_file::tile_bytes;
use crate::error::refuse;
use crate::files::Files;
use crate::kernels::explain;

/// Starts the name of a file that is still being written.
const SCRATCH_PREFIX: &str = ".bnn-";
const TILES_FOLDER: &str = "tiles";
/// Shared file systems slow down on large folders.
const TILES_PER_FOLDER: usize = 1000;

/// The file and the folder that a store in `folder` keeps to itself.
pub fn own_paths(folder: &Path) -> [PathBuf; 2] {
    [manifest::FILE, TILES_FOLDER].map(|name| folder.join(name))
}

/// Everything that decides a kernel's entries.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// The network, truncated to the stage whose kernel is wanted.
    pub arch: &'a Architecture,
    /// The kernel of `arch`.
    pub kernel: &'a Kernel,
    /// The options that `kernel` was made with.
    pub options: KernelOptions,
    /// The inputs of the rows.
    pub rows: &'a Inputs,
    /// The inputs of the columns, unless the kernel is symmetric.
    pub columns: Option<&'a Inputs>,
    /// The inputs along a tile's side. `None` takes the store's, or for a new store the kernel's own.
    pub side: Option<usize>,
}

impl<'a> Job<'a> {
    /// The tiles, computed each time they are asked for.
    pub fn tiles(&self) -> Result<KernelTiles<'a>> {
        let tiles = self.kernel.tiles(self.rows, self.columns).map_err(explain)?;
        Ok(self.side.map_or(tiles, |side| tiles.with_side(side)))
    }
}

/// A [`TileSource`] that reads a tile if it is stored and sound, and otherwise computes and saves it.
pub struct Store<'a> {
    folder: PathBuf,
    files: &'a Files,
    tiles: KernelTiles<'a>,
    format: TileFormat,
    damaged: Mutex<BTreeSet<usize>>,
}

impl<'a> Store<'a> {
    /// Opens the store of `job`, creating it if `folder` is absent or empty. Refuses any other folder.
    pub fn open(folder: &Path, job: Job<'a>, files: &'a Files) -> Result<Self> {
        let wanted = Manifest::of(&job)?;
        let stored = match Manifest::read(folder)? {
            Some(stored) => stored,
            None => {
                let _hold = files.hold_exit();
                wanted.create(folder)?
            }
        };
        Self::adopt(folder, job, files, &wanted, &stored)
    }

    /// Like [`Self::open`], but creates nothing: `None` if there is no store yet.
    pub fn find(folder: &Path, job: Job<'a>, files: &'a Files) -> Result<Option<Self>> {
        Manifest::read(folder)?.map(|stored| Self::adopt(folder, job, files, &Manifest::of(&job)?, &stored)).transpose()
    }

    fn adopt(folder: &Path, job: Job<'a>, files: &'a Files, wanted: &Manifest, stored: &Manifest) -> Result<Self> {
        let (name, side) = (folder.display(), stored.tile_side.get());
        let differences = stored.differences(wanted);
        if !differences.is_empty() {
            refuse!("--store {name} belongs to another job: {}; name a new folder", differences.join("; "));
        }
        if let Some(asked) = job.side.filter(|&asked| asked != side) {
            refuse!("--tile-size {asked}: the tiles in {name} have side {side}; leave it out, or name a new folder");
        }
        let tiles = job.tiles()?.with_side(side);
        let format = TileFormat { job: stored.digest()?, tiling: tiles.tiling(), precision: job.options.precision };
        Ok(Self { folder: folder.to_owned(), files, tiles, format, damaged: Mutex::default() })
    }

    /// Whether a file of the right size is there. Its checksum is checked only when it is read.
    pub fn has(&self, tile: usize) -> bool {
        fs::metadata(self.path(tile)).is_ok_and(|file| file.len() == self.format.bytes(tile))
    }

    /// Makes sure that each of `tiles` is stored and sound, holding one at a time. Returns how many it computed,
    /// and the largest standard error of any entry.
    pub fn fill(&self, tiles: impl Iterator<Item = usize>, monitor: &dyn Monitor) -> Result<(usize, f64), KernelError> {
        let (tiling, tiles) = (self.tiling(), tiles.collect::<Vec<_>>());
        let (mut missing, mut std_error) = (Vec::new(), 0.0_f64);
        for (checked, &tile) in tiles.iter().enumerate() {
            monitor.progress("checking stored tiles", checked as u64, tiles.len() as u64)?;
            match self.read(tile)? {
                Some(stored) => std_error = std_error.max(stored.std_error),
                None => missing.push(tile),
            }
        }
        // Only what is left counts as work, so that the time left is right after a restart.
        let mut share = Share { monitor, before: 0, total: missing.iter().map(|&tile| tiling.pairs(tile)).sum() };
        for &tile in &missing {
            std_error = std_error.max(self.tile(tile, &share)?.std_error);
            share.before += tiling.pairs(tile);
        }
        Ok((missing.len(), std_error))
    }

    /// Removes the half-written files of killed runs. Call it only once every tile is stored.
    pub fn sweep(&self) {
        let folders = (0..self.tiling().count()).step_by(TILES_PER_FOLDER).map(|tile| self.folder_of(tile));
        for file in folders.flat_map(fs::read_dir).flatten().flatten().filter(is_scratch) {
            // One that stays costs only its space.
            let _ = fs::remove_file(file.path());
        }
    }

    /// What the user should hear of: the damaged tiles met so far.
    pub fn warnings(&self) -> Option<String> {
        let damaged = self.damaged.lock().unwrap_or_else(PoisonError::into_inner);
        let first = self.path(*damaged.first()?);
        Some(match damaged.len() {
            1 => format!("the tile {} was damaged, and was computed again", first.display()),
            count => format!("{count} tiles were damaged, and were computed again; the first is {}", first.display()),
        })
    }

    fn folder_of(&self, tile: usize) -> PathBuf {
        self.folder.join(TILES_FOLDER).join((tile / TILES_PER_FOLDER).to_string())
    }

    fn path(&self, tile: usize) -> PathBuf {
        self.folder_of(tile).join(format!("{tile}.tile"))
    }

    /// `None` if the tile is absent or damaged.
    fn read(&self, tile: usize) -> Result<Option<KernelMatrix>, KernelError> {
        let path = self.path(tile);
        let found = match fs::read(&path) {
            Ok(bytes) => self.format.decode(tile, &bytes),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            // Another machine has just renamed its copy over the one being read.
            Err(error) if error.kind() == io::ErrorKind::StaleNetworkFileHandle => return Ok(None),
            Err(error) => return Err(KernelError::Source(format!("cannot read {}: {error}", path.display()).into())),
        };
        if found.is_none() {
            self.damaged.lock().unwrap_or_else(PoisonError::into_inner).insert(tile);
        }
        Ok(found)
    }

    fn save(&self, tile: usize, bytes: &[u8]) -> Result<(), KernelError> {
        let (folder, path) = (self.folder_of(tile), self.path(tile));
        let _hold = self.files.hold_exit();
        let saved = synced_scratch(&folder, bytes).and_then(|scratch| Ok(scratch.persist(&path)?));
        match saved {
            Ok(_) => Ok(()),
            // Another process finished the kernel meanwhile, and swept this one's file away.
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.has(tile) => Ok(()),
            Err(error) => {
                use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
                let is_full = matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge);
                let fix = if is_full { "make room" } else { "mend that" };
                let advice = format!("the finished tiles are kept: {fix}, then run the same command again");
                Err(KernelError::Source(format!("cannot save {}: {error}; {advice}", path.display()).into()))
            }
        }
    }
}

impl TileSource for Store<'_> {
    fn tiling(&self) -> Tiling {
        self.tiles.tiling()
    }

    fn tile(&self, tile: usize, monitor: &dyn Monitor) -> Result<KernelMatrix, KernelError> {
        if let Some(stored) = self.read(tile)? {
            let pairs = self.tiling().pairs(tile);
            monitor.progress("kernel", pairs, pairs)?;
            return Ok(stored);
        }
        let mut computed = self.tiles.tile(tile, monitor)?;
        self.format.round(&mut computed);
        self.save(tile, &self.format.encode(tile, &computed))?;
        Ok(computed)
    }
}

/// A file in `folder` whose `bytes` have reached the disk. It is removed unless it is renamed.
fn synced_scratch(folder: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    fs::create_dir_all(folder)?;
    // An ordinary `open` follows the umask, so that a group can share a store.
    let create = |path: &Path| fs::OpenOptions::new().write(true).create_new(true).open(path);
    let mut scratch = tempfile::Builder::new().prefix(SCRATCH_PREFIX).rand_bytes(12).make_in(folder, create)?;
    scratch.as_file_mut().write_all(bytes)?;
    scratch.as_file().sync_all()?;
    Ok(scratch)
}

fn is_scratch(file: &fs::DirEntry) -> bool {
    file.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX)
}
