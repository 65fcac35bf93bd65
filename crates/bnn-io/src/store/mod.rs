//! A folder that keeps the finished tiles of one kernel, so that a run can resume and many machines can share it.
//!
//! There are no locks. Every file appears whole or not at all, and two processes that compute one tile write the
//! same thing, so it does not matter whose rename comes last.

mod job;
mod manifest;
mod scratch;
mod shard;
mod tile_file;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

use cnn_arch::Monitor;
use cnn_arch::support::Share;
use gp_kernel::{KernelError, KernelMatrix, KernelTiles, TileSource, Tiling};

pub use self::job::Job;
use self::manifest::Manifest;
use self::scratch::{is_scratch, synced_scratch};
pub use self::shard::Shard;
use self::tile_file::TileFormat;
pub use self::tile_file::tile_bytes;
use crate::error::{Result, refuse};
use crate::{FileWarning, FileWarningKind, Host};

const TILES_FOLDER: &str = "tiles";
/// Shared file systems slow down on large folders.
const TILES_PER_FOLDER: usize = 1000;

/// The file and the folder that a store in `folder` keeps to itself.
pub fn own_paths(folder: &Path) -> [PathBuf; 2] {
    [manifest::FILE, TILES_FOLDER].map(|name| folder.join(name))
}

/// The channels that the kernel in `folder` was estimated from: 0 if it is computed entry by entry, and `None` if there
/// is no store yet.
pub fn stored_features(folder: &Path) -> Result<Option<usize>> {
    Ok(Manifest::read(folder)?.map(|manifest| manifest.features.map_or(0, usize::from)))
}

/// A [`TileSource`] that reads a tile if it is stored and sound, and otherwise computes and saves it.
pub struct Store<'a> {
    folder: PathBuf,
    host: Host,
    tiles: KernelTiles<'a>,
    format: TileFormat,
    damaged: Mutex<BTreeSet<usize>>,
}

/// What [`Store::fill`] did.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Filled {
    /// The tiles that were not stored yet.
    pub computed: usize,
    /// The largest standard error of any entry.
    pub std_error: f64,
}

impl<'a> Store<'a> {
    /// Opens the store of `job`, creating it if `folder` is absent or empty. Refuses any other folder.
    pub fn open(folder: &Path, job: Job<'a>, host: &Host) -> Result<Self> {
        let wanted = Manifest::of(&job)?;
        let stored = match Manifest::read(folder)? {
            Some(stored) => stored,
            None => {
                let _hold = host.hold_exit();
                wanted.create(folder)?
            }
        };
        Self::adopt(folder, job, host, &wanted, &stored)
    }

    /// Like [`Self::open`], but creates nothing: `None` if there is no store yet.
    pub fn find(folder: &Path, job: Job<'a>, host: &Host) -> Result<Option<Self>> {
        Manifest::read(folder)?.map(|stored| Self::adopt(folder, job, host, &Manifest::of(&job)?, &stored)).transpose()
    }

    fn adopt(folder: &Path, job: Job<'a>, host: &Host, wanted: &Manifest, stored: &Manifest) -> Result<Self> {
        let (name, side) = (folder.display(), stored.tile_side.get());
        let differences = stored.differences(wanted);
        if !differences.is_empty() {
            refuse!("⟦store⟧ {name} belongs to another job: {}; name a new folder", differences.join("; "));
        }
        if let Some(asked) = job.side.filter(|&asked| asked != side) {
            refuse!("⟦tile_size⟧ {asked}: the tiles in {name} have side {side}; leave it out, or name a new folder");
        }
        let tiles = job.tiles()?.with_side(side);
        let format = TileFormat { job: stored.digest()?, tiling: tiles.tiling(), precision: job.options.precision };
        Ok(Self { folder: folder.to_owned(), host: host.clone(), tiles, format, damaged: Mutex::default() })
    }

    /// Whether a file of the right size is there. Its checksum is checked only when it is read.
    pub fn has(&self, tile: usize) -> bool {
        fs::metadata(self.path(tile)).is_ok_and(|file| file.len() == self.format.bytes(tile))
    }

    /// Makes sure that each of `tiles` is stored and sound, holding one at a time.
    pub fn fill(&self, tiles: impl Iterator<Item = usize>, monitor: &dyn Monitor) -> Result<Filled> {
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
        Ok(Filled { computed: missing.len(), std_error })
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
    pub fn warning(&self) -> Option<FileWarning> {
        let damaged = self.damaged.lock().unwrap_or_else(PoisonError::into_inner);
        let first = self.path(*damaged.first()?);
        let text = match damaged.len() {
            1 => format!("the tile {} was damaged, and was computed again", first.display()),
            count => format!("{count} tiles were damaged, and were computed again; the first is {}", first.display()),
        };
        Some(FileWarningKind::DamagedTiles.saying(text, &self.host))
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
        let _hold = self.host.hold_exit();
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
