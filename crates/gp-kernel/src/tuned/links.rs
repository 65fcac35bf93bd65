//! A linear step along one axis, as maps between lines. With stride s, and offsets m and m′ from the mask,
//!
//! ```text
//! convolution    K′(i, j) = Σₘ    K(s·i + m, s·j + m)
//! pooling        K′(i, j) = Σₘ Σₘ′ K(s·i + m, s·j + m′)
//! ```
//!
//! Each term is looked up once, here, and the streaming then only follows the maps.

use std::collections::BTreeMap;

use cnn_arch::Axis;

use super::line::{Displacements, Ends, Line, LineMap};
use super::program::LinearKind;

/// What one source line adds to one target line.
pub(super) struct Link {
    /// The target's place in the list of lines after the step.
    pub target: usize,
    /// One map for each box of the mask.
    pub maps: Vec<LineMap>,
}

/// All the links of a step along one axis.
pub(super) struct Links {
    /// The lines that are needed before the step, by rising displacement.
    pub sources: Vec<Line>,
    /// For each of those lines, what it adds to.
    pub from: Vec<Vec<Link>>,
    /// For each line after the step, how many lines add to it.
    pub contributors: Vec<usize>,
}

impl Links {
    /// Whether every line goes to itself alone.
    pub fn keeps_lines(&self) -> bool {
        let stays = |line: usize| matches!(&self.from[line][..], [only] if only.target == line);
        self.from.len() == self.contributors.len() && (0..self.from.len()).all(stays)
    }

    /// Whether it does so through the three-point stencil with zero padding.
    pub fn is_stencil_in_place(&self) -> bool {
        let is_stencil = |maps: &[LineMap]| maps.len() == 1 && maps[0].stencil == Some(Ends::Zero);
        self.keeps_lines() && self.from.iter().all(|links| is_stencil(&links[0].maps))
    }
}

/// Everything that [`Links`] depend on, so that equal layers can share them.
#[derive(PartialEq)]
pub(super) struct AxisStep {
    pub axis: Axis,
    /// For each box of the mask, its offsets along this axis.
    pub offsets: Vec<Vec<i64>>,
    pub kind: LinearKind,
    pub displacements: Displacements,
    pub is_last_axis: bool,
    /// The lines that are needed after the step.
    pub targets: Vec<Line>,
}

/// For each displacement that is read, a map for each box of the mask.
type MapsBySource = BTreeMap<i64, Vec<LineMap>>;

impl AxisStep {
    pub fn links(&self) -> Links {
        let mut by_source: BTreeMap<i64, Vec<Link>> = BTreeMap::new();
        let mut contributors = Vec::new();
        for (target, &line) in self.targets.iter().enumerate() {
            let maps_by_source = self.maps_into(line);
            contributors.push(maps_by_source.len());
            for (displacement, mut maps) in maps_by_source {
                self.annotate(&mut maps, displacement, line);
                by_source.entry(displacement).or_default().push(Link { target, maps });
            }
        }
        // The diagonal is always kept, because every input's variances are read from it.
        by_source.entry(0).or_default();
        let sources = by_source.keys().map(|&displacement| self.displacements.line(displacement, self.axis.input));
        Links { sources: sources.collect(), from: by_source.into_values().collect(), contributors }
    }

    /// Every term of the sum, for every pair of the `target` line.
    fn maps_into(&self, target: Line) -> MapsBySource {
        let mut maps = MapsBySource::new();
        for (mask_box, offsets) in self.offsets.iter().enumerate() {
            for (tap, &left_offset) in offsets.iter().enumerate() {
                let right_offsets = match self.kind {
                    LinearKind::Convolution => &offsets[tap..=tap],
                    LinearKind::Pooling => &offsets[..],
                };
                for &right_offset in right_offsets {
                    self.push_terms(&mut maps, mask_box, target, left_offset, right_offset);
                }
            }
        }
        // A line that reads only padding must still be produced, to carry the bias.
        if maps.is_empty() {
            maps.insert(0, self.empty_maps());
        }
        maps
    }

    /// The term of one pair of offsets, for every pair of the `target` line. A term that reads padding is 0.
    fn push_terms(&self, maps: &mut MapsBySource, mask_box: usize, target: Line, left_offset: i64, right_offset: i64) {
        for place in 0..target.len {
            let left = self.axis.source(target.left + place, left_offset);
            let right = self.axis.source((target.right + place) % self.axis.output, right_offset);
            if let (Some(i), Some(j)) = (left, right) {
                let source = self.displacements.locate(i, j, self.axis.input);
                let of_source = maps.entry(source.displacement).or_insert_with(|| self.empty_maps());
                of_source[mask_box].push(place, source.place);
            }
        }
    }

    fn empty_maps(&self) -> Vec<LineMap> {
        vec![LineMap::default(); self.offsets.len()]
    }

    /// Adds to finished maps what the fast loops ask of them.
    fn annotate(&self, maps: &mut [LineMap], source_displacement: i64, target: Line) {
        for (map, offsets) in maps.iter_mut().zip(&self.offsets) {
            if !self.is_last_axis {
                map.list_sources(target.len);
            }
            map.stencil = self.stencil(offsets, source_displacement);
        }
    }

    /// The stencil's ends, if these offsets act as the three-point stencil on the line of this displacement.
    fn stencil(&self, offsets: &[i64], displacement: i64) -> Option<Ends> {
        let Axis { input, output, stride, circular, .. } = self.axis;
        let keeps_lines = self.kind == LinearKind::Convolution && stride == 1 && input == output;
        // Zero padding also cuts a modular line in the middle, where its second cell wraps round.
        let is_cut = !circular && self.displacements == Displacements::Modular && displacement != 0;
        let ends = if circular { Ends::Circular } else { Ends::Zero };
        (keeps_lines && !is_cut && offsets == [-1, 0, 1]).then_some(ends)
    }
}
