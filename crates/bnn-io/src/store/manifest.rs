//! The file that says whose tiles a store holds.

use std::fs;
use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::path::Path;

use cnn_arch::Inputs;
use gp_kernel::{KernelKind, TileSource};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::job::Job;
use super::scratch::{is_scratch, synced_scratch};
use crate::error::{Blame, Result, fail, refuse};

pub const FILE: &str = "manifest.json";
const FORMAT: &str = "bnn tile store";
/// A job that version 1 can describe is written as version 1, so that every release can share its store.
const FIRST_VERSION: u64 = 1;
/// This one adds `kind` and `features`.
const LATEST_VERSION: u64 = 2;

/// A job, as it is written down.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format: String,
    version: u64,
    /// As TOML.
    architecture: String,
    /// Left out for the covariance, whose tiles' digest covers these bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    /// The channels of the random networks, if the kernel comes from their features.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub features: Option<NonZeroUsize>,
    rows: Data,
    columns: Option<Data>,
    precision: String,
    /// The plain recursion rounds differently from the tuned engine.
    path: String,
    /// Only where a block is sampled.
    seed: Option<u64>,
    pub tile_side: NonZeroUsize,
}

/// Inputs as the kernel sees them, whatever their file's name and type.
#[derive(PartialEq, Serialize, Deserialize)]
struct Data {
    count: usize,
    /// Of the values as little-endian f64.
    sha256: String,
}

impl Data {
    fn of(inputs: &Inputs) -> Self {
        let mut hash = Sha256::new();
        for values in inputs.values().chunks(4096) {
            hash.update(values.iter().map(|value| value.to_le_bytes()).collect::<Vec<_>>().as_flattened());
        }
        Self { count: inputs.count(), sha256: format!("{:x}", hash.finalize()) }
    }

    fn describe(data: Option<&Self>) -> String {
        data.map_or("none".into(), |data| format!("{} inputs with hash {:.12}", data.count, data.sha256))
    }
}

impl Manifest {
    pub fn of(job: &Job) -> Result<Self> {
        let Some(architecture) = job.arch.to_toml() else {
            refuse!("⟦store⟧: a network with custom layers cannot be written down, so it cannot be stored");
        };
        let kind = (job.options.kind != KernelKind::Nngp).then(|| job.options.kind.name().to_owned());
        let features = job.options.features;
        let path = match job.kernel.path() {
            gp_kernel::Path::Tuned(_) => "tuned",
            gp_kernel::Path::Features(_) => "features",
            _ => "plain",
        };
        Ok(Self {
            format: FORMAT.into(),
            version: if kind.is_some() || features.is_some() { LATEST_VERSION } else { FIRST_VERSION },
            architecture,
            kind,
            features,
            rows: Data::of(job.rows),
            columns: job.columns.map(Data::of),
            precision: job.options.precision.name().into(),
            path: path.into(),
            seed: (!job.kernel.is_exact()).then_some(job.options.seed),
            tile_side: job.tiles()?.tiling().side().try_into().or_fail()?,
        })
    }

    /// The manifest in `folder`, or `None` if the folder is absent or empty.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let place = format!("⟦store⟧ {}", folder.display());
        // Listed first: a store's other files come after its manifest, so a racing process cannot be misjudged.
        let other = match fs::read_dir(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            files => files
                .blame(format!("{place}: expected a folder that can be read"))?
                .flatten()
                .find(|file| !is_scratch(file) && file.file_name() != "lost+found"),
        };
        let Some(other) = other else { return Ok(None) };
        let bytes = match fs::read(folder.join(FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => refuse!(
                "{place} is not a tile store: it holds {} and no {FILE}; name a new or empty folder",
                other.file_name().display()
            ),
            bytes => bytes.blame(format!("{place}: cannot read {FILE}"))?,
        };
        let damaged = format!("{place}: {FILE} is damaged; restore it, or name a new folder");
        let value: Value = serde_json::from_slice(&bytes).blame(&damaged)?;
        if value["format"] != FORMAT {
            refuse!("{place} is not a tile store: its {FILE} is another program's; name a new or empty folder");
        }
        let version = &value["version"];
        if !version.as_u64().is_some_and(|version| (FIRST_VERSION..=LATEST_VERSION).contains(&version)) {
            refuse!(
                "{place} has version {version}, and this bnn reads up to {LATEST_VERSION}; use the bnn that made it"
            );
        }
        serde_json::from_value(value).map(Some).blame(damaged)
    }

    /// Starts a store. Returns the manifest that stands, which is another process's if that came first.
    pub fn create(&self, folder: &Path) -> Result<Self> {
        let place = format!("⟦store⟧ {}: cannot write there", folder.display());
        let scratch =
            synced_scratch(folder, (serde_json::to_string_pretty(self).or_fail()? + "\n").as_bytes()).blame(&place)?;
        match scratch.persist_noclobber(folder.join(FILE)) {
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => {}
            created => drop(created.blame(&place)?),
        }
        // After a power cut, tiles without their manifest would be lost. Not every system can sync a folder.
        let _ = fs::File::open(folder).and_then(|folder| folder.sync_all());
        let Some(standing) = Self::read(folder)? else { fail!("{place}: {FILE} vanished") };
        Ok(standing)
    }

    /// How the job of `wanted` differs from this stored one, apart from the tile side.
    pub fn differences(&self, wanted: &Self) -> Vec<String> {
        // The first line is the format's version, which follows from the layers and says less than they do.
        let lines =
            |manifest: &Self| manifest.architecture.lines().skip(1).map(|line| format!("`{}`", line.trim())).collect();
        let (stored_lines, wanted_lines): (Vec<_>, Vec<_>) = (lines(self), lines(wanted));
        let layers = stored_lines.into_iter().zip(wanted_lines).find(|(stored, wanted)| stored != wanted);
        let seed = |manifest: &Self| manifest.seed.map_or("none".into(), |seed| seed.to_string());
        let kind = |manifest: &Self| manifest.kind.clone().unwrap_or_else(|| KernelKind::Nngp.name().into());
        let features = |manifest: &Self| manifest.features.map_or(0, NonZeroUsize::get).to_string();
        let data = |stored, wanted| (Data::describe(stored), Data::describe(wanted));
        [
            ("the architecture", self.architecture != wanted.architecture, layers.unwrap_or_default()),
            ("the kind of kernel", self.kind != wanted.kind, (kind(self), kind(wanted))),
            ("⟦features⟧", self.features != wanted.features, (features(self), features(wanted))),
            ("the data of ⟦x⟧", self.rows != wanted.rows, data(Some(&self.rows), Some(&wanted.rows))),
            ("the data of ⟦x2⟧", self.columns != wanted.columns, data(self.columns.as_ref(), wanted.columns.as_ref())),
            ("the precision", self.precision != wanted.precision, (self.precision.clone(), wanted.precision.clone())),
            ("the path", self.path != wanted.path, (self.path.clone(), wanted.path.clone())),
            ("the seed", self.seed != wanted.seed, (seed(self), seed(wanted))),
        ]
        .into_iter()
        .filter(|(_, differs, _)| *differs)
        .map(|(what, _, (stored, wanted))| format!("{what} differs (stored: {stored}, now: {wanted})"))
        .collect()
    }

    /// What ties a tile to this job.
    pub fn digest(&self) -> Result<[u8; 32]> {
        Ok(Sha256::digest(serde_json::to_vec(self).or_fail()?).into())
    }
}
