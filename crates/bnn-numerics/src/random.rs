//! Seeded streams of random numbers, and normal draws from them.

use faer::Mat;
use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, StandardNormal};

use crate::Real;

/// The generator behind every random result.
pub type Stream = rand_chacha::ChaCha8Rng;

/// Stream `index` of the family that `seed` and `purpose` name. Give each fixed chunk of work its own.
pub fn stream(seed: u64, purpose: &str, index: u64) -> Stream {
    let mut key = [0; 32];
    let (seed_bytes, purpose_bytes) = key.split_at_mut(size_of::<u64>());
    seed_bytes.copy_from_slice(&seed.to_le_bytes());
    for (position, byte) in purpose.bytes().enumerate() {
        let slot = &mut purpose_bytes[position % purpose_bytes.len()];
        *slot = slot.rotate_left(3) ^ byte;
    }
    let mut stream = Stream::from_seed(key);
    stream.set_stream(index);
    stream
}

/// Fills `out` with standard normal draws.
pub fn fill_normal<T: Real>(rng: &mut impl Rng, out: &mut [T]) {
    for value in out {
        *value = T::from_f64(StandardNormal.sample(rng));
    }
}

/// A matrix of independent standard normals, drawn column by column.
pub fn normal_matrix(rng: &mut impl Rng, rows: usize, columns: usize) -> Mat<f64> {
    let mut normals = Mat::zeros(rows, columns);
    for column in 0..columns {
        fill_normal(rng, normals.col_as_slice_mut(column));
    }
    normals
}
