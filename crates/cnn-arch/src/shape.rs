//! The size of a feature map.

use crate::patches::saturating_product;

/// The channels and the spatial shape of a feature map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The number of channels.
    pub channels: usize,
    /// The length of each spatial axis. Empty if there are none.
    pub spatial: Vec<usize>,
}

impl Shape {
    /// A map with these channels and axes.
    pub fn new(channels: usize, spatial: &[usize]) -> Self {
        Self { channels, spatial: spatial.to_vec() }
    }

    /// The number of sites: 1 if there are no spatial axes.
    pub fn sites(&self) -> usize {
        saturating_product(self.spatial.iter().copied())
    }

    /// Channels times sites.
    pub fn values(&self) -> usize {
        self.channels.saturating_mul(self.sites())
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.channels)?;
        self.spatial.iter().try_for_each(|length| write!(f, " x {length}"))
    }
}
