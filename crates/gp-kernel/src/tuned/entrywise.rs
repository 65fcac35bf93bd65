//! The steps, other than activations, that treat each entry of a slice by itself:
//!
//! ```text
//! the start, from inputs x and x′    K(i, j) ← Σ_c x_c(i)·x′_c(j)
//! a correction for padding           K(i, j) ← K(i, j) + t(i) + t′(j)
//! a layer normalisation              K(i, j) ← a(i)·a′(j)·K(i, j) − p(i)·p′(j) + r(i)·r′(j)
//! a residual sum                     K(i, j) ← K(i, j) + K′(i, j)
//! ```

use super::segments::{Segment, by_segment};
use super::simd::{Broadcast, Lanes};

/// A dot product keeps this many partial sums, so that each addition need not wait for the one before.
const PARTIAL_SUMS: usize = 4;

/// Adds `left[i] + right[j]` to each entry.
pub(super) fn add_site_terms<V: Lanes, L: Broadcast<V>, R: Broadcast<V>>(
    entries: &mut [V],
    segments: &[Segment],
    left: &[L],
    right: &[R],
) {
    entries[0].vectorise(
        #[inline(always)]
        move || {
            for (segment, entries) in by_segment(segments, entries) {
                for (k, entry) in entries.iter_mut().enumerate() {
                    let left_term = left[segment.left + k].broadcast(*entry);
                    let right_term = right[segment.right + k].broadcast(*entry);
                    *entry = *entry + (left_term + right_term);
                }
            }
        },
    );
}

/// A site's record is its a alone if `is_centred`, and otherwise its a, p and r.
pub(super) fn normalise<V: Lanes, L: Broadcast<V>, R: Broadcast<V>>(
    entries: &mut [V],
    segments: &[Segment],
    is_centred: bool,
    left: &[L],
    right: &[R],
) {
    entries[0].vectorise(
        #[inline(always)]
        move || {
            for (segment, entries) in by_segment(segments, entries) {
                for (k, entry) in entries.iter_mut().enumerate() {
                    let (i, j) = (segment.left + k, segment.right + k);
                    let like = *entry;
                    *entry = if is_centred {
                        like * product(like, left[i], right[j])
                    } else {
                        let of_means = product(like, left[3 * i + 2], right[3 * j + 2])
                            - product(like, left[3 * i + 1], right[3 * j + 1]);
                        like.mul_add(product(like, left[3 * i], right[3 * j]), of_means)
                    };
                }
            }
        },
    );
}

#[inline(always)]
fn product<V: Lanes, L: Broadcast<V>, R: Broadcast<V>>(like: V, left: L, right: R) -> V {
    left.broadcast(like) * right.broadcast(like)
}

/// Sets the `shortcut` to the sum of the two sides, each times its factor.
pub(super) fn add_sides<V: Lanes>(shortcut: &mut [V], shortcut_factor: f64, branch: &[V], branch_factor: f64) {
    let like = branch[0];
    like.vectorise(
        #[inline(always)]
        move || {
            let (own_factor, other_factor) = (like.constant(shortcut_factor), like.constant(branch_factor));
            for (own, &other) in shortcut.iter_mut().zip(branch) {
                *own = other.mul_add(other_factor, *own * own_factor);
            }
        },
    );
}

/// Sets each entry to the dot product of the two inputs' channels, which lie side by side at each site.
pub(super) fn input_products<V: Lanes, L: Broadcast<V>, R: Broadcast<V>>(
    entries: &mut [V],
    segments: &[Segment],
    channels: usize,
    left: &[L],
    right: &[R],
) {
    entries[0].vectorise(
        #[inline(always)]
        move || match channels {
            // Grey and colour images get loops that are unrolled over the channels.
            1 => unrolled_products::<V, L, R, 1>(entries, segments, left, right),
            3 => unrolled_products::<V, L, R, 3>(entries, segments, left, right),
            _ => general_products(entries, segments, channels, left, right),
        },
    );
}

#[inline(always)]
fn unrolled_products<V: Lanes, L: Broadcast<V>, R: Broadcast<V>, const CHANNELS: usize>(
    entries: &mut [V],
    segments: &[Segment],
    left: &[L],
    right: &[R],
) {
    let left_sites = left.as_chunks::<CHANNELS>().0;
    let right_sites = right.as_chunks::<CHANNELS>().0;
    for (segment, entries) in by_segment(segments, entries) {
        let left = &left_sites[segment.left..][..entries.len()];
        let right = &right_sites[segment.right..][..entries.len()];
        for k in 0..entries.len() {
            let like = entries[k];
            let mut sum = left[k][0].broadcast(like) * right[k][0].broadcast(like);
            for channel in 1..CHANNELS {
                sum = left[k][channel].broadcast(like).mul_add(right[k][channel].broadcast(like), sum);
            }
            entries[k] = sum;
        }
    }
}

#[inline(always)]
fn general_products<V: Lanes, L: Broadcast<V>, R: Broadcast<V>>(
    entries: &mut [V],
    segments: &[Segment],
    channels: usize,
    left: &[L],
    right: &[R],
) {
    for (segment, entries) in by_segment(segments, entries) {
        for (k, entry) in entries.iter_mut().enumerate() {
            let left_site = &left[(segment.left + k) * channels..][..channels];
            let right_site = &right[(segment.right + k) * channels..][..channels];
            *entry = dot(*entry, left_site, right_site);
        }
    }
}

#[inline(always)]
fn dot<V: Lanes, L: Broadcast<V>, R: Broadcast<V>>(like: V, left: &[L], right: &[R]) -> V {
    let (left_chunks, left_rest) = left.as_chunks::<PARTIAL_SUMS>();
    let (right_chunks, right_rest) = right.as_chunks::<PARTIAL_SUMS>();
    let mut sums = [like.constant(0.0); PARTIAL_SUMS];
    for (left, right) in left_chunks.iter().zip(right_chunks) {
        for k in 0..PARTIAL_SUMS {
            sums[k] = left[k].broadcast(like).mul_add(right[k].broadcast(like), sums[k]);
        }
    }
    for (left, right) in left_rest.iter().zip(right_rest) {
        sums[0] = left.broadcast(like).mul_add(right.broadcast(like), sums[0]);
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}
