//! Any map along the last axis, applied to one row:
//!
//! ```text
//! target[to + k·to_step] += scale · source[from + k·from_step],    for each run and each k < len
//! ```

use super::sum;
use crate::tuned::line::Run;
use crate::tuned::simd::Lanes;

#[inline(always)]
pub(super) fn add_runs<V: Lanes>(runs: &[Run], source: &[V], target: &mut [V], scale: V) {
    for run in runs {
        if run.to_step == 1 && run.from_step == 1 {
            let values = &source[run.from..][..run.len];
            for (entry, &value) in target[run.to..][..run.len].iter_mut().zip(values) {
                *entry = value.mul_add(scale, *entry);
            }
        } else if run.to_step == 0 {
            // All of the run goes to one entry, so the sum may be long.
            let total = sum::strided(&source[run.from..], run.from_step, run.len);
            target[run.to] = total.mul_add(scale, target[run.to]);
        } else {
            for k in 0..run.len {
                let entry = &mut target[run.to + k * run.to_step];
                *entry = source[run.from + k * run.from_step].mul_add(scale, *entry);
            }
        }
    }
}
