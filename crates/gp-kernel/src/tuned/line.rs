//! Pairs of cells along one axis, grouped by their displacement:
//!
//! ```text
//! line d = { (i, j) : j − i = d }
//! ```
//!
//! One line from each axis makes a *slice* of the covariance. A convolution of stride 1 adds only entries
//! (i + m, j + m), which share a displacement, so it maps each line to itself. A stride or a pooling mixes lines.

/// How the displacement between two cells is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Displacements {
    /// j − i. On an axis of n cells, line d has n − |d| pairs.
    Signed,
    /// j − i modulo the axis's length, as circular padding needs. Every line has n pairs.
    Modular,
}

/// The pairs of cells with one displacement: pair k is (`left` + k, `right` + k), the second modulo the axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Line {
    pub left: usize,
    pub right: usize,
    pub len: usize,
}

impl Line {
    #[inline]
    pub fn displacement(&self) -> i64 {
        self.right as i64 - self.left as i64
    }
}

/// Where a pair of cells lies.
pub(super) struct Position {
    pub displacement: i64,
    /// The pair's place on that line.
    pub place: usize,
}

impl Displacements {
    /// The line with this displacement, on an axis of so many cells.
    pub fn line(self, displacement: i64, cells: usize) -> Line {
        let distance = displacement.unsigned_abs() as usize;
        let len = match self {
            Self::Signed => cells - distance,
            Self::Modular => cells,
        };
        if displacement < 0 { Line { left: distance, right: 0, len } } else { Line { left: 0, right: distance, len } }
    }

    /// Every line of an axis.
    pub fn all_lines(self, cells: usize) -> Vec<Line> {
        let greatest = cells as i64 - 1;
        let least = match self {
            Self::Signed => -greatest,
            Self::Modular => 0,
        };
        (least..=greatest).map(|displacement| self.line(displacement, cells)).collect()
    }

    /// Where the pair (i, j) lies.
    pub fn locate(self, i: usize, j: usize, cells: usize) -> Position {
        let signed = j as i64 - i as i64;
        match self {
            Self::Signed => Position { displacement: signed, place: i.min(j) },
            Self::Modular => Position { displacement: if j < i { signed + cells as i64 } else { signed }, place: i },
        }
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

impl Run {
    /// Takes in one more addition, if it continues the run. The second addition sets the steps.
    fn try_extend(&mut self, to: usize, from: usize) -> bool {
        if self.len == 1 && to >= self.to && from > self.from {
            self.to_step = to - self.to;
            self.from_step = from - self.from;
        }
        let continues = to == self.to + self.len * self.to_step && from == self.from + self.len * self.from_step;
        if continues {
            self.len += 1;
        }
        continues
    }
}

/// What lies beyond the ends of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ends {
    Zero,
    /// The other end.
    Circular,
}

/// Which entries of one line are added to which of another: a sparse matrix of 0s and 1s.
#[derive(Clone, Debug, Default)]
pub(super) struct LineMap {
    pub runs: Vec<Run>,
    /// For each entry written, the entries read. Not kept for the last axis, which may be very long.
    pub sources: Vec<Vec<u32>>,
    /// Set if the map is the three-point stencil, in which each entry is the sum of itself and its two neighbours.
    pub stencil: Option<Ends>,
}

impl LineMap {
    /// Records that entry `from` is added to entry `to`.
    pub fn push(&mut self, to: usize, from: usize) {
        let extended = self.runs.last_mut().is_some_and(|run| run.try_extend(to, from));
        if !extended {
            self.runs.push(Run { to, to_step: 1, from, from_step: 1, len: 1 });
        }
    }

    /// Fills `sources` from the runs, for a line written of this length.
    pub fn list_sources(&mut self, len: usize) {
        self.sources = vec![Vec::new(); len];
        for run in &self.runs {
            for k in 0..run.len {
                self.sources[run.to + k * run.to_step].push((run.from + k * run.from_step) as u32);
            }
        }
    }
}
