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

use super::line::Line;
use super::links::{AxisStep, Links};
use super::program::{Linear, Program, Step};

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
    /// For each axis, the lines that are needed.
    pub lines: Vec<Vec<Line>>,
    /// How many steps are done in place between here and the next linear step that is not.
    in_place_ahead: usize,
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

    /// The number of entries in a slice.
    #[inline]
    pub fn slice_len(&self, slice: &PerAxis) -> usize {
        (0..self.axes()).map(|axis| self.line(slice, axis).len).product()
    }

    /// The room to leave before a new slice, since each step in place moves it back by one row.
    #[inline]
    pub fn headroom(&self, slice: &PerAxis) -> usize {
        if self.in_place_ahead == 0 { 0 } else { self.in_place_ahead * self.line(slice, self.axes() - 1).len }
    }
}

/// How one step takes the slices of its level to those of the next.
pub(super) struct Transition {
    /// One for each axis. Empty unless the step is linear.
    pub links: Vec<Arc<Links>>,
    /// Whether the step is a 3 × 3 mask with zero padding that takes every slice to itself.
    pub is_in_place: bool,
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
        let mut levels = vec![Level { lines: last_lines.collect(), in_place_ahead: 0 }];
        let mut transitions = Vec::new();
        let mut cache = LinkCache::default();
        for step in program.steps[..last_level].iter().rev() {
            let after = &levels[levels.len() - 1];
            let transition = match step {
                Step::Linear(linear) => Transition::linear(program, linear, after, &mut cache),
                Step::Activate(_) | Step::RemovePad { .. } | Step::RestorePad { .. } => Transition::entrywise(),
            };
            levels.push(transition.level_before(after));
            transitions.push(transition);
        }
        levels.reverse();
        transitions.reverse();
        Self { levels, transitions }
    }
}

impl Transition {
    fn entrywise() -> Self {
        Self { links: Vec::new(), is_in_place: false }
    }

    fn linear(program: &Program, linear: &Linear, after: &Level, cache: &mut LinkCache) -> Self {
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
        let is_in_place = axes.len() == 2 && links.iter().all(|links| links.is_stencil_in_place());
        Self { links, is_in_place }
    }

    fn level_before(&self, after: &Level) -> Level {
        if self.links.is_empty() {
            return after.clone();
        }
        Level {
            lines: self.links.iter().map(|links| links.sources.clone()).collect(),
            in_place_ahead: if self.is_in_place { after.in_place_ahead + 1 } else { 0 },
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
