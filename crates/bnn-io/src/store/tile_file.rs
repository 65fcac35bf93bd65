//! One tile as bytes, all little-endian: the magic word, the manifest's SHA-256, the tile's index (u64), its standard
//! error (f64), its entries by columns (f32 or f64), and the CRC-32 of all that.

use faer::Mat;
use gp_kernel::{KernelMatrix, Precision, Tiling};

const MAGIC: &[u8; 8] = b"bnntile1";
const HEADER_BYTES: usize = MAGIC.len() + 32 + 8 + 8;
const CHECKSUM_BYTES: usize = 4;

/// The size of a tile's file.
pub fn tile_bytes(tiling: Tiling, tile: usize, precision: Precision) -> u64 {
    let (rows, columns) = shape(tiling, tile);
    let entry = if precision == Precision::F32 { 4 } else { 8 };
    (HEADER_BYTES + CHECKSUM_BYTES) as u64 + entry * rows as u64 * columns as u64
}

fn shape(tiling: Tiling, tile: usize) -> (usize, usize) {
    let (rows, columns) = tiling.ranges(tile);
    (tiling.sites() * rows.len(), tiling.sites() * columns.len())
}

/// How one store writes its tiles.
pub struct TileFormat {
    /// The manifest's digest.
    pub job: [u8; 32],
    pub tiling: Tiling,
    pub precision: Precision,
}

impl TileFormat {
    pub fn bytes(&self, tile: usize) -> u64 {
        tile_bytes(self.tiling, tile, self.precision)
    }

    /// Makes a tile just computed equal to the same tile read back.
    pub fn round(&self, matrix: &mut KernelMatrix) {
        if self.precision == Precision::F32 {
            for column in 0..matrix.values.ncols() {
                matrix.values.col_as_slice_mut(column).iter_mut().for_each(|entry| *entry = f64::from(*entry as f32));
            }
        }
    }

    pub fn encode(&self, tile: usize, matrix: &KernelMatrix) -> Vec<u8> {
        let mut bytes = self.label(tile);
        bytes.reserve(self.bytes(tile) as usize);
        bytes.extend(matrix.std_error.to_le_bytes());
        for column in 0..matrix.values.ncols() {
            let entries = matrix.values.col_as_slice(column).iter();
            match self.precision {
                Precision::F32 => bytes.extend(entries.flat_map(|&entry| (entry as f32).to_le_bytes())),
                _ => bytes.extend(entries.flat_map(|entry| entry.to_le_bytes())),
            }
        }
        bytes.extend(checksum(&bytes));
        bytes
    }

    /// `None` unless `bytes` are exactly this tile of this job.
    pub fn decode(&self, tile: usize, bytes: &[u8]) -> Option<KernelMatrix> {
        let (body, sum) = bytes.split_last_chunk::<CHECKSUM_BYTES>()?;
        if bytes.len() as u64 != self.bytes(tile) || checksum(body) != *sum {
            return None;
        }
        let (std_error, entries) = body.strip_prefix(&self.label(tile)[..])?.split_first_chunk()?;
        let (rows, columns) = shape(self.tiling, tile);
        let values = if self.precision == Precision::F32 {
            let entries = entries.as_chunks().0;
            Mat::from_fn(rows, columns, |i, j| f32::from_le_bytes(entries[j * rows + i]).into())
        } else {
            let entries = entries.as_chunks().0;
            Mat::from_fn(rows, columns, |i, j| f64::from_le_bytes(entries[j * rows + i]))
        };
        Some(KernelMatrix::new(values, f64::from_le_bytes(*std_error)))
    }

    fn label(&self, tile: usize) -> Vec<u8> {
        [&MAGIC[..], &self.job, &(tile as u64).to_le_bytes()].concat()
    }
}

fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tile_cut_anywhere_or_with_any_bit_flipped_is_not_read() {
        let format = TileFormat { job: [7; 32], tiling: Tiling::new(1, 2, Some(3), 4), precision: Precision::F32 };
        let tile = KernelMatrix::new(Mat::from_fn(2, 3, |i, j| (3 * i + j) as f64), 0.5);
        let bytes = format.encode(0, &tile);
        assert_eq!(format.decode(0, &bytes).unwrap().values, tile.values);
        for bit in 0..8 * bytes.len() {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(format.decode(0, &flipped).is_none() && format.decode(0, &bytes[..bit / 8]).is_none());
        }
    }
}
