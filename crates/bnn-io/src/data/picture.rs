//! One PNG or JPEG picture.

use std::io::Cursor;

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::error::{Blame, Result, refuse};

const PNG_MAGIC: &[u8] = b"\x89PNG";
const JPEG_MAGIC: &[u8] = b"\xff\xd8\xff";
/// Above the 50 million of a large photograph.
const MOST_PIXELS: usize = 1 << 26;
/// The most pixels that one byte of a file can stand for: deflate's 1,032 bytes, at one bit each.
const MOST_PIXELS_PER_BYTE: usize = 8 * 1032;
/// The same for JPEG, which spends at least a bit on each block of 64 pixels.
const MOST_JPEG_PIXELS_PER_BYTE: usize = 8 * 64;
/// The format's own limit.
const MOST_JPEG_SIDE: usize = u16::MAX as usize;

/// Whether `start` is the start of a picture.
pub fn recognises(start: &[u8]) -> bool {
    start.starts_with(PNG_MAGIC) || start.starts_with(JPEG_MAGIC)
}

/// Brightness from 0 to 255, laid out (channel, row, column). A picture with no colour in it has one channel, and any
/// other has red, green and blue.
pub struct Picture {
    pub size: [usize; 2],
    pub values: Vec<f32>,
    /// Whether some of it was see-through, and was laid on white.
    pub was_transparent: bool,
}

impl Picture {
    pub fn decode(bytes: &[u8], name: &str) -> Result<Self> {
        let damaged = format!("{name}: the picture is truncated or damaged, so replace or remove it");
        let check_size = |[height, width]: [usize; 2], per_byte: usize| -> Result<()> {
            let pixels = height.saturating_mul(width);
            if pixels > MOST_PIXELS {
                refuse!("{name}: it has {height} x {width} pixels, and the limit is {MOST_PIXELS}; shrink it");
            }
            if pixels > per_byte * bytes.len() {
                refuse!("{damaged}: {} bytes cannot hold {height} x {width} pixels", bytes.len());
            }
            Ok(())
        };
        if bytes.starts_with(PNG_MAGIC) {
            let mut decoder = png::Decoder::new(Cursor::new(bytes));
            decoder.set_transformations(png::Transformations::EXPAND);
            decoder.set_ignore_text_chunk(true);
            let mut reader = decoder.read_info().blame(&damaged)?;
            let size = [reader.info().height, reader.info().width].map(|side| side as usize);
            check_size(size, MOST_PIXELS_PER_BYTE)?;
            let mut samples = vec![0; reader.output_buffer_size().unwrap_or_default()];
            let frame = reader.next_frame(&mut samples).blame(&damaged)?;
            reader.finish().blame(&damaged)?;
            if [frame.height, frame.width].map(|side| side as usize) != size {
                refuse!("{damaged}: its first frame does not fill it");
            }
            let sample = |index: usize| match frame.bit_depth {
                png::BitDepth::Sixteen => {
                    f32::from(u16::from_be_bytes([samples[2 * index], samples[2 * index + 1]])) / 257.0
                }
                _ => f32::from(samples[index]),
            };
            Ok(Self::from_pixels(size, frame.color_type.samples(), sample))
        } else if bytes.starts_with(JPEG_MAGIC) {
            let options = DecoderOptions::default()
                .set_max_width(MOST_JPEG_SIDE)
                .set_max_height(MOST_JPEG_SIDE)
                .jpeg_set_out_colorspace(ColorSpace::RGB);
            // Strict mode refuses padding between headers, which is harmless. Any other fills in the pixels that a
            // damaged file lacks.
            let mut decoder = JpegDecoder::new_with_options(Cursor::new(bytes), options.set_strict_mode(false));
            decoder.decode_headers().blame(&damaged)?;
            decoder.set_options(options.set_strict_mode(true));
            let (width, height) = decoder.dimensions().unwrap_or_default();
            if height == 0 {
                refuse!("{name}: its header gives no height; save it again");
            }
            check_size([height, width], MOST_JPEG_PIXELS_PER_BYTE)?;
            let samples = decoder.decode().blame(&damaged)?;
            if !has_end_mark(bytes) || samples.is_empty() || samples.len() != 3 * height * width {
                refuse!("{damaged}: it stops before its end");
            }
            Ok(Self::from_pixels([height, width], 3, |index| samples[index].into()))
        } else {
            refuse!("{name}: this is neither a PNG nor a JPEG picture; convert it, or remove it");
        }
    }

    /// From pixels of `samples` numbers each: grey or three colours, then opacity if there is one more.
    fn from_pixels(size: [usize; 2], samples: usize, sample: impl Fn(usize) -> f32) -> Self {
        let (pixels, colours) = (size[0] * size[1], if samples < 3 { 1 } else { 3 });
        let opacity = |pixel: usize| if samples > colours { sample(pixel * samples + colours) / 255.0 } else { 1.0 };
        let shade = |colour, pixel| sample(pixel * samples + colour) * opacity(pixel) + 255.0 * (1.0 - opacity(pixel));
        let mut values: Vec<f32> = (0..colours * pixels).map(|index| shade(index / pixels, index % pixels)).collect();
        if values.chunks(pixels).all(|plane| plane == &values[..pixels]) {
            values.truncate(pixels);
            values.shrink_to_fit();
        }
        Self { size, values, was_transparent: (0..pixels).any(|pixel| opacity(pixel) < 1.0) }
    }

    pub fn channels(&self) -> usize {
        self.values.len() / (self.size[0] * self.size[1])
    }

    /// Each new pixel is the mean over the area that it covers.
    pub fn resized(self, size: [usize; 2]) -> Self {
        let [rows, columns] = [0, 1].map(|axis| overlaps(self.size[axis], size[axis]));
        let mut values = Vec::with_capacity(self.channels() * size[0] * size[1]);
        for plane in self.values.chunks(self.size[0] * self.size[1]) {
            for rows in &rows {
                values.extend(columns.iter().map(|columns| {
                    let along = |row: usize| -> f64 {
                        columns
                            .iter()
                            .map(|&(column, share)| share * f64::from(plane[row * self.size[1] + column]))
                            .sum()
                    };
                    rows.iter().map(|&(row, share)| share * along(row)).sum::<f64>() as f32
                }));
            }
        }
        Self { size, values, ..self }
    }
}

/// Whether a JPEG's end mark follows its first scan. A thumbnail in an earlier segment has one of its own.
fn has_end_mark(jpeg: &[u8]) -> bool {
    let mut rest = &jpeg[2..];
    loop {
        rest = match *rest {
            [0xff, 0xda, ..] => return rest.windows(2).any(|pair| pair == [0xff, 0xd9]),
            [0xff, 0xc0..=0xfe, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default()
            }
            [_, ..] => &rest[1..],
            [] => return false,
        };
    }
}

/// For each of `new` cells on an axis, the `old` cells under it and their shares of it.
fn overlaps(old: usize, new: usize) -> Vec<Vec<(usize, f64)>> {
    // In units of 1 / (old · new) of the axis, every edge is a whole number.
    let under = |cell: usize| {
        let (start, end) = (cell * old, (cell + 1) * old);
        let share = |source: usize| (end.min((source + 1) * new) - start.max(source * new)) as f64 / old as f64;
        (start / new..end.div_ceil(new)).map(|source| (source, share(source))).collect()
    };
    (0..new).map(under).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resizing_averages_over_areas() {
        let picture = Picture { size: [2, 3], values: vec![0.0, 3.0, 6.0, 12.0, 15.0, 18.0], was_transparent: false };
        assert_eq!(picture.resized([1, 2]).values, [7.0, 11.0]);
    }
}
