//! Streaming slices through a plan. A slice that several others feed waits until the last of them has arrived.

use std::sync::{Mutex, PoisonError};

use super::linear::{BoxInPlace, Scratch, Transfer};
use super::plan::{LineMap, Plan};
use super::program::{Linear, Program, Step};
use super::sites::{self, Dual, Side, Stretch, Table};
use super::sum;
use super::vector::Lanes;

const MOST_AXES: usize = 8;

/// Everything that depends on one input alone (or on a vector of inputs).
#[derive(Clone)]
pub(super) struct Prepared<L> {
    /// The values that stage 1's mask reads, with the channels of a site side by side.
    pub inputs: Table<L>,
    /// One for each step.
    pub tables: Vec<Table<L>>,
}

impl<L> Prepared<L> {
    pub fn bytes(&self) -> usize {
        let table_bytes = |table: &Table<L>| size_of_val(&table.values[..]) + size_of_val(&table.starts[..]);
        self.tables.iter().chain([&self.inputs]).map(table_bytes).sum()
    }
}

/// Takes a finished slice: its sites, and the entries.
type Finish<'a, V> = dyn FnMut(&[Stretch], &[V]) + 'a;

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
    /// Holds the slice from `start` on.
    entries: Vec<V>,
    start: usize,
}

/// Working spaces, kept between jobs so that their buffers are allocated once.
pub(super) struct Flows<V> {
    zero: V,
    idle: Mutex<Vec<Flow<V>>>,
}

impl<V: Lanes> Flows<V> {
    pub fn new(zero: V) -> Self {
        Self { zero, idle: Mutex::new(Vec::new()) }
    }

    pub fn with<T>(&self, program: &Program, work: impl FnOnce(&mut Flow<V>) -> T) -> T {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let flow = idle().pop();
        let mut flow = flow.unwrap_or_else(|| Flow::new(self.zero, program));
        let result = work(&mut flow);
        idle().push(flow);
        result
    }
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
    sites: Vec<Stretch>,
    scratch: Scratch<V>,
    /// One slice's share of a long sum.
    term: Vec<V>,
}

impl<V: Lanes> Flow<V> {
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
            scratch: Scratch::new(),
            term: Vec::new(),
        }
    }

    /// Runs a vector of pairs through the plan, and hands each finished slice to `finish` with its sites.
    pub fn run<L: Side<V>, R: Side<V>>(
        &mut self,
        (program, plan): (&Program, &Plan),
        left: &Prepared<L>,
        right: &Prepared<R>,
        finish: &mut Finish<V>,
    ) {
        let (axes, channels) = (program.shapes[0].len(), program.arch.input().channels);
        let mut lines = [0; MOST_AXES];
        loop {
            let len = self.list_sites(program, plan, 0, &lines);
            let (mut entries, start) = self.buffer(plan, 0, &lines, len);
            sites::input_products(
                &mut entries[start..][..len],
                &self.sites,
                channels,
                (&left.inputs.values, &right.inputs.values),
            );
            self.ready.push(Slice { level: 0, lines, entries, start });
            while let Some(mut slice) = self.ready.pop() {
                // Steps that keep the slice as it is leave its sites the same too.
                let len = self.list_sites(program, plan, slice.level, &slice.lines);
                loop {
                    let level = slice.level;
                    let entries = &mut slice.entries[slice.start..][..len];
                    match program.steps[..plan.links.len()].get(level) {
                        None => break finish(&self.sites, entries),
                        Some(Step::Activate(dual)) => {
                            dual.apply(entries, &self.sites, &left.tables[level], &right.tables[level])
                        }
                        Some(Step::Linear(linear)) if plan.in_place[level] => {
                            let (rows, width) = (self.sites.len(), self.sites[0].len);
                            slice.start -= width;
                            let (entries, scratch) = (&mut slice.entries[slice.start..], &mut self.scratch);
                            let mask =
                                BoxInPlace { entries, rows, width, scale: linear.scale, bias: linear.bias, scratch };
                            match program.steps[..plan.links.len()].get(level + 1) {
                                Some(Step::Activate(dual))
                                    if const { V::IS_STACK } && !matches!(dual, Dual::Series(_)) =>
                                {
                                    slice.level += 1;
                                    dual.apply_after_box(
                                        mask,
                                        &self.sites,
                                        (&left.tables[level + 1], &right.tables[level + 1]),
                                    );
                                }
                                _ => mask.apply(()),
                            }
                        }
                        Some(Step::Linear(linear)) => break self.distribute(plan, linear, &slice),
                        Some(_) => sites::add_site_terms(
                            entries,
                            &self.sites,
                            &left.tables[level].values,
                            &right.tables[level].values,
                        ),
                    }
                    slice.level += 1;
                }
                self.spare[self.shape_of[slice.level]].push(slice.entries);
            }
            if !advance(&mut lines, axes, |axis| plan.lines[0][axis].len()) {
                return;
            }
        }
    }

    /// A buffer for a slice, and where in it the slice starts.
    fn buffer(&mut self, plan: &Plan, level: usize, lines: &Choice, len: usize) -> (Vec<V>, usize) {
        let start = plan.headroom(level, lines);
        let len = start + len;
        let mut buffer = self.spare[self.shape_of[level]].pop().unwrap_or_default();
        if buffer.len() < len {
            buffer.reserve_exact(len - buffer.len());
            buffer.resize(len, self.zero);
        }
        (buffer, start)
    }

    /// Fills `self.sites` for a slice, and gives its length.
    fn list_sites(&mut self, program: &Program, plan: &Plan, level: usize, lines: &Choice) -> usize {
        let (shape, plan) = (&program.shapes[level], &plan.lines[level]);
        let last = shape.len() - 1;
        // Each outer axis multiplies the list of rows in place, from the back, so that none is overwritten too soon.
        self.sites.clear();
        self.sites.push(Stretch { left: 0, right: 0, len: 0 });
        for axis in 0..last {
            let (line, cells, count) = (plan[axis][lines[axis]], shape[axis], self.sites.len());
            self.sites.resize(count * line.len, self.sites[0]);
            for outer in (0..count).rev() {
                let Stretch { left, right, .. } = self.sites[outer];
                for (k, row) in self.sites[outer * line.len..][..line.len].iter_mut().enumerate() {
                    let partner = if line.right + k < cells { line.right + k } else { line.right + k - cells };
                    (row.left, row.right) = (left * cells + line.left + k, right * cells + partner);
                }
            }
        }
        let (line, cells, rows) = (plan[last][lines[last]], shape[last], self.sites.len());
        let len = line.len.min(cells - line.right);
        for row in &mut self.sites {
            *row = Stretch { left: row.left * cells + line.left, right: row.right * cells + line.right, len };
        }
        if len < line.len {
            // The second site wraps round, which cuts each row in two.
            self.sites.resize(2 * rows, self.sites[0]);
            for row in (0..rows).rev() {
                let first = self.sites[row];
                self.sites[2 * row + 1] =
                    Stretch { left: first.left + len, right: first.right - line.right, len: line.len - len };
                self.sites[2 * row] = first;
            }
        }
        rows * line.len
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
            // A long sum keeps its rounding errors after its entries.
            let (is_first, is_long) = (started.is_none(), contributors > sum::SHORT);
            let kept = if is_long { 2 * len } else { len };
            let (mut entries, missing) =
                started.unwrap_or_else(|| (self.buffer(plan, level, &lines, kept).0, contributors));
            let start = plan.headroom(level, &lines);
            let (totals, excesses) = entries[start..][..kept].split_at_mut(len);
            let (output, mut bias) = if is_long && !is_first {
                self.term.resize(len, self.zero);
                (&mut self.term[..], Some(0.0))
            } else {
                excesses.fill(self.zero);
                (&mut *totals, is_first.then_some(linear.bias))
            };
            for part in 0..linear.grid.boxes.len() {
                let mut maps: [&LineMap; MOST_AXES] = [&options(0)[choice[0]].maps[part]; MOST_AXES];
                (1..axes).for_each(|axis| maps[axis] = &options(axis)[choice[axis]].maps[part]);
                let row_len = after[axes - 1][lines[axes - 1]].len;
                let transfer = Transfer { maps: &maps[..axes], input_lens: &input_lens, row_len, scale: linear.scale };
                transfer.apply(&slice.entries[slice.start..], output, bias.take(), &mut self.scratch);
            }
            if is_long && !is_first {
                sum::add_slices(totals, excesses, &self.term);
            }
            if missing == 1 {
                self.ready.push(Slice { level, lines, entries, start });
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
