//! A statistic, and the rows of the last kernel that it needs. An entry Kᵢⱼ or a correlation reads two rows, so the
//! last layer's tilt is 2 × 2 however large the kernel is.

use cnn_arch::{Architecture, Inputs, Monitor};

use crate::chain::Chain;
use crate::{BuiltinStatistic, RateError, RateOptions, Statistic};

/// A statistic, cut down to the few rows of the last kernel that it reads if that is all it needs.
pub(super) struct Restriction<'a> {
    whole: &'a dyn Statistic,
    part: Option<(Vec<usize>, BuiltinStatistic)>,
}

impl<'a> Restriction<'a> {
    pub fn new(arch: &Architecture, inputs: &Inputs, statistic: &'a dyn Statistic) -> Result<Self, RateError> {
        let rows = arch.output().sites() * inputs.count();
        statistic.check(rows).map_err(RateError::Invalid)?;
        let part = match statistic.builtin() {
            Some(BuiltinStatistic::TopEigenvalue) if rows == 1 => Some((vec![0], BuiltinStatistic::Trace)),
            builtin => builtin.and_then(BuiltinStatistic::restricted),
        };
        Ok(Self { whole: statistic, part })
    }

    /// The statistic of the rows that are kept.
    pub fn statistic(&self) -> &dyn Statistic {
        self.part.as_ref().map_or(self.whole, |(_, statistic)| statistic)
    }

    /// The network's layers with only those rows in the last kernel, and the statistic at infinite width.
    pub fn chain<'m>(
        &self,
        arch: &Architecture,
        inputs: &Inputs,
        options: RateOptions,
        monitor: &'m dyn Monitor,
    ) -> Result<(Chain<'m>, f64), RateError> {
        let rows = self.part.as_ref().map(|(rows, _)| rows.as_slice());
        let chain = Chain::new(arch, inputs, rows, options, monitor)?;
        let limit = self.statistic().value(chain.last().limit_kernel().as_ref());
        if limit.is_finite() { Ok((chain, limit)) } else { Err(RateError::OutOfRange) }
    }
}
