//! The tuned path. Each SIMD lane holds a different pair of inputs, so no shape, stride or mask wastes lanes.

mod flow;
mod formulas;
mod linear;
mod lockstep;
mod plan;
mod prepare;
mod program;
mod series;
mod sites;
mod stack;
mod sum;
mod vector;

use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

use cnn_arch::{Architecture, Cancelled, Inputs, Real};
use faer::Mat;
use rayon::prelude::*;

use self::flow::{Flows, Prepared};
use self::lockstep::Block;
use self::plan::Plan;
use self::prepare::Preparation;
use self::program::{Program, Step};
use self::stack::{Rows, Stack};
use self::vector::{Double, Single, Vector};
use crate::kernel::{Engine, mirror_pairs};
use crate::tiles::Counter;
use crate::{KernelMatrix, Precision, SimdLevel, Tiling};

/// Row inputs are prepared until they fill this much memory, and then meet every column input.
const PANEL_BYTES: usize = 32 << 20;
/// The least work that is worth handing to another thread.
const JOB_WORK: f64 = 1e5;

/// # Errors
/// Why the tuned path does not cover the network.
pub(crate) fn engine(arch: &Architecture, level: SimdLevel, precision: Precision) -> Result<Box<dyn Engine>, String> {
    fn with_simd<S: pulp::Simd, const N: usize>(simd: S, program: Program, precision: Precision) -> Box<dyn Engine> {
        match precision {
            Precision::F32 => Box::new(Tuned::<_, N>::new(Single::zero(simd), program)),
            Precision::F64 => Box::new(Tuned::<_, N>::new(Double::zero(simd), program)),
        }
    }
    let program = Program::new(arch)?;
    let engine = match level {
        #[cfg(target_arch = "x86_64")]
        SimdLevel::Avx512 => pulp::x86::V4::try_new().map(|simd| with_simd::<_, 2>(simd, program, precision)),
        #[cfg(target_arch = "x86_64")]
        SimdLevel::Avx2 => pulp::x86::V3::try_new().map(|simd| with_simd::<_, 2>(simd, program, precision)),
        #[cfg(target_arch = "aarch64")]
        SimdLevel::Neon => pulp::aarch64::Neon::try_new().map(|simd| with_simd::<_, 2>(simd, program, precision)),
        _ => Some(with_simd::<_, 1>(pulp::Scalar, program, precision)),
    };
    engine.ok_or_else(|| format!("the processor lacks {level}"))
}

struct Plans {
    whole: Plan,
    diagonal: Plan,
    preparation: Preparation,
}

/// Takes `N` row inputs at a time, which must divide the width of `V`.
struct Tuned<V, const N: usize> {
    zero: V,
    program: Program,
    work_per_pair: f64,
    plans: OnceLock<Plans>,
    /// For preparing inputs, and for pairs.
    input_flows: Flows<V>,
    pair_flows: Flows<Stack<V, N>>,
}

impl<V: Vector, const N: usize> Tuned<V, N> {
    fn new(zero: V, program: Program) -> Self {
        let entries = program.entries();
        let cost = |step: &Step| if let Step::Activate(dual) = step { dual.cost().0 } else { 0.3 };
        let steps: f64 = program.steps.iter().zip(&entries).map(|(step, entries)| cost(step) * entries + 10.0).sum();
        let work_per_pair = steps + 0.1 * entries[0] * program.arch.input().channels as f64;
        let (input_flows, pair_flows) = (Flows::new(zero), Flows::new(Stack([zero; N])));
        Self { zero, program, work_per_pair, plans: OnceLock::new(), input_flows, pair_flows }
    }

    fn plans(&self) -> &Plans {
        self.plans.get_or_init(|| {
            let [whole, diagonal] = [false, true].map(|only| Plan::new(&self.program, self.program.steps.len(), only));
            Plans { whole, diagonal, preparation: Preparation::new(&self.program) }
        })
    }

    /// The inputs of vector number `group`.
    fn members(inputs: &Inputs, group: usize) -> Range<usize> {
        group * V::WIDTH..inputs.count().min((group + 1) * V::WIDTH)
    }

    fn prepare(&self, inputs: &Inputs, group: usize) -> Prepared<V> {
        let preparation = &self.plans().preparation;
        self.input_flows.with(&self.program, |flow| {
            preparation.run(&self.program, (self.zero, flow), inputs, Self::members(inputs, group))
        })
    }

    /// Prepares row inputs from vector number `first` on, as many as fit in a panel.
    fn panel(&self, rows: &Inputs, first: usize) -> Vec<Prepared<Rows<V::Element, N>>> {
        let unpack = |group: usize| {
            let prepared = self.prepare(rows, group);
            (0..Self::members(rows, group).len()).step_by(N).map(|lane| prepared.stacked(lane)).collect::<Vec<_>>()
        };
        let mut panel = unpack(first);
        let groups = (PANEL_BYTES / (V::WIDTH / N * panel[0].bytes())).max(1);
        let rest = first + 1..rows.count().div_ceil(V::WIDTH).min(first + groups);
        panel.extend(rest.into_par_iter().map(unpack).collect::<Vec<_>>().into_iter().flatten());
        panel
    }

    /// A tile, or of a symmetric one at least the pairs with row input ≥ column input.
    fn in_panels(&self, rows: &Inputs, columns: Option<&Inputs>, counter: &Counter) -> Result<Mat<f64>, Cancelled> {
        let (symmetric, columns) = (columns.is_none(), columns.unwrap_or(rows));
        let (sites, route) = (self.program.arch.output().sites(), (&self.program, &self.plans().whole));
        let tile = Mutex::new(Mat::zeros(sites * rows.count(), sites * columns.count()));
        let stacks_per_job = (JOB_WORK / (N as f64 * self.work_per_pair)).ceil() as usize;
        // Entries wait here in batches, so that threads seldom meet at the lock.
        let flush = |found: &mut Vec<(usize, usize, V)>, members: &Range<usize>| {
            let mut tile = tile.lock().unwrap_or_else(PoisonError::into_inner);
            for (lane, column) in members.clone().enumerate() {
                for (row, first_column, values) in found.iter() {
                    tile[(*row, first_column + column)] = values.lanes()[lane].to_f64();
                }
            }
            found.clear();
        };
        let mut first_row = 0;
        while first_row < rows.count() {
            let panel = self.panel(rows, first_row / V::WIDTH);
            let end_row = rows.count().min(first_row + N * panel.len());
            let groups = if symmetric { end_row } else { columns.count() }.div_ceil(V::WIDTH);
            (0..groups).into_par_iter().with_max_len(1).try_for_each(|group| {
                let (right, members) = (self.prepare(columns, group), Self::members(columns, group));
                let start = if symmetric { first_row.max(members.start) } else { first_row };
                let jobs = panel[(start - first_row) / N..].par_chunks(stacks_per_job).enumerate().with_max_len(1);
                jobs.try_for_each(|(job, lefts)| {
                    let (mut found, mut pairs) = (Vec::new(), 0);
                    self.pair_flows.with(&self.program, |flow| {
                        for (first, left) in (start + job * stacks_per_job * N..).step_by(N).zip(lefts) {
                            let stacked = first..end_row.min(first + N);
                            flow.run(route, left, &right, &mut |sites, entries| {
                                let sites = sites.iter().flat_map(|stretch| {
                                    (0..stretch.len).map(|k| (stretch.left + k, stretch.right + k))
                                });
                                for ((i, j), entry) in sites.zip(entries) {
                                    let place = |(row, vector)| (i * rows.count() + row, j * columns.count(), vector);
                                    found.extend(stacked.clone().zip(entry.0).map(place));
                                }
                                if found.len() > 4096 {
                                    flush(&mut found, &members);
                                }
                            });
                            let partners = |row: usize| if symmetric { members.end.min(row + 1) } else { members.end };
                            pairs += stacked.map(|row| partners(row) - members.start).sum::<usize>();
                        }
                    });
                    flush(&mut found, &members);
                    counter.add(pairs)
                })
            })?;
            first_row = end_row;
        }
        Ok(tile.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// The same as [`Self::in_panels`], for the networks that [`lockstep`] suits.
    fn in_blocks(&self, rows: &Inputs, columns: Option<&Inputs>, counter: &Counter) -> Result<Mat<f64>, Cancelled> {
        let side = lockstep::block_side::<V>(&self.program);
        let blocks = Tiling::new(1, rows.count(), columns.map(Inputs::count), side);
        let (route, columns) = ((&self.program, &self.plans().whole), columns.unwrap_or(rows));
        let tile = Mutex::new(Mat::zeros(rows.count(), columns.count()));
        (0..blocks.count()).into_par_iter().with_max_len(1).try_for_each(|index| {
            let (down, across) = blocks.ranges(index);
            let block = Block::<V, N>::run(self.zero, route, (rows, down.clone()), (columns, across.clone()));
            let values = Mat::from_fn(down.len(), across.len(), |row, column| block.entry(row, column));
            blocks.place(index, values.as_ref(), tile.lock().unwrap_or_else(PoisonError::into_inner).as_mut());
            counter.add(blocks.pairs(index) as usize)
        })?;
        Ok(tile.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}

impl<V: Vector, const N: usize> Engine for Tuned<V, N> {
    fn tile(&self, rows: &Inputs, columns: Option<&Inputs>, counter: &Counter) -> Result<KernelMatrix, Cancelled> {
        let fill = if lockstep::suits(&self.program) { Self::in_blocks } else { Self::in_panels };
        let mut tile = fill(self, rows, columns, counter)?;
        if columns.is_none() {
            mirror_pairs(&mut tile, rows.count());
        }
        Ok(KernelMatrix::new(tile, 0.0))
    }

    fn variances(&self, inputs: &Inputs, counter: &Counter) -> Result<Vec<f64>, Cancelled> {
        let route = (&self.program, &self.plans().diagonal);
        let of_group = |group: usize| {
            let (members, mut variances) = (Self::members(inputs, group), Vec::new());
            if lockstep::suits(&self.program) {
                variances
                    .push(Block::<V, N>::run(self.zero, route, (inputs, members.clone()), (inputs, 0..0)).variances());
            } else {
                let prepared = self.prepare(inputs, group);
                self.input_flows.with(&self.program, |flow| {
                    flow.run(route, &prepared, &prepared, &mut |_, entries| variances = entries.to_vec())
                });
            }
            counter.add(members.len()).map(|()| variances)
        };
        let count = inputs.count();
        let groups: Vec<_> = (0..count.div_ceil(V::WIDTH)).into_par_iter().map(of_group).collect::<Result<_, _>>()?;
        let at =
            |index: usize| groups[index % count / V::WIDTH][index / count].lanes()[index % count % V::WIDTH].to_f64();
        Ok((0..self.program.arch.output().sites() * count).map(at).collect())
    }

    fn work_per_pair(&self) -> f64 {
        self.work_per_pair
    }

    fn working_bytes(&self, threads: usize) -> f64 {
        let (program, entries) = (&self.program, self.program.entries());
        if lockstep::suits(program) {
            let (side, channels) = (lockstep::block_side::<V>(program), program.arch.input().channels);
            let numbers = side * (side + 4 * channels + 8) * program.sites(0) + (1 << 20);
            return threads as f64 * (numbers * size_of::<V::Element>()) as f64;
        }
        let mut vectors = (program.sites(0) * program.arch.input().channels) as f64;
        let mut plan_bytes = 0.0;
        for (level, step) in program.steps.iter().enumerate() {
            let sites = program.sites(level) as f64;
            vectors += match step {
                Step::Activate(dual) => sites * dual.cost().1,
                // After a pooling, a few displacements of the first axis wait at any one time.
                Step::Linear(linear) if linear.pools || program.wrapped => {
                    plan_bytes +=
                        400.0 * sites * linear.grid.boxes[0].iter().map(Vec::len).sum::<usize>().min(8) as f64;
                    let after = entries.get(level + 1).copied().unwrap_or(program.sites(level + 1).pow(2) as f64);
                    N as f64 * (sites + after.min(8.0 * after / program.shapes[level + 1][0] as f64))
                }
                _ => N as f64 * sites,
            };
        }
        PANEL_BYTES as f64 + plan_bytes + (threads + 1) as f64 * vectors * size_of::<V>() as f64
    }
}
