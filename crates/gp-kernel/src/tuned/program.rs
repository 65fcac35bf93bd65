//! An architecture as the list of steps that the tuned path takes.

use cnn_arch::{Architecture, Block, Grid, Op, Padding, PatchExtractor, Patches, Window};

use super::sites::Dual;

/// A convolution or an average pooling, acting on covariances.
#[derive(Clone, Debug)]
pub(super) struct Linear {
    pub grid: Grid,
    /// A pooling pairs every tap with every other; a convolution pairs each tap with itself.
    pub pools: bool,
    pub scale: f64,
    pub bias: f64,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Linear(Linear),
    Activate(Dual),
    /// Padding with c is padding with zeros, of the map less c. This takes c off before a convolution.
    RemovePad(f64),
    /// And this adds what c contributes after it, for the convolution of the given stage.
    RestorePad(usize),
}

pub(super) struct Program {
    pub arch: Architecture,
    pub steps: Vec<Step>,
    /// The shape before each step, and after the last. All have the same number of axes, at least one.
    pub shapes: Vec<Vec<usize>>,
    /// Whether displacements are taken modulo the axis's length, as circular padding needs.
    pub wrapped: bool,
}

impl Program {
    /// # Errors
    /// Why the tuned path does not cover the network.
    pub fn new(arch: &Architecture) -> Result<Self, String> {
        let first = regular(arch.stages()[0].block().patches())?;
        let mut shape: Vec<usize> = first.axes.iter().map(|axis| axis.input).collect();
        shape.resize(arch.input().spatial.len().max(1), 1);
        let mut program = Self { arch: arch.clone(), steps: Vec::new(), shapes: vec![shape], wrapped: false };
        for (index, stage) in arch.stages().iter().enumerate() {
            let block = stage.block();
            // Stage 1's ops act on the inputs themselves, and its channels are summed, not yet averaged.
            let factor = if index == 0 { 1.0 / stage.input_channels() as f64 } else { program.push_ops(block)? };
            let (mask, pad) = (block.patches(), block.pad_value());
            let scale = block.weight_var() / mask.taps() as f64;
            if pad != 0.0 {
                program.push(Step::RemovePad(pad));
            }
            program.push_linear(mask, false, factor * scale, block.bias_var())?;
            if pad != 0.0 {
                program.push(Step::RestorePad(index));
            }
        }
        Ok(program)
    }

    /// Gives the factor that the block's activation leaves to be applied.
    fn push_ops(&mut self, block: &Block) -> Result<f64, String> {
        let mut factor = None;
        for op in block.ops() {
            match op {
                Op::AvgPool(patches) => self.push_linear(patches, true, (patches.taps() as f64).powi(-2), 0.0)?,
                Op::Activation(_) if factor.is_some() => {
                    return Err("pooling between two activations is sampled".into());
                }
                Op::Activation(activation) => {
                    let needs_quadrature = || format!("`{}` has no vectorised form", activation.name());
                    let (dual, own_factor) = Dual::of(activation.as_ref()).ok_or_else(needs_quadrature)?;
                    let dual = if dual == Dual::Relu && self.ends_positive() { Dual::ReluOfPositive } else { dual };
                    self.push(Step::Activate(dual));
                    factor = Some(own_factor);
                }
                _ => return Err("`max_pool` is sampled".into()),
            }
        }
        Ok(factor.unwrap_or(1.0))
    }

    fn push_linear(&mut self, patches: &Patches, pools: bool, scale: f64, bias: f64) -> Result<(), String> {
        let mut grid = regular(patches)?.clone();
        if grid.axes.is_empty() {
            let ones = vec![1; self.shapes[0].len()];
            grid = regular(&Window::new(&ones, Padding::Valid).patches(&ones)?)?.clone();
        }
        if !grid.axes.iter().map(|axis| &axis.input).eq(&self.shapes[self.steps.len()]) {
            return Err("a patch extractor reshapes the map".into());
        }
        self.wrapped |= grid.axes.iter().any(|axis| axis.circular);
        self.shapes.push(grid.axes.iter().map(|axis| axis.output).collect());
        self.steps.push(Step::Linear(Linear { grid, pools, scale, bias }));
        Ok(())
    }

    /// Whether the steps so far leave no negative covariance: a ReLU does not, and a linear step only adds them up.
    fn ends_positive(&self) -> bool {
        let last = self.steps.iter().rfind(|step| !matches!(step, Step::Linear(_)));
        matches!(last, Some(Step::Activate(Dual::Relu | Dual::ReluOfPositive)))
    }

    fn push(&mut self, step: Step) {
        self.shapes.push(self.shapes[self.steps.len()].clone());
        self.steps.push(step);
    }

    pub fn sites(&self, level: usize) -> usize {
        self.shapes[level].iter().product()
    }

    /// Roughly how many entries are computed before each step: same-site ones alone if no pooling follows.
    pub fn entries(&self) -> Vec<f64> {
        let mut reach: Vec<f64> = self.shapes[self.steps.len()].iter().map(|&length| length as f64 - 1.0).collect();
        let mut entries = vec![0.0; self.steps.len()];
        for (level, step) in self.steps.iter().enumerate().rev() {
            if let Step::Linear(Linear { grid, pools, .. }) = step {
                for ((reach, axis), offsets) in reach.iter_mut().zip(&grid.axes).zip(&grid.boxes[0]) {
                    let spread = if *pools { offsets.len() as f64 - 1.0 } else { 0.0 };
                    *reach = (*reach * axis.stride as f64 + spread).min(axis.input as f64 - 1.0);
                }
            }
            let band = |(&length, reach): (&usize, &f64)| length as f64 * (2.0 * reach + 1.0) - reach * (reach + 1.0);
            entries[level] = self.shapes[level].iter().zip(&reach).map(band).product();
        }
        entries
    }
}

fn regular(patches: &Patches) -> Result<&Grid, String> {
    patches.grid().ok_or_else(|| "a patch extractor is not a regular window".into())
}
