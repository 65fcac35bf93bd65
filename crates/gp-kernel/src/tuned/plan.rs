//! Which displacements each step needs, and how one step's feed the next's. All of it factors over the axes.
//!
//! Along one axis, a *line* is the pairs of cells (i, j) with one displacement j − i. One line from each axis makes a
//! *slice* of the covariance. A convolution of stride 1 maps each slice to itself, so slices can stream through the
//! layers one at a time, and the sites × sites tensor is never built.

use std::collections::BTreeMap;
use std::sync::Arc;

use cnn_arch::Axis;

use super::program::{Linear, Program, Step};

/// The pairs of cells with one displacement: pair k is (`left` + k, `right` + k), the second modulo the axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Line {
    displacement: i64,
    pub left: usize,
    pub right: usize,
    pub len: usize,
}

impl Line {
    fn new(displacement: i64, cells: usize, wrapped: bool) -> Self {
        let distance = displacement.unsigned_abs() as usize;
        let (left, right) = if displacement < 0 { (distance, 0) } else { (0, distance) };
        Self { displacement, left, right, len: if wrapped { cells } else { cells - distance } }
    }

    /// The displacement of the line through (i, j), and the pair's place on it.
    fn locate(i: usize, j: usize, cells: usize, wrapped: bool) -> (i64, usize) {
        let displacement = j as i64 - i as i64;
        if wrapped { (displacement + if j < i { cells as i64 } else { 0 }, i) } else { (displacement, i.min(j)) }
    }
}

/// `len` additions, of entry `from + k * from_step` to entry `to + k * to_step`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Run {
    pub to: usize,
    pub to_step: usize,
    pub from: usize,
    pub from_step: usize,
    pub len: usize,
}

/// Which entries of one line are added to which of another.
#[derive(Clone, Debug, Default)]
pub(super) struct LineMap {
    pub runs: Vec<Run>,
    /// For each entry written, the entries read. Not kept for the last axis, which may be very long.
    pub sources: Vec<Vec<u32>>,
    /// Set if each entry is the sum of itself and its two neighbours: whether the ends are neighbours.
    pub neighbours: Option<bool>,
}

impl LineMap {
    fn push(&mut self, to: usize, from: usize) {
        if let Some(run) = self.runs.last_mut() {
            if run.len == 1 && to >= run.to && from > run.from {
                (run.to_step, run.from_step) = (to - run.to, from - run.from);
            }
            if (to, from) == (run.to + run.len * run.to_step, run.from + run.len * run.from_step) {
                run.len += 1;
                return;
            }
        }
        self.runs.push(Run { to, to_step: 1, from, from_step: 1, len: 1 });
    }

    fn list_sources(&mut self, len: usize) {
        self.sources = vec![Vec::new(); len];
        for run in &self.runs {
            (0..run.len)
                .for_each(|k| self.sources[run.to + k * run.to_step].push((run.from + k * run.from_step) as u32));
        }
    }
}

/// What one line adds to one line after a step, for each box of the mask.
pub(super) struct Link {
    pub target: usize,
    pub maps: Vec<LineMap>,
}

/// A linear step along one axis. Lines are named by their places in the lists of needed lines.
pub(super) struct Links {
    inputs: Vec<Line>,
    /// For each line before the step, what it adds to.
    pub from: Vec<Vec<Link>>,
    /// For each line after the step, how many lines add to it.
    pub contributors: Vec<usize>,
}

/// Everything that [`Links`] depend on, so that equal layers can share them.
#[derive(PartialEq)]
struct AxisStep {
    axis: Axis,
    offsets: Vec<Vec<i64>>,
    pools: bool,
    is_last: bool,
    outputs: Vec<Line>,
}

impl AxisStep {
    fn links(&self, wrapped: bool) -> Links {
        let axis = self.axis;
        let empty = || vec![LineMap::default(); self.offsets.len()];
        let mut by_input: BTreeMap<i64, Vec<Link>> = BTreeMap::new();
        let mut contributors = Vec::new();
        for (target, line) in self.outputs.iter().enumerate() {
            let mut maps: BTreeMap<i64, Vec<LineMap>> = BTreeMap::new();
            for (part, offsets) in self.offsets.iter().enumerate() {
                for (tap, &first) in offsets.iter().enumerate() {
                    for &second in if self.pools { offsets } else { &offsets[tap..=tap] } {
                        for to in 0..line.len {
                            let right = (line.right + to) % axis.output;
                            if let Some((i, j)) = axis.source(line.left + to, first).zip(axis.source(right, second)) {
                                let (displacement, from) = Line::locate(i, j, axis.input, wrapped);
                                maps.entry(displacement).or_insert_with(empty)[part].push(to, from);
                            }
                        }
                    }
                }
            }
            // A line that reads only padding must still be produced, to carry the bias.
            if maps.is_empty() {
                maps.insert(0, empty());
            }
            contributors.push(maps.len());
            for (displacement, mut maps) in maps {
                for (map, offsets) in maps.iter_mut().zip(&self.offsets) {
                    if !self.is_last {
                        map.list_sources(line.len);
                    }
                    let in_place = !self.pools && axis.stride == 1 && axis.input == axis.output;
                    // On a wrapped line, zero padding also cuts where the second cell wraps round.
                    let unbroken = axis.circular || !wrapped || displacement == 0;
                    map.neighbours = (in_place && unbroken && offsets == &[-1, 0, 1]).then_some(axis.circular);
                }
                by_input.entry(displacement).or_default().push(Link { target, maps });
            }
        }
        // The diagonal is always kept, because every input's variances are read from it.
        by_input.entry(0).or_default();
        let inputs = by_input.keys().map(|&displacement| Line::new(displacement, axis.input, wrapped)).collect();
        Links { inputs, from: by_input.into_values().collect(), contributors }
    }
}

/// The route through a program's first steps.
pub(super) struct Plan {
    /// For each level (before each step, and after the last) and axis, the lines needed.
    pub lines: Vec<Vec<Vec<Line>>>,
    /// For each step and axis. Empty unless the step is linear.
    pub links: Vec<Vec<Arc<Links>>>,
    /// For each step: whether it is a 3 × 3 mask with zero padding that takes every slice to itself.
    pub in_place: Vec<bool>,
    /// For each level: how many such steps come before the next linear step of another kind.
    moves: Vec<usize>,
}

impl Plan {
    /// Works back from the output of the first `steps` steps: all of it, or its same-site entries.
    pub fn new(program: &Program, steps: usize, diagonal_only: bool) -> Self {
        let wrapped = program.wrapped;
        let last_lines = |&cells: &usize| {
            let reach = if diagonal_only { 0 } else { cells as i64 - 1 };
            (if wrapped { 0 } else { -reach }..=reach)
                .map(|displacement| Line::new(displacement, cells, wrapped))
                .collect()
        };
        let mut plan = Self {
            lines: vec![program.shapes[steps].iter().map(last_lines).collect()],
            links: Vec::new(),
            in_place: Vec::new(),
            moves: Vec::new(),
        };
        let mut made: Vec<(AxisStep, Arc<Links>)> = Vec::new();
        for step in program.steps[..steps].iter().rev() {
            let mut lines = plan.lines[plan.lines.len() - 1].clone();
            let mut links = Vec::new();
            if let Step::Linear(Linear { grid, pools, .. }) = step {
                for (index, &axis) in grid.axes.iter().enumerate() {
                    let offsets = grid.boxes.iter().map(|offsets| offsets[index].clone()).collect();
                    let (is_last, outputs) = (index + 1 == grid.axes.len(), std::mem::take(&mut lines[index]));
                    let key = AxisStep { axis, offsets, pools: *pools, is_last, outputs };
                    let known = made.iter().find(|(other, _)| *other == key).map(|(_, links)| links.clone());
                    let axis_links = known.unwrap_or_else(|| Arc::new(key.links(wrapped)));
                    made.push((key, axis_links.clone()));
                    lines[index].clone_from(&axis_links.inputs);
                    links.push(axis_links);
                }
            }
            let keeps_lines = |links: &Arc<Links>| {
                let to_itself = |(line, links): (usize, &Vec<Link>)| matches!(&links[..], [Link { target, maps }] if *target == line && maps.len() == 1 && maps[0].neighbours == Some(false));
                links.from.len() == links.contributors.len() && links.from.iter().enumerate().all(to_itself)
            };
            plan.in_place.insert(0, links.len() == 2 && links.iter().all(keeps_lines));
            plan.lines.push(lines);
            plan.links.push(links);
        }
        plan.lines.reverse();
        plan.links.reverse();
        plan.moves = vec![0; steps + 1];
        for level in (0..steps).rev().filter(|&level| plan.in_place[level] || plan.links[level].is_empty()) {
            plan.moves[level] = plan.moves[level + 1] + usize::from(plan.in_place[level]);
        }
        plan
    }

    /// The room to leave before a new slice, since each step in place moves it back by one row.
    pub fn headroom(&self, level: usize, lines: &[usize]) -> usize {
        if self.moves[level] == 0 { 0 } else { self.moves[level] * self.lines[level][1][lines[1]].len }
    }
}
