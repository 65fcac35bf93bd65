//! A folder of pictures, with one subfolder for each class.

use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::picture::Picture;
use super::{Array, Channels, Origin};
use crate::Host;
use crate::error::{Blame, Result, refuse};
use crate::text::{listed, quoted};

const EXTENSIONS: [&str; 9] = ["png", "jpg", "jpeg", "jpe", "jfif", "jfi", "jif", "pjpeg", "pjp"];
/// Pictures that are not read. Skipping them would drop examples.
const OTHER_PICTURES: [&str; 14] =
    ["bmp", "gif", "tif", "tiff", "webp", "heic", "heif", "avif", "jp2", "jxl", "ppm", "pgm", "pbm", "pnm"];
const MOST_FILE_BYTES: u64 = 1 << 30;

/// The pictures in a folder, sorted by class and then by name, as torchvision's `ImageFolder` has them.
pub struct Folder {
    name: String,
    host: Host,
    files: Vec<PathBuf>,
    /// Each file's subfolder. Empty if the pictures lie in the folder itself.
    classes: Vec<String>,
    /// Each file's path within the folder.
    shown: Vec<String>,
}

impl Folder {
    pub fn list(root: &Path, host: &Host) -> Result<Self> {
        let name = root.display().to_string();
        let (mut ignored, mut classes, mut files) = (Vec::new(), Vec::new(), Vec::new());
        let (subfolders, loose) = entries(root, &mut ignored)?;
        for subfolder in &subfolders {
            let (deeper, pictures) = entries(subfolder, &mut ignored)?;
            if let Some(deeper) = deeper.first() {
                refuse!(
                    "{}: this folder lies two levels down; name a folder whose subfolders are the classes, such as {}",
                    deeper.display(),
                    subfolder.display()
                );
            }
            if pictures.is_empty() {
                refuse!("{}: this class has no PNG or JPEG picture; add some, or remove it", subfolder.display());
            }
            let class = subfolder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            classes.extend(std::iter::repeat_n(class, pictures.len()));
            files.extend(pictures);
        }
        match (loose.first(), files.is_empty()) {
            (None, true) => {
                refuse!("{name}: this folder has no PNG or JPEG picture; name a data file, or another folder")
            }
            (Some(stray), false) => {
                refuse!("{}: this picture is in no class; move it into a subfolder", stray.display())
            }
            _ => files.extend(loose),
        }
        let within = |path: &PathBuf| path.strip_prefix(root).unwrap_or(path).display().to_string();
        if !ignored.is_empty() {
            let ignored: Vec<String> = ignored.iter().map(within).collect();
            host.note(format!("{name}: left out, as they are not pictures: {}", listed(&ignored)));
        }
        Ok(Self { name, host: host.clone(), shown: files.iter().map(within).collect(), files, classes })
    }

    /// Each picture's class.
    pub fn labels(&self) -> Result<Array> {
        if self.classes.is_empty() {
            refuse!("{}: the pictures have no labels; put those of each class in a subfolder", self.name);
        }
        let labels = Array::of_words(&self.name, vec![self.classes.len()], &self.classes)?;
        Ok(Array { origin: Origin::Pictures(self.shown.clone()), ..labels })
    }

    /// The pictures, as (P, channels, height, width). Grey ones among coloured ones get three equal channels.
    pub fn pictures(&self, resize: Option<[usize; 2]>) -> Result<Array> {
        let host = &self.host;
        let first = load(&self.files[0], resize, host)?;
        let [height, width] = first.size;
        let require = |channels: usize, bytes: f64| {
            let values = self.files.len() as f64 * (channels * height * width) as f64;
            host.require_memory(
                bytes * values,
                &format!("{}: reading it", self.name),
                "shrink the pictures with ⟦resize⟧",
            )
        };
        require(first.channels(), 12.0)?;
        let checked = |(path, shown): (&PathBuf, &String)| {
            let picture = load(path, resize, host)?;
            if picture.size != first.size {
                let ([its_height, its_width], other) = (picture.size, quoted(&self.shown[0]));
                refuse!(
                    "{}: {} has {its_height} x {its_width} pixels, and {other} has {height} x {width}; bring all to \
                     one size, as with ⟦resize⟧ 32x32",
                    self.name,
                    quoted(shown)
                );
            }
            Ok(picture)
        };
        // Gathered in order, so that the fault reported is the first on any number of threads.
        let loaded: Vec<Result<Picture>> = self.files.par_iter().zip(&self.shown).map(checked).collect();
        let pictures = loaded.into_iter().collect::<Result<Vec<_>>>()?;
        if pictures.iter().any(|picture| picture.was_transparent) {
            host.note(format!("{}: see-through pixels were laid on white", self.name));
        }
        let channels = pictures.iter().map(Picture::channels).max().unwrap_or(1);
        require(channels, 8.0)?;
        let (shape, each) = (vec![pictures.len(), channels, height, width], channels * height * width);
        let mut values = Vec::with_capacity(pictures.len() * each);
        for picture in pictures {
            values.extend(picture.values.iter().cycle().take(each).map(|&value| f64::from(value)));
        }
        let array = Array::new(&self.name, shape, values)?;
        Ok(Array { channels: Some(Channels::First), origin: Origin::Pictures(self.shown.clone()), ..array })
    }
}

/// Whether files with this extension are pictures, of a kind that is read or not.
pub fn is_picture_extension(extension: &str) -> bool {
    EXTENSIONS.iter().chain(&OTHER_PICTURES).any(|known| known.eq_ignore_ascii_case(extension))
}

fn load(path: &Path, resize: Option<[usize; 2]>, host: &Host) -> Result<Picture> {
    host.check()?;
    let name = path.display().to_string();
    let metadata = fs::metadata(path).blame(format!("{name}: cannot open it"))?;
    if !metadata.is_file() || metadata.len() > MOST_FILE_BYTES {
        refuse!("{name}: expected a picture of at most {MOST_FILE_BYTES} bytes; remove it");
    }
    let picture = Picture::decode(&fs::read(path).blame(format!("{name}: cannot read it"))?, &name)?;
    Ok(match resize {
        Some(size) => picture.resized(size),
        None => picture,
    })
}

/// A folder's subfolders and pictures, sorted. What systems hide in folders is skipped, and other files are `ignored`.
fn entries(folder: &Path, ignored: &mut Vec<PathBuf>) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let listing = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listing.blame(format!("{}: cannot list it", folder.display()))?;
    paths.sort();
    let (mut subfolders, mut pictures) = (Vec::new(), Vec::new());
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        if name.starts_with('.') || matches!(name.as_str(), "__macosx" | "thumbs.db" | "desktop.ini") {
            continue;
        } else if path.is_dir() {
            subfolders.push(path);
        } else if EXTENSIONS.contains(&extension) {
            pictures.push(path);
        } else if OTHER_PICTURES.contains(&extension) {
            refuse!("{}: only PNG and JPEG pictures are read; convert it, or remove it", path.display());
        } else {
            ignored.push(path);
        }
    }
    Ok((subfolders, pictures))
}
