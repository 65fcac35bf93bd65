//! A linear step that mixes slices, as a pooling or a stride does:
//!
//! ```text
//! target = bias + Σ_sources Σ_boxes scale · (A₁ ⊗ … ⊗ A_last) source
//! ```
//!
//! where Aₐ is the map, for that box of the mask, of the link between the two slices' lines on axis a. Sources arrive
//! one at a time. Each is added to all its targets, and a target is complete when the last of its sources has arrived.

use super::line::LineMap;
use super::linear::sum::{self, MOST_PLAIN_TERMS};
use super::linear::{Scratch, Transfer, Write};
use super::links::Link;
use super::plan::{MOST_AXES, PerAxis, Plan};
use super::program::Linear;
use super::simd::Lanes;
use super::slice::{BufferPool, Slice};

/// The sums that are under way, at every level.
pub(super) struct Accumulator<V> {
    zero: V,
    /// By level, and then by the slice's slot.
    waiting: Vec<Vec<Option<PartialSum<V>>>>,
    /// One source's share of a compensated sum.
    term: Vec<V>,
    scratch: Scratch<V>,
}

/// A target that some of its sources have reached.
struct PartialSum<V> {
    /// The headroom, the entries and, if the sum is compensated, their excesses.
    buffer: Vec<V>,
    missing_sources: usize,
}

/// A slice after the step.
struct Target {
    level: usize,
    index: PerAxis,
    /// The index as one number.
    slot: usize,
    /// Where its entries lie in its buffer.
    start: usize,
    len: usize,
    /// The length of one of its rows.
    width: usize,
    /// How many slices add to it.
    sources: usize,
}

impl Target {
    /// The slice that these links, one for each axis, lead to from `source_level`.
    #[inline(always)]
    fn new(plan: &Plan, source_level: usize, links: &[&Link]) -> Self {
        let level = source_level + 1;
        let after = &plan.levels[level];
        let mut target = Self { level, index: PerAxis::default(), slot: 0, start: 0, len: 1, width: 1, sources: 1 };
        for (axis, link) in links.iter().enumerate() {
            let lines = &after.lines[axis];
            target.index[axis] = link.target;
            target.slot = target.slot * lines.len() + link.target;
            target.width = lines[link.target].len;
            target.len *= target.width;
            target.sources *= plan.transitions[source_level].links[axis].contributors[link.target];
        }
        target.start = after.headroom(&target.index);
        target
    }

    #[inline(always)]
    fn is_compensated(&self) -> bool {
        self.sources > MOST_PLAIN_TERMS
    }

    /// The entries, and their excesses if it keeps any.
    #[inline(always)]
    fn stored_len(&self) -> usize {
        if self.is_compensated() { 2 * self.len } else { self.len }
    }

    fn into_slice<V>(self, buffer: Vec<V>) -> Slice<V> {
        Slice { level: self.level, index: self.index, buffer, start: self.start, len: self.len }
    }
}

/// What one source adds to one target.
struct Contribution<'a, V> {
    linear: &'a Linear,
    source: &'a [V],
    source_lens: &'a PerAxis,
    /// One for each axis.
    links: &'a [&'a Link],
    target_width: usize,
}

impl<V: Lanes> Contribution<'_, V> {
    #[inline(always)]
    fn write_to(&self, target: &mut [V], mut write: Write, scratch: &mut Scratch<V>) {
        for mask_box in 0..self.linear.grid.boxes.len() {
            let mut maps: [&LineMap; MOST_AXES] = [&self.links[0].maps[mask_box]; MOST_AXES];
            for (map, link) in maps.iter_mut().zip(self.links).skip(1) {
                *map = &link.maps[mask_box];
            }
            let transfer = Transfer {
                maps: &maps[..self.links.len()],
                source_lens: self.source_lens.as_slice(),
                target_width: self.target_width,
                scale: self.linear.scale,
            };
            transfer.apply(self.source, target, write, scratch);
            write = Write::Add;
        }
    }
}

impl<V: Lanes> Accumulator<V> {
    pub fn new(zero: V, levels: usize) -> Self {
        let waiting = (0..levels).map(|_| Vec::new()).collect();
        Self { zero, waiting, term: Vec::new(), scratch: Scratch::new() }
    }

    /// Adds `source` to every slice that it has a link to, and pushes those that it completes onto `complete`.
    pub fn add_source(
        &mut self,
        plan: &Plan,
        linear: &Linear,
        source: &Slice<V>,
        buffers: &mut BufferPool<V>,
        complete: &mut Vec<Slice<V>>,
    ) {
        let level = &plan.levels[source.level];
        let axes = level.axes();
        let axis_links = &plan.transitions[source.level].links;
        let links_on = |axis: usize| &axis_links[axis].from[source.index[axis]];
        // A plan keeps the diagonal even where nothing after it reads it.
        if (0..axes).any(|axis| links_on(axis).is_empty()) {
            return;
        }
        let mut source_lens = PerAxis::default();
        for axis in 0..axes {
            source_lens[axis] = level.line(&source.index, axis).len;
        }

        // There is one target for each choice of a link on every axis.
        let mut choice = PerAxis::default();
        loop {
            let mut links = [&links_on(0)[choice[0]]; MOST_AXES];
            for axis in 1..axes {
                links[axis] = &links_on(axis)[choice[axis]];
            }
            let target = Target::new(plan, source.level, &links[..axes]);
            let contribution = Contribution {
                linear,
                source: source.entries(),
                source_lens: &source_lens,
                links: &links[..axes],
                target_width: target.width,
            };
            let sum = match self.take_waiting(&target) {
                None => self.start_sum(&target, &contribution, buffers),
                Some(sum) => self.continue_sum(&target, &contribution, sum),
            };
            if sum.missing_sources == 0 {
                complete.push(target.into_slice(sum.buffer));
            } else {
                self.put_waiting(&target, sum);
            }
            if !choice.advance(axes, |axis| links_on(axis).len()) {
                return;
            }
        }
    }

    /// The bias plus the first contribution.
    #[inline(always)]
    fn start_sum(&mut self, target: &Target, first: &Contribution<V>, buffers: &mut BufferPool<V>) -> PartialSum<V> {
        let mut buffer = buffers.take(target.level, target.start + target.stored_len());
        let (totals, excesses) = buffer[target.start..][..target.stored_len()].split_at_mut(target.len);
        excesses.fill(self.zero);
        first.write_to(totals, Write::Replace { bias: first.linear.bias }, &mut self.scratch);
        PartialSum { buffer, missing_sources: target.sources - 1 }
    }

    #[inline(always)]
    fn continue_sum(&mut self, target: &Target, next: &Contribution<V>, mut sum: PartialSum<V>) -> PartialSum<V> {
        let (totals, excesses) = sum.buffer[target.start..][..target.stored_len()].split_at_mut(target.len);
        if target.is_compensated() {
            self.term.resize(target.len, self.zero);
            next.write_to(&mut self.term, Write::Replace { bias: 0.0 }, &mut self.scratch);
            sum::add_to_each(totals, excesses, &self.term);
        } else {
            next.write_to(totals, Write::Add, &mut self.scratch);
        }
        sum.missing_sources -= 1;
        sum
    }

    #[inline(always)]
    fn take_waiting(&mut self, target: &Target) -> Option<PartialSum<V>> {
        self.waiting[target.level].get_mut(target.slot)?.take()
    }

    #[inline(always)]
    fn put_waiting(&mut self, target: &Target, sum: PartialSum<V>) {
        let slots = &mut self.waiting[target.level];
        if slots.len() <= target.slot {
            slots.resize_with(target.slot + 1, || None);
        }
        slots[target.slot] = Some(sum);
    }
}
