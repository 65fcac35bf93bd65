//! Vector instructions, chosen at run time.

/// Runs `work` compiled for the widest vectors that this processor has. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}
