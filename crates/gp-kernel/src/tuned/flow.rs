//! The flow of one vector of pairs through a plan, a slice at a time and depth first:
//!
//! ```text
//! for each displacement d that level 0 needs:
//!     slice(i) = Σ_c x_c(i)·x′_c(i + d)
//!     apply the steps that take the slice to itself: activations, and 3 × 3 masks
//!     at a step that mixes slices, add it to its targets, and go on with each target that is then complete
//! ```
//!
//! So a slice passes through many layers while it is in the cache, and the sites × sites covariance is never built.
//! A workspace works on one slice at a time, which is said to be *in hand*.

use std::sync::{Mutex, PoisonError};

use super::accumulate::Accumulator;
use super::dual::Dual;
use super::entrywise::{add_site_terms, input_products};
use super::linear::{NoEpilogue, StencilInPlace};
use super::plan::{PerAxis, Route};
use super::program::{Linear, Program, Step};
use super::segments::{Segment, list_segments};
use super::simd::{Broadcast, Lanes};
use super::slice::{BufferPool, Slice};
use super::table::Prepared;

/// The inputs on the two sides of a vector of pairs.
pub(super) struct Pairs<'a, L, R> {
    pub left: &'a Prepared<L>,
    pub right: &'a Prepared<R>,
}

impl<'a, V> Pairs<'a, V, V> {
    /// Each input with itself.
    pub fn diagonal(inputs: &'a Prepared<V>) -> Self {
        Self { left: inputs, right: inputs }
    }
}

/// Takes a slice of the plan's last level: its sites, and its entries.
type Output<'a, V> = dyn FnMut(&[Segment], &[V]) + 'a;

/// All that one thread needs to run pairs through the plans of one program.
pub(super) struct Workspace<V> {
    /// Complete slices that have steps ahead of them. The last one in goes on first.
    ready: Vec<Slice<V>>,
    /// The sites of the slice in hand.
    segments: Vec<Segment>,
    accumulator: Accumulator<V>,
    buffers: BufferPool<V>,
    /// The padding below a slice. It holds at least one zero, and grows to the widest row.
    zeros: Vec<V>,
}

impl<V: Lanes> Workspace<V> {
    fn new(zero: V, program: &Program) -> Self {
        Self {
            ready: Vec::new(),
            segments: Vec::new(),
            accumulator: Accumulator::new(zero, program.shapes.len()),
            buffers: BufferPool::new(zero, program),
            zeros: vec![zero],
        }
    }

    /// Runs the pairs along the route, and hands each slice of its last level to `output`.
    pub fn run<L: Broadcast<V>, R: Broadcast<V>>(&mut self, route: Route, pairs: &Pairs<L, R>, output: &mut Output<V>) {
        let first_level = &route.plan.levels[0];
        let mut index = PerAxis::default();
        loop {
            let mut in_hand = Some(self.first_slice(route, pairs, index));
            while let Some(slice) = in_hand {
                self.carry(route, pairs, slice, output);
                in_hand = self.next_ready(route);
            }
            if !index.advance(first_level.axes(), |axis| first_level.lines[axis].len()) {
                return;
            }
        }
    }

    /// The same-site entries of the route's last level, for each input paired with itself.
    pub fn variances(&mut self, route: Route, inputs: &Prepared<V>) -> Vec<V> {
        let mut variances = Vec::new();
        self.run(route, &Pairs::diagonal(inputs), &mut |_, entries| variances = entries.to_vec());
        variances
    }

    /// Takes in hand the slice that was completed last, if any is waiting.
    #[inline(always)]
    fn next_ready(&mut self, route: Route) -> Option<Slice<V>> {
        let slice = self.ready.pop()?;
        self.find_sites(route, slice.level, &slice.index);
        Some(slice)
    }

    /// Lists the sites of the slice that is being taken in hand.
    fn find_sites(&mut self, route: Route, level: usize, index: &PerAxis) {
        let slices = &route.plan.levels[level];
        list_segments(&mut self.segments, &route.program.shapes[level], |axis| slices.line(index, axis));
    }

    /// Makes a slice of level 0 from the inputs, and leaves it in hand.
    #[inline(always)]
    fn first_slice<L: Broadcast<V>, R: Broadcast<V>>(
        &mut self,
        route: Route,
        pairs: &Pairs<L, R>,
        index: PerAxis,
    ) -> Slice<V> {
        let start = route.plan.levels[0].headroom(&index);
        let len = route.plan.levels[0].slice_len(&index);
        let mut slice = Slice { level: 0, index, buffer: self.buffers.take(0, start + len), start, len };
        self.find_sites(route, 0, &index);
        let channels = route.program.channels();
        let left = &pairs.left.inputs.values;
        let right = &pairs.right.inputs.values;
        input_products(slice.entries_mut(), &self.segments, channels, left, right);
        slice
    }

    /// Carries the slice in hand as far as it goes by itself: to the output, or into the sums of a step that mixes
    /// slices. The steps on the way keep its sites as they are.
    #[inline(always)]
    fn carry<L: Broadcast<V>, R: Broadcast<V>>(
        &mut self,
        route: Route,
        pairs: &Pairs<L, R>,
        mut slice: Slice<V>,
        output: &mut Output<V>,
    ) {
        loop {
            let level = slice.level;
            let Some(step) = route.step_after(level) else {
                output(&self.segments, slice.entries());
                break;
            };
            match step {
                Step::Activate(dual) => {
                    dual.apply(
                        slice.entries_mut(),
                        &self.segments,
                        &pairs.left.steps[level],
                        &pairs.right.steps[level],
                    );
                    slice.level += 1;
                }
                Step::RemovePad { .. } | Step::RestorePad { .. } => {
                    let left = &pairs.left.steps[level].values;
                    let right = &pairs.right.steps[level].values;
                    add_site_terms(slice.entries_mut(), &self.segments, left, right);
                    slice.level += 1;
                }
                Step::Linear(linear) if route.plan.transitions[level].is_in_place => {
                    self.convolve_in_place(route, pairs, linear, &mut slice);
                }
                Step::Linear(linear) => {
                    self.accumulator.add_source(route.plan, linear, &slice, &mut self.buffers, &mut self.ready);
                    break;
                }
            }
        }
        self.buffers.recycle(slice);
    }

    /// Takes the slice in hand through a 3 × 3 mask and, where it can, through the activation after it in the same
    /// pass.
    #[inline(always)]
    fn convolve_in_place<L: Broadcast<V>, R: Broadcast<V>>(
        &mut self,
        route: Route,
        pairs: &Pairs<L, R>,
        linear: &Linear,
        slice: &mut Slice<V>,
    ) {
        // Such a mask never meets a row that wraps round, so each segment is a row.
        let rows = self.segments.len();
        let width = self.segments[0].len;
        if self.zeros.len() < width {
            self.zeros.resize(width, self.zeros[0]);
        }
        slice.start -= width;
        slice.level += 1;
        let entries = &mut slice.buffer[slice.start..];
        let stencil =
            StencilInPlace { entries, rows, width, scale: linear.scale, bias: linear.bias, zeros: &self.zeros };

        // Only stacks get the fused loops. Single vectors serve the preparation, which is a small part of the time.
        if const { V::IS_STACK }
            && let Some(Step::Activate(Dual::Closed(form))) = route.step_after(slice.level)
        {
            form.apply_after(stencil, &self.segments, &pairs.left.steps[slice.level], &pairs.right.steps[slice.level]);
            slice.level += 1;
        } else {
            stencil.apply(NoEpilogue);
        }
    }
}

/// Workspaces that no thread is using, kept between jobs so that their buffers are allocated once.
pub(super) struct WorkspacePool<V> {
    zero: V,
    idle: Mutex<Vec<Workspace<V>>>,
}

impl<V: Lanes> WorkspacePool<V> {
    pub fn new(zero: V) -> Self {
        Self { zero, idle: Mutex::new(Vec::new()) }
    }

    /// Lends a workspace to `work`. Every call must pass the same program.
    pub fn with<T>(&self, program: &Program, work: impl FnOnce(&mut Workspace<V>) -> T) -> T {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let mut workspace = idle.unwrap_or_else(|| Workspace::new(self.zero, program));
        let result = work(&mut workspace);
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(workspace);
        result
    }
}
