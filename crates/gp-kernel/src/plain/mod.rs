//! The recursion K ← E G(z), one pair of inputs at a time, as the formula writes it. It serves every architecture.

mod sampled;
mod step;

use std::sync::OnceLock;

use cnn_arch::{Architecture, Batch, Block, Cancelled, Inputs, Tape, linalg};
use faer::{Mat, MatRef};
use rayon::prelude::*;

use self::sampled::Points;
use self::step::{Own, Step, Wanted};
use crate::KernelMatrix;
use crate::kernel::{Engine, mirror_pairs};
use crate::tiles::Counter;

/// A sampled kernel is repeated with fresh scrambles until four standard errors are within this share of its
/// largest entry.
const SAMPLED_TOLERANCE: f64 = 2e-3;
const FEWEST_SCRAMBLES: usize = 8;
const MOST_SCRAMBLES: usize = 128;

pub(crate) fn needs_sampling(arch: &Architecture) -> bool {
    arch.stages()[1..].iter().any(|stage| step::is_sampled(stage.block()))
}

/// Kernel 1, which is not random.
///
/// # Panics
/// If the inputs do not [fit](Inputs::check_fit) the network.
pub fn first_kernel(arch: &Architecture, inputs: &Inputs) -> Mat<f64> {
    linalg::gram(Batch::new(arch, inputs).features())
}

/// E G(z) for z ~ N(0, `kernel`): one step of the recursion, from any kernel of the block's input.
/// The seed matters only for a block that has to be sampled.
///
/// # Panics
/// If the kernel's size is not a multiple of the block's input sites.
pub fn next_kernel(block: &Block, kernel: MatRef<f64>, seed: u64) -> KernelMatrix {
    let (sites, count) = (block.input_sites(), kernel.nrows() / block.input_sites());
    assert_eq!(kernel.shape(), (sites * count, sites * count), "the kernel does not fit the block");
    let steps = [Step::new(block, Wanted::all(block.output_sites())).0];
    let recursion = Recursion { steps: &steps, output_sites: block.output_sites(), seed };
    let start = |a: usize, b: usize| {
        (0..sites * sites).map(|entry| kernel[(entry / sites * count + a, entry % sites * count + b)]).collect()
    };
    let counter = Counter::new(&cnn_arch::Silent, "kernel", 0);
    recursion.tile(&start, count, None, &counter).expect("a silent monitor never cancels")
}

/// Gives the covariance between the sites of two inputs, row by row, where a recursion starts.
type Start<'a> = &'a (dyn Fn(usize, usize) -> Vec<f64> + Sync);

struct Recursion<'a> {
    steps: &'a [Step],
    output_sites: usize,
    seed: u64,
}

/// One pair's covariance, averaged over scrambles.
#[derive(Clone, Default)]
struct Average {
    mean: Vec<f64>,
    squares: Vec<f64>,
    count: usize,
    settled: bool,
}

impl Average {
    fn add(&mut self, values: Vec<f64>) {
        self.count += 1;
        if self.count == 1 {
            self.mean = values;
            return;
        }
        self.squares.resize(values.len(), 0.0);
        for ((mean, squares), value) in self.mean.iter_mut().zip(&mut self.squares).zip(values) {
            let change = value - *mean;
            *mean += change / self.count as f64;
            *squares += change * (value - *mean);
        }
    }

    fn std_error(&self) -> f64 {
        if self.count < 2 { 0.0 } else { (largest(&self.squares) / (self.count * (self.count - 1)) as f64).sqrt() }
    }
}

fn largest(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |largest, value| value.abs().max(largest))
}

impl Recursion<'_> {
    /// What each step needs to know about one input alone, and the size of that input's variance at the end.
    fn own(&self, mut covariance: Vec<f64>, points: &Points) -> (Vec<Own>, f64) {
        let mut owns = Vec::new();
        for step in self.steps {
            let own;
            (own, covariance) = step.own(covariance, points);
            owns.push(own);
        }
        (owns, largest(&covariance))
    }

    fn pairs(
        &self,
        start: Start,
        inputs: usize,
        pairs: &[(usize, usize)],
        counter: &Counter,
    ) -> Result<Vec<Average>, Cancelled> {
        let sampled = self.steps.iter().any(Step::is_sampled);
        let mut averages = vec![Average::default(); pairs.len()];
        for scramble in 1..=MOST_SCRAMBLES {
            let points = Points::new(self.steps.iter().map(Step::sampled_dimensions).max(), self.seed, scramble);
            let own = |input| counter.add(0).map(|()| self.own(start(input, input), &points));
            let owns: Vec<_> = (0..inputs).into_par_iter().map(own).collect::<Result<_, _>>()?;
            let open = averages.par_iter_mut().zip(pairs).filter(|(average, _)| !average.settled);
            open.try_for_each(|(average, &(a, b))| {
                let steps = self.steps.iter().zip(owns[a].0.iter().zip(&owns[b].0));
                average.add(steps.fold(start(a, b), |covariance, (step, owns)| step.pair(covariance, owns, &points)));
                // Nearly uncorrelated inputs are held to the scale of their variances, not of their own tiny entries.
                let scale = largest(&average.mean).max(0.25 * (owns[a].1 * owns[b].1).sqrt());
                let precise = scramble >= FEWEST_SCRAMBLES && 4.0 * average.std_error() <= SAMPLED_TOLERANCE * scale;
                average.settled = !sampled || precise;
                counter.add(usize::from(average.settled))
            })?;
            if averages.iter().all(|average| average.settled) {
                break;
            }
        }
        Ok(averages)
    }

    /// `start` numbers the column inputs after the row inputs.
    fn tile(
        &self,
        start: Start,
        rows: usize,
        columns: Option<usize>,
        counter: &Counter,
    ) -> Result<KernelMatrix, Cancelled> {
        let (first_column, width) = columns.map_or((0, rows), |columns| (rows, columns));
        let partners = |a: usize| (0..columns.unwrap_or(a + 1)).map(move |b| (a, first_column + b));
        let pairs: Vec<_> = (0..rows).flat_map(partners).collect();
        let sites = self.output_sites;
        let mut tile = KernelMatrix::new(Mat::zeros(sites * rows, sites * width), 0.0);
        for (average, (a, b)) in self.pairs(start, first_column + width, &pairs, counter)?.into_iter().zip(pairs) {
            tile.std_error = tile.std_error.max(average.std_error());
            for (entry, value) in average.mean.into_iter().enumerate() {
                tile.values[(entry / sites * rows + a, entry % sites * width + b - first_column)] = value;
            }
        }
        if columns.is_none() {
            mirror_pairs(&mut tile.values, rows);
        }
        Ok(tile)
    }
}

pub(crate) struct Plain {
    arch: Architecture,
    seed: u64,
    /// The entries of kernel 1 that reach the output, and the steps from there. Large, so made on first use.
    steps: OnceLock<(Wanted, Vec<Step>)>,
}

impl Plain {
    pub fn new(arch: &Architecture, seed: u64) -> Self {
        Self { arch: arch.clone(), seed, steps: OnceLock::new() }
    }

    fn steps(&self) -> &(Wanted, Vec<Step>) {
        self.steps.get_or_init(|| {
            let (mut wanted, mut steps) = (Wanted::all(self.arch.output().sites()), Vec::new());
            for stage in self.arch.stages()[1..].iter().rev() {
                let step;
                (step, wanted) = Step::new(stage.block(), wanted);
                steps.insert(0, step);
            }
            (wanted, steps)
        })
    }

    fn with_recursion<R>(&self, inputs: &[&Inputs], work: impl FnOnce(Recursion, Start) -> R) -> R {
        let (wanted, steps) = self.steps();
        let stage = &self.arch.stages()[0];
        let (block, sites) = (stage.block(), stage.output().sites());
        // Each input's first features, with those of one site side by side.
        let features_of = |values: &[f64]| {
            let (mut tape, mut features) = (Tape::default(), Vec::new());
            tape.input_mut(values.len()).copy_from_slice(values);
            block.features(block.activate(&mut tape, 1), 1, 0..sites, &mut features);
            Mat::from_fn(stage.fan_in(), sites, |feature, site| features[feature * sites + site])
        };
        let features: Vec<_> =
            inputs.iter().flat_map(|set| (0..set.count()).map(|input| features_of(set.get(input)))).collect();
        let start = |a: usize, b: usize| {
            let (left, right) = (&features[a], &features[b]);
            wanted.tabulate(|i, j| left.col_as_slice(i).iter().zip(right.col_as_slice(j)).map(|(x, y)| x * y).sum())
        };
        work(Recursion { steps, output_sites: self.arch.output().sites(), seed: self.seed }, &start)
    }
}

impl Engine for Plain {
    fn tile(&self, rows: &Inputs, columns: Option<&Inputs>, counter: &Counter) -> Result<KernelMatrix, Cancelled> {
        let inputs: Vec<_> = [rows].into_iter().chain(columns).collect();
        let columns = columns.map(Inputs::count);
        self.with_recursion(&inputs, |recursion, start| recursion.tile(start, rows.count(), columns, counter))
    }

    fn variances(&self, inputs: &Inputs, counter: &Counter) -> Result<Vec<f64>, Cancelled> {
        let (sites, count) = (self.arch.output().sites(), inputs.count());
        let mut variances = vec![0.0; sites * count];
        for first in (0..count).step_by(32) {
            let group = inputs.select(first..count.min(first + 32));
            let pairs: Vec<_> = (0..group.count()).map(|input| (input, input)).collect();
            let averages = self
                .with_recursion(&[&group], |recursion, start| recursion.pairs(start, pairs.len(), &pairs, counter))?;
            for (input, average) in averages.iter().enumerate() {
                (0..sites).for_each(|site| variances[site * count + first + input] = average.mean[site * (sites + 1)]);
            }
        }
        Ok(variances)
    }

    fn work_per_pair(&self) -> f64 {
        let (mut diagonal_only, mut work) = (self.arch.output().sites() == 1, 0.0);
        for stage in self.arch.stages()[1..].iter().rev() {
            work += step::work(stage.block(), &mut diagonal_only);
        }
        let first = &self.arch.stages()[0];
        let entries = (first.output().sites() as f64).powi(if diagonal_only { 1 } else { 2 });
        (work + entries * first.fan_in() as f64 + 200.0)
            * if needs_sampling(&self.arch) { FEWEST_SCRAMBLES as f64 } else { 1.0 }
    }

    fn working_bytes(&self, threads: usize) -> f64 {
        let entries = |block: &Block| (block.input_sites().max(block.output_sites()) as f64).powi(2);
        let first = (self.arch.stages()[0].output().sites() as f64).powi(2);
        let blocks = self.arch.stages()[1..].iter().map(|stage| stage.block());
        let masks: f64 = blocks.clone().map(|block| entries(block) * (block.ops().len() + 1) as f64).sum();
        96e6 + first + masks + 24.0 * threads as f64 * blocks.map(entries).fold(first, f64::max)
    }
}
