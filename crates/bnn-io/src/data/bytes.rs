//! A file's bytes and its text, within the limits that keep a damaged or endless one from taking all the memory.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use crate::Host;
use crate::error::{Blame, Result, refuse};
use crate::text::Bytes;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// Packed data may expand to this many bytes, plus `MOST_EXPANSION` times their own size.
const FREE_EXPANSION: u64 = 64 << 20;
/// Real data reach about 100. A run of one repeated pattern reaches 400 to 1,000.
const MOST_EXPANSION: u64 = 250;
/// A pipe has no length to check beforehand.
const MOST_PIPED: u64 = 4 << 30;
const CHUNK: u64 = 1 << 20;

/// The contents of a file or a pipe, unpacked if they are gzipped. `check_start` sees the first bytes, so that it can
/// refuse a file of the wrong kind before the rest is read.
pub fn read(path: &Path, name: &str, host: &Host, check_start: impl Fn(&[u8]) -> Result<()>) -> Result<Vec<u8>> {
    let unreadable = format!("{name}: cannot read it");
    let mut file = File::open(path).blame(format!("{name}: cannot open it"))?;
    let metadata = file.metadata().blame(&unreadable)?;
    let mut bytes = Vec::new();
    file.by_ref().take(CHUNK).read_to_end(&mut bytes).blame(&unreadable)?;
    if !bytes.starts_with(GZIP_MAGIC) {
        check_start(&bytes)?;
    }
    if metadata.is_file() {
        host.require_memory(metadata.len() as f64, &format!("{name}: reading it"), "save fewer rows")?;
        file.read_to_end(&mut bytes).blame(&unreadable)?;
    } else {
        let most = MOST_PIPED.min(host.available_memory() as u64 / 4);
        if file.take(most).read_to_end(&mut bytes).blame(&unreadable)? as u64 == most {
            refuse!("{name}: this stream is over the limit of {}; save it to a file first", Bytes(most));
        }
    }
    gunzip(bytes, name, host)
}

/// Unpacks `bytes` if they are gzipped.
pub fn gunzip(bytes: Vec<u8>, name: &str, host: &Host) -> Result<Vec<u8>> {
    if !bytes.starts_with(GZIP_MAGIC) {
        return Ok(bytes);
    }
    let consumed = |decoder: &MultiGzDecoder<&[u8]>| (bytes.len() - decoder.get_ref().len()) as u64;
    let unpacked = expand(MultiGzDecoder::new(&bytes[..]), consumed, name, host)?;
    if unpacked.starts_with(GZIP_MAGIC) {
        refuse!("{name}: the file is gzipped twice over, and the limit is once; unpack it first");
    }
    Ok(unpacked)
}

/// All that `packed` yields, stopping as soon as that is out of proportion to the bytes that it has `consumed`.
pub fn expand<R: Read>(mut packed: R, consumed: impl Fn(&R) -> u64, name: &str, host: &Host) -> Result<Vec<u8>> {
    let (mut bytes, room) = (Vec::new(), host.available_memory() as u64 / 2);
    let damaged = format!("{name}: the file is truncated or damaged");
    while packed.by_ref().take(CHUNK).read_to_end(&mut bytes).blame(&damaged)? > 0 {
        let size = bytes.len() as u64;
        if size > FREE_EXPANSION + MOST_EXPANSION * consumed(&packed) {
            refuse!(
                "{name}: it expands to over {MOST_EXPANSION} times its packed size, which is the limit; if it holds \
                 real data, unpack it first"
            );
        }
        if size > room {
            refuse!("{name}: it expands to over {}, half of the free memory; save fewer rows", Bytes(room));
        }
    }
    Ok(bytes)
}

/// Bytes as text: in the encoding of their byte-order mark, else in UTF-8, else in Windows-1252.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    let unmarked = if str::from_utf8(bytes).is_ok() { encoding_rs::UTF_8 } else { encoding_rs::WINDOWS_1252 };
    unmarked.decode(bytes).0
}
