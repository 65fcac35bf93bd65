//! One process's share of a kernel's tiles.

use std::fmt;
use std::str::FromStr;

use gp_kernel::Tiling;

/// Share `index` of `count`, from 0.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    /// All the tiles.
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// The tiles of this share. The pairs of inputs are cut into equal runs, and a tile goes to the run that its
    /// middle lies in, so a share is within one tile of the mean.
    pub fn tiles(self, tiling: Tiling) -> impl Iterator<Item = usize> {
        let pairs = move |tile| u128::from(tiling.pairs(tile));
        let total: u128 = (0..tiling.count()).map(pairs).sum();
        let mut before = 0;
        (0..tiling.count()).filter(move |&tile| {
            let twice_middle = 2 * before + pairs(tile);
            before += pairs(tile);
            twice_middle * u128::from(self.count) / (2 * total) == u128::from(self.index)
        })
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse =
            |(index, count): (&str, &str)| Some(Self { index: index.parse().ok()?, count: count.parse().ok()? });
        let shard = text.split_once('/').and_then(parse).filter(|shard| shard.index < shard.count);
        shard.ok_or("expected I/N with I from 0 to N - 1, such as 0/4")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_cover_each_tile_once_and_are_within_a_tile_of_the_mean() {
        for (columns, count) in [(None, 1), (None, 7), (Some(33), 4), (Some(3), 50)] {
            let tiling = Tiling::new(1, 101, columns, 8);
            let shares: Vec<Vec<_>> = (0..count).map(|index| Shard { index, count }.tiles(tiling).collect()).collect();
            assert_eq!(shares.concat(), (0..tiling.count()).collect::<Vec<_>>());
            let pairs = |tiles: &[usize]| tiles.iter().map(|&tile| tiling.pairs(tile)).sum::<u64>() as f64;
            let mean = pairs(&shares.concat()) / f64::from(count);
            assert!(shares.iter().all(|share| (pairs(share) - mean).abs() <= 64.0));
        }
    }
}
