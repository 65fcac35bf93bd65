//! Which slices each level needs, found by working back from the output. It factors over the axes:
//!
//! ```text
//! slices at a level   = (lines on axis 1) × … × (lines on the last axis)
//! lines before a step = those that have a link to a line after it
//! ```
//!
//! Without pooling, an output of one site needs displacement 0 alone, at every level.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use super::line::{Displacements, Line};
use super::linear::InPlaceMask;
use super::links::{AxisStep, Links};
use super::program::{Linear, LinearKind, Program, Step};

/// The most axes that an architecture may have.
pub(super) const MOST_AXES: usize = 8;

/// One number for each axis. A slice is named by one: the place of its line in each axis's list.
#[derive(Clone, Copy, Default)]
pub(super) struct PerAxis([usize; MOST_AXES]);

impl PerAxis {
    /// Steps to the next index in row-major order, with `count(axis)` values on each axis. `false` after the last.
    #[inline]
    pub fn advance(&mut self, axes: usize, count: impl Fn(usize) -> usize) -> bool {
        for axis in (0..axes).rev() {
            self[axis] += 1;
            if self[axis] < count(axis) {
                return true;
            }
            self[axis] = 0;
        }
        false
    }

    #[inline]
    pub fn as_slice(&self) -> &[usize] {
        &self.0
    }
}

impl Index<usize> for PerAxis {
    type Output = usize;

    #[inline]
    fn index(&self, axis: usize) -> &usize {
        &self.0[axis]
    }
}

impl IndexMut<usize> for PerAxis {
    #[inline]
    fn index_mut(&mut self, axis: usize) -> &mut usize {
        &mut self.0[axis]
    }
}

/// Which entries of its last level a plan gives.
#[derive(Clone, Copy)]
pub(super) enum Entries {
    All,
    /// K(i, i), which for an input paired with itself are its variances.
    SameSite,
}

/// The slices of one level.
#[derive(Clone)]
pub(super) struct Level {
    /// For each axis, the lines that are needed, by rising displacement.
    pub lines: Vec<Vec<Line>>,
    /// By how many rows the steps in place move a slice back, between here and the next linear step that is not.
    rows_ahead: usize,
}

impl Level {
    #[inline]
    pub fn axes(&self) -> usize {
        self.lines.len()
    }

    /// A slice's line on one axis.
    #[inline]
    pub fn line(&self, slice: &PerAxis, axis: usize) -> Line {
        self.lines[axis][slice[axis]]
    }

    /// The slice of this level that has the same lines as a `slice` of the `other`, if it is needed here.
    #[inline]
    pub fn find(&self, other: &Self, slice: &PerAxis) -> Option<PerAxis> {
        let mut found = PerAxis::default();
        for (axis, lines) in self.lines.iter().enumerate() {
            found[axis] =
                lines.binary_search_by_key(&other.line(slice, axis).displacement(), Line::displacement).ok()?;
        }
        Some(found)
    }

    /// A slice's index as one number.
    #[inline]
    pub fn slot(&self, slice: &PerAxis) -> usize {
        self.lines.iter().enumerate().fold(0, |slot, (axis, lines)| slot * lines.len() + slice[axis])
    }

    /// With no slices.
    fn unneeded(axes: usize) -> Self {
        Self { lines: vec![Vec::new(); axes], rows_ahead: 0 }
    }

    /// With the lines of `other` too.
    fn joined(mut self, other: &Self) -> Self {
        for (lines, others) in self.lines.iter_mut().zip(&other.lines) {
            lines.extend(others);
            lines.sort_by_key(Line::displacement);
            lines.dedup();
        }
        self
    }

    /// The number of entries in a slice.
    #[inline]
    pub fn slice_len(&self, slice: &PerAxis) -> usize {
        (0..self.axes()).map(|axis| self.line(slice, axis).len).product()
    }

    /// The room to leave before a new slice, since the steps in place move it back.
    #[inline]
    pub fn headroom(&self, slice: &PerAxis) -> usize {
        if self.rows_ahead == 0 { 0 } else { self.rows_ahead * self.line(slice, self.axes() - 1).len }
    }
}

/// How one step takes the slices of its level to those of the next.
pub(super) struct Transition {
    /// One for each axis. Empty unless the step is linear.
    pub links: Vec<Arc<Links>>,
    /// The step's mask, if it has zero padding and takes every slice to itself.
    pub in_place: Option<InPlaceMask>,
}

/// The slices of a program's first levels, and the links between them.
pub(super) struct Plan {
    pub levels: Vec<Level>,
    /// One fewer than the levels.
    pub transitions: Vec<Transition>,
}

impl Plan {
    /// The plan that gives these `entries` of `last_level`.
    pub fn new(program: &Program, last_level: usize, entries: Entries) -> Self {
        let last_lines = program.shapes[last_level].iter().map(|&cells| match entries {
            Entries::All => program.displacements.all_lines(cells),
            Entries::SameSite => vec![program.displacements.line(0, cells)],
        });
        let mut levels = vec![Level::unneeded(program.shapes[0].len()); last_level + 1];
        levels[last_level].lines = last_lines.collect();
        let mut transitions = Vec::new();
        let mut cache = LinkCache::default();
        for (level, step) in program.steps[..last_level].iter().enumerate().rev() {
            let after = &levels[level + 1];
            let transition = Transition::new(program, step, after, &mut cache);
            // A plan that ends inside a residual has no sum, and perhaps no shortcut.
            levels[level] = match *step {
                Step::Fork { shortcut } if shortcut <= last_level => after.clone().joined(&levels[shortcut]),
                Step::Join(join) if join.sum > last_level => Level::unneeded(after.axes()),
                // The sum is formed in the shortcut's buffer, so the branch needs no room for later steps.
                Step::Join(join) if join.sum > level + 1 => Level { rows_ahead: 0, ..levels[join.sum].clone() },
                _ => transition.level_before(after),
            };
            transitions.push(transition);
        }
        transitions.reverse();
        Self { levels, transitions }
    }

    /// The plan that takes same-site entries through any one convolution. It is not for a whole run.
    pub fn of_single_steps(program: &Program) -> Self {
        let same_site = |shape: &Vec<usize>| Level {
            lines: shape.iter().map(|&cells| vec![program.displacements.line(0, cells)]).collect(),
            rows_ahead: 0,
        };
        let levels: Vec<Level> = program.shapes.iter().map(same_site).collect();
        let mut cache = LinkCache::default();
        let of_step = |(step, after)| match step {
            &Step::Linear(Linear { kind: LinearKind::Pooling, .. }) => Transition::entrywise(),
            _ => Transition::new(program, step, after, &mut cache),
        };
        Self { transitions: program.steps.iter().zip(&levels[1..]).map(of_step).collect(), levels }
    }
}

impl Transition {
    fn entrywise() -> Self {
        Self { links: Vec::new(), in_place: None }
    }

    fn new(program: &Program, step: &Step, after: &Level, cache: &mut LinkCache) -> Self {
        let Step::Linear(linear) = step else { return Self::entrywise() };
        let axes = &linear.grid.axes;
        let mut links = Vec::new();
        for (index, &axis) in axes.iter().enumerate() {
            links.push(cache.links_of(AxisStep {
                axis,
                offsets: linear.grid.boxes.iter().map(|mask_box| mask_box[index].clone()).collect(),
                kind: linear.kind,
                displacements: program.displacements,
                is_last_axis: index + 1 == axes.len(),
                targets: after.lines[index].clone(),
            }));
        }
        let is_box_filter = linear.kind == LinearKind::Convolution
            && program.displacements == Displacements::Signed
            && axes.iter().all(|axis| axis.stride == 1 && axis.input == axis.output)
            && links.iter().all(|links| links.keeps_lines());
        let in_place = match &linear.grid.boxes[..] {
            _ if axes.len() == 2 && links.iter().all(|links| links.is_stencil_in_place()) => {
                Some(InPlaceMask::ThreeByThree)
            }
            [offsets] if is_box_filter => InPlaceMask::of_box(offsets),
            _ => None,
        };
        Self { links, in_place }
    }

    fn level_before(&self, after: &Level) -> Level {
        if self.links.is_empty() {
            return after.clone();
        }
        Level {
            lines: self.links.iter().map(|links| links.sources.clone()).collect(),
            rows_ahead: self.in_place.as_ref().map_or(0, |mask| after.rows_ahead + mask.rows_back()),
        }
    }
}

/// The links made so far. A deep network repeats the same few layers.
#[derive(Default)]
struct LinkCache(Vec<(AxisStep, Arc<Links>)>);

impl LinkCache {
    fn links_of(&mut self, step: AxisStep) -> Arc<Links> {
        if let Some((_, links)) = self.0.iter().find(|(known, _)| *known == step) {
            return links.clone();
        }
        let links = Arc::new(step.links());
        self.0.push((step, links.clone()));
        links
    }
}

/// A program, with a plan for some or all of its steps.
#[derive(Clone, Copy)]
pub(super) struct Route<'a> {
    pub program: &'a Program,
    pub plan: &'a Plan,
}

impl<'a> Route<'a> {
    /// The step that follows a level, or `None` at the plan's last.
    #[inline]
    pub fn step_after(self, level: usize) -> Option<&'a Step> {
        self.program.steps[..self.plan.transitions.len()].get(level)
    }
}
