//! What the steps need to know of one input alone. For P inputs it is computed P times, and used for P² pairs.

/// One step's record for each site.
#[derive(Clone)]
pub(super) struct Table<L> {
    /// The records, one after another.
    pub values: Vec<L>,
    /// Where each record starts, and where the last one ends. Empty if all have the same length.
    pub starts: Vec<u32>,
}

impl<L> Table<L> {
    /// A table whose records all have the same length.
    pub fn new(values: Vec<L>) -> Self {
        Self { values, starts: Vec::new() }
    }

    /// For a step that needs nothing.
    pub fn empty() -> Self {
        Self::new(Vec::new())
    }

    /// One site's record, in a table that has `starts`.
    #[inline(always)]
    pub fn record(&self, site: usize) -> &[L] {
        &self.values[self.starts[site] as usize..self.starts[site + 1] as usize]
    }

    /// Every site's record, in a table that has `starts`.
    pub fn records(&self) -> impl Iterator<Item = &[L]> {
        (0..self.starts.len() - 1).map(|site| self.record(site))
    }

    /// The same records, with each number converted.
    pub fn map<M>(&self, convert: impl Fn(&L) -> M) -> Table<M> {
        Table { values: self.values.iter().map(convert).collect(), starts: self.starts.clone() }
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.values[..]) + size_of_val(&self.starts[..])
    }
}

/// The tables of one step.
pub(super) struct StepTables<L> {
    pub records: Table<L>,
    /// The records of σ′, where the tangent kernel needs some of its own. Otherwise empty.
    pub derivative_records: Table<L>,
}

impl<L> StepTables<L> {
    pub fn empty() -> Self {
        Self { records: Table::empty(), derivative_records: Table::empty() }
    }
}

/// The tables of some inputs, for a whole program.
pub(super) struct Prepared<L> {
    /// The values that stage 1's mask reads. A site's record is its channels.
    pub inputs: Table<L>,
    pub steps: Vec<StepTables<L>>,
}

impl<L> Prepared<L> {
    pub fn bytes(&self) -> usize {
        let of_steps = self.steps.iter().map(|step| step.records.bytes() + step.derivative_records.bytes());
        self.inputs.bytes() + of_steps.sum::<usize>()
    }

    /// [`Table::map`] of every table.
    pub fn map<M>(&self, convert: impl Fn(&L) -> M + Copy) -> Prepared<M> {
        let of_step = |step: &StepTables<L>| StepTables {
            records: step.records.map(convert),
            derivative_records: step.derivative_records.map(convert),
        };
        Prepared { inputs: self.inputs.map(convert), steps: self.steps.iter().map(of_step).collect() }
    }
}
