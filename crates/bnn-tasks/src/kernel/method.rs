//! Whether a kernel is computed entry by entry, or estimated from the features of random networks.

use std::num::NonZeroUsize;
use std::path::Path;

use bnn_io::Result;
use bnn_io::store::stored_features;
use bnn_io::wording::refuse;
use cnn_arch::Architecture;
use gp_kernel::{Kernel, KernelOptions};

use crate::checks;

/// The channels when nobody names a number. They put a LeNet's entries within a few percent.
pub const USUAL_FEATURES: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
/// More would take years on any network.
const MOST_FEATURES: usize = 1 << 30;
/// A sampled kernel comes from features if it would take longer than this entry by entry, in nanoseconds.
const LONGEST_BY_ENTRIES: f64 = 3600e9;

/// What decides the method, in order.
#[derive(Clone, Copy)]
pub struct Wishes<'a> {
    /// The caller's number of channels. 0 forbids features.
    pub features: Option<usize>,
    /// A store that exists keeps its own method.
    pub store: Option<&'a Path>,
}

/// The [`KernelOptions::features`] for a job that takes this `work` of a kernel. The other `options` are set.
pub fn features(
    arch: &Architecture,
    options: KernelOptions,
    wishes: Wishes,
    work: impl Fn(&Kernel) -> f64,
) -> Result<Option<NonZeroUsize>> {
    checks::require("features", wishes.features, |count| count <= MOST_FEATURES, &format!("at most {MOST_FEATURES}"))?;
    if let Some(asked) = wishes.features {
        if asked > 0 && options.plain {
            refuse!("⟦features⟧ and ⟦plain⟧ ask for different engines; leave one out");
        }
        return Ok(NonZeroUsize::new(asked));
    }
    if options.plain {
        return Ok(None);
    }
    if let Some(stored) = wishes.store.map(stored_features).transpose()?.flatten() {
        return Ok(NonZeroUsize::new(stored));
    }
    let is_too_slow = !arch.has_exact_kernel() && work(&Kernel::new(arch, options)?) > LONGEST_BY_ENTRIES;
    Ok(is_too_slow.then_some(USUAL_FEATURES))
}

/// How a warning about a kernel from features starts.
pub fn origin_of_features(channels: usize, is_chosen_for_speed: bool) -> String {
    let reason = if is_chosen_for_speed { "entry by entry it would take too long, so " } else { "" };
    format!("{reason}the kernel comes from random networks, with ⟦features⟧ {channels}")
}
