//! Streaming slices through a plan. A slice that several others feed waits until the last of them has arrived.

use super::linear::{Scratch, Transfer};
use super::plan::{LineMap, Plan};
use super::program::{Linear, Program, Step};
use super::sites::{self, Side, Table};
use super::vector::Vector;

const MOST_AXES: usize = 8;

/// Everything that depends on one input alone (or on a vector of inputs).
#[derive(Clone)]
pub(super) struct Prepared<L> {
    /// The values that stage 1's mask reads, with the channels of a site side by side.
    pub values: Vec<L>,
    /// One for each step.
    pub tables: Vec<Table<L>>,
}

impl<L> Prepared<L> {
    pub fn bytes(&self) -> usize {
        let table_bytes = |table: &Table<L>| size_of_val(&table.values[..]) + size_of_val(&table.starts[..]);
        size_of_val(&self.values[..]) + self.tables.iter().map(table_bytes).sum::<usize>()
    }
}

/// Takes a finished slice: the two sites of each entry, and the entries.
type Finish<'a, V> = dyn FnMut(&[[u32; 2]], &[V]) + 'a;

/// A place in a box of lines, or of links: one index per axis.
type Choice = [usize; MOST_AXES];

/// Steps to the next choice, last axis fastest. `false` when all have been seen.
fn advance(choice: &mut Choice, axes: usize, options: impl Fn(usize) -> usize) -> bool {
    for axis in (0..axes).rev() {
        choice[axis] += 1;
        if choice[axis] < options(axis) {
            return true;
        }
        choice[axis] = 0;
    }
    false
}

struct Slice<V> {
    /// The step that comes next.
    level: usize,
    lines: Choice,
    /// At least as long as the slice.
    entries: Vec<V>,
}

/// One thread's working space.
pub(super) struct Flow<V> {
    zero: V,
    ready: Vec<Slice<V>>,
    /// By level and slice: the sum so far, and how many contributions are missing.
    waiting: Vec<Vec<(Vec<V>, usize)>>,
    /// Spent buffers, by the level whose shape they were made for. The last one in is still in the cache.
    spare: Vec<Vec<Vec<V>>>,
    /// The first level that has the same shape as this one.
    shape_of: Vec<usize>,
    /// The two sites of each entry of the slice last asked about.
    sites: Vec<[u32; 2]>,
    sites_key: (usize, [[usize; 2]; MOST_AXES]),
    scratch: Scratch<V>,
}

impl<V: Vector> Flow<V> {
    pub fn new(zero: V, program: &Program) -> Self {
        let levels = program.shapes.len();
        let first_alike = |shape| program.shapes.iter().position(|other| other == shape).unwrap_or(0);
        Self {
            zero,
            ready: Vec::new(),
            waiting: vec![Vec::new(); levels],
            spare: vec![Vec::new(); levels],
            shape_of: program.shapes.iter().map(first_alike).collect(),
            sites: Vec::new(),
            sites_key: (usize::MAX, [[0; 2]; MOST_AXES]),
            scratch: Scratch::new(),
        }
    }

    /// Runs a vector of pairs through the plan, and hands each finished slice to `finish` with its sites.
    pub fn run<L: Side<V>>(
        &mut self,
        (program, plan): (&Program, &Plan),
        left: &Prepared<L>,
        right: &Prepared<V>,
        finish: &mut Finish<V>,
    ) {
        let (axes, channels) = (program.shapes[0].len(), program.arch.input().channels);
        let mut lines = [0; MOST_AXES];
        loop {
            let len = self.list_sites(program, plan, 0, &lines);
            let mut entries = self.buffer(0, len);
            sites::input_products(&mut entries[..len], &self.sites, channels, (&left.values, &right.values));
            self.ready.push(Slice { level: 0, lines, entries });
            while let Some(mut slice) = self.ready.pop() {
                while slice.level < plan.links.len() && !matches!(program.steps[slice.level], Step::Linear(_)) {
                    let len = self.list_sites(program, plan, slice.level, &slice.lines);
                    let (entries, left, right) =
                        (&mut slice.entries[..len], &left.tables[slice.level], &right.tables[slice.level]);
                    match program.steps[slice.level] {
                        Step::Activate(dual) => dual.apply(entries, &self.sites, left, right),
                        _ => sites::add_site_terms(entries, &self.sites, &left.values, &right.values),
                    }
                    slice.level += 1;
                }
                match &program.steps[..plan.links.len()].get(slice.level) {
                    Some(Step::Linear(linear)) => self.distribute(plan, linear, &slice),
                    _ => {
                        let len = self.list_sites(program, plan, slice.level, &slice.lines);
                        finish(&self.sites, &slice.entries[..len]);
                    }
                }
                self.spare[self.shape_of[slice.level]].push(slice.entries);
            }
            if !advance(&mut lines, axes, |axis| plan.lines[0][axis].len()) {
                return;
            }
        }
    }

    fn buffer(&mut self, level: usize, len: usize) -> Vec<V> {
        let mut buffer = self.spare[self.shape_of[level]].pop().unwrap_or_default();
        if buffer.len() < len {
            buffer.reserve_exact(len - buffer.len());
            buffer.resize(len, self.zero);
        }
        buffer
    }

    /// Fills `self.sites` for a slice, and gives its length.
    fn list_sites(&mut self, program: &Program, plan: &Plan, level: usize, lines: &Choice) -> usize {
        let (shape, plan) = (&program.shapes[level], &plan.lines[level]);
        let mut key = (self.shape_of[level], [[0; 2]; MOST_AXES]);
        (0..shape.len()).for_each(|axis| key.1[axis] = [plan[axis][lines[axis]].left, plan[axis][lines[axis]].right]);
        if key != self.sites_key {
            self.sites_key = key;
            // Each axis multiplies the list in place, from the back, so that no entry is overwritten before its turn.
            let mut count = 1;
            self.sites.resize(plan.iter().zip(lines).map(|(axis, &line)| axis[line].len).product(), [0; 2]);
            self.sites[0] = [0; 2];
            for ((&cells, axis), &line) in shape.iter().zip(plan).zip(lines) {
                let line = axis[line];
                let (cells, left, right) = (cells as u32, line.left as u32, line.right as u32);
                for outer in (0..count).rev() {
                    let [i, j] = self.sites[outer].map(|site| site * cells);
                    let (before_wrap, after_wrap) = self.sites[outer * line.len..][..line.len]
                        .split_at_mut((cells - right).min(line.len as u32) as usize);
                    (0..).zip(before_wrap).for_each(|(k, pair)| *pair = [i + left + k, j + right + k]);
                    (0..).zip(after_wrap).for_each(|(k, pair)| *pair = [i + cells - right + k, j + k]);
                }
                count *= line.len;
            }
        }
        self.sites.len()
    }

    /// Adds a slice to every slice that it feeds.
    fn distribute(&mut self, plan: &Plan, linear: &Linear, slice: &Slice<V>) {
        let (links, level) = (&plan.links[slice.level], slice.level + 1);
        let (axes, after) = (links.len(), &plan.lines[level]);
        let options = |axis: usize| &links[axis].from[slice.lines[axis]];
        if (0..axes).any(|axis| options(axis).is_empty()) {
            return;
        }
        let mut input_lens = [0; MOST_AXES];
        (0..axes).for_each(|axis| input_lens[axis] = plan.lines[slice.level][axis][slice.lines[axis]].len);
        let mut choice = [0; MOST_AXES];
        loop {
            let (mut lines, mut slot, mut len, mut contributors) = ([0; MOST_AXES], 0, 1, 1);
            for axis in 0..axes {
                lines[axis] = options(axis)[choice[axis]].target;
                slot = slot * after[axis].len() + lines[axis];
                len *= after[axis][lines[axis]].len;
                contributors *= links[axis].contributors[lines[axis]];
            }
            let started = self.waiting[level].get_mut(slot).map(std::mem::take).filter(|&(_, missing)| missing > 0);
            let mut bias = started.is_none().then_some(linear.bias);
            let (mut entries, missing) = started.unwrap_or_else(|| (self.buffer(level, len), contributors));
            for part in 0..linear.grid.boxes.len() {
                let mut maps: [&LineMap; MOST_AXES] = [&options(0)[choice[0]].maps[part]; MOST_AXES];
                (1..axes).for_each(|axis| maps[axis] = &options(axis)[choice[axis]].maps[part]);
                let row_len = after[axes - 1][lines[axes - 1]].len;
                let transfer = Transfer { maps: &maps[..axes], input_lens: &input_lens, row_len, scale: linear.scale };
                transfer.apply(&slice.entries, &mut entries[..len], bias.take(), &mut self.scratch);
            }
            if missing == 1 {
                self.ready.push(Slice { level, lines, entries });
            } else {
                if self.waiting[level].len() <= slot {
                    self.waiting[level].resize_with(slot + 1, Default::default);
                }
                self.waiting[level][slot] = (entries, missing - 1);
            }
            if !advance(&mut choice, axes, |axis| options(axis).len()) {
                return;
            }
        }
    }
}
