//! What all sections share: the shuffled examples, their split and their kernel.

use std::ops::Range;

use anyhow::Result;
use cnn_arch::{Architecture, Inputs};
use faer::Mat;
use gp_kernel::{Kernel, KernelOptions};
use rand::seq::SliceRandom;

use super::budget;
use super::dataset::Dataset;
use crate::error::refuse;
use crate::kernels::{PathTaken, explain};
use crate::memory;
use crate::session::Session;

/// One example in so many is held out for testing.
const TEST_ONE_IN: usize = 5;
/// The peak memory in kernels: the kernel itself, and the certificate's matrices on the training examples.
const KERNEL_COPIES: f64 = 7.0;

/// A network and shuffled examples: the training ones first, then the test ones.
pub struct Study<'a> {
    pub session: &'a Session,
    pub arch: Architecture,
    pub data: Dataset,
    /// Each example's row in the user's files.
    pub rows: Vec<usize>,
    /// How many examples there were before any were left out.
    pub examples_given: usize,
    /// How the kernel was computed.
    pub path: PathTaken,
    /// The largest standard error of an entry: 0 unless the kernel had to be sampled.
    pub kernel_std_error: f64,
    /// The limit kernel on all the examples.
    kernel: Mat<f64>,
}

impl<'a> Study<'a> {
    /// Shuffles, keeps as many examples as fit the budget or `max_examples`, and computes their kernel.
    pub fn new(arch: Architecture, data: Dataset, max_examples: Option<usize>, session: &'a Session) -> Result<Self> {
        let examples_given = data.inputs.count();
        let mut options = KernelOptions::default();
        options.seed = session.seed;
        let kernel = Kernel::new(&arch, options).map_err(explain)?;
        let count = budget::examples(&arch, &kernel, examples_given, max_examples)?;
        let entries = (count as f64 * arch.output().sites() as f64).powi(2);
        memory::require(
            8.0 * KERNEL_COPIES * entries + kernel.working_bytes(session.threads) as f64,
            &format!("analysing {count} examples of {}", data.name),
            "use fewer with --max-examples",
        )?;
        // A plain shuffle: one that looked at the labels would void the certificate.
        let mut rows: Vec<usize> = (0..examples_given).collect();
        rows.shuffle(&mut cnn_arch::support::stream(session.seed, "analyze split", 0));
        rows.truncate(count);
        let data = data.select(&rows);
        let limit = kernel.matrix(&data.inputs, &session.progress("infinite width")).map_err(explain)?;
        let (path, kernel_std_error) = (PathTaken::of(&kernel), limit.std_error);
        let study = Self { session, arch, data, rows, examples_given, path, kernel_std_error, kernel: limit.values };
        if !study.mean_variance().is_normal() {
            refuse!(
                "{}: the network's output is 0 on every training input; check the inputs and --divide-by",
                study.data.name
            );
        }
        Ok(study)
    }

    /// The training examples.
    pub fn train(&self) -> Range<usize> {
        0..self.test().start
    }

    /// The test examples.
    pub fn test(&self) -> Range<usize> {
        self.rows.len() - self.rows.len() / TEST_ONE_IN..self.rows.len()
    }

    /// The inputs of the first few training examples, which the shuffle has made a random pick.
    pub fn few_inputs(&self, count: usize) -> Inputs {
        self.data.inputs.select(self.train().take(count))
    }

    /// The limit kernel between two runs of examples, each indexed `site·count + example`.
    pub fn block(&self, rows: Range<usize>, columns: Range<usize>) -> Mat<f64> {
        let (rows, columns) = (self.indices(rows), self.indices(columns));
        Mat::from_fn(rows.len(), columns.len(), |i, j| self.kernel[(rows[i], columns[j])])
    }

    /// The diagonal of [`Self::block`].
    pub fn variances(&self, examples: Range<usize>) -> Vec<f64> {
        self.indices(examples).into_iter().map(|index| self.kernel[(index, index)]).collect()
    }

    /// The prior variance of an output, averaged over the training examples.
    pub fn mean_variance(&self) -> f64 {
        let variances = self.variances(self.train());
        variances.iter().sum::<f64>() / variances.len() as f64
    }

    fn indices(&self, examples: Range<usize>) -> Vec<usize> {
        let sites = 0..self.arch.output().sites();
        sites.flat_map(|site| examples.clone().map(move |example| site * self.rows.len() + example)).collect()
    }
}
