//! An architecture as a list of steps on the covariance of a pair of inputs x and x′:
//!
//! ```text
//! level 0:        K(i, j) = Σ_c x_c(i)·x′_c(j)
//! level n + 1:    step n, applied to level n
//! ```
//!
//! Each stage gives its average poolings and its activation in the order written, and then its convolution.

use cnn_arch::{Activation, Architecture, Block, Grid, Padding, PatchExtractor, Patches, Window};

use super::dual::{ClosedForm, Dual, ScaledDual};
use super::line::Displacements;

/// Why the tuned engine does not cover a network, in words for the user.
pub(super) type Refusal = String;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LinearKind {
    /// The taps have independent weights, so each is paired with itself alone.
    Convolution,
    /// Every tap is paired with every other.
    Pooling,
}

/// K′ = `bias` + `scale` · (K summed over pairs of taps).
#[derive(Clone, Debug)]
pub(super) struct Linear {
    pub grid: Grid,
    pub kind: LinearKind,
    pub scale: f64,
    pub bias: f64,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Linear(Linear),
    Activate(Dual),
    /// Padding a map h with c is padding h − c with zeros. This takes c off, before the convolution of a stage.
    RemovePad {
        stage: usize,
    },
    /// Adds what c contributes, after the convolution of a stage.
    RestorePad {
        stage: usize,
    },
}

pub(super) struct Program {
    pub arch: Architecture,
    pub steps: Vec<Step>,
    /// The map's shape at each level. All have the same number of axes, at least one.
    pub shapes: Vec<Vec<usize>>,
    /// Modular at every level if any step is circular.
    pub displacements: Displacements,
}

impl Program {
    pub fn new(arch: &Architecture) -> Result<Self, Refusal> {
        // Stage 1's ops act on the inputs themselves, so level 0 has the shape that its mask reads.
        let first_grid = regular_grid(arch.stages()[0].block().patches())?;
        let mut shape: Vec<usize> = first_grid.axes.iter().map(|axis| axis.input).collect();
        shape.resize(arch.input().spatial.len().max(1), 1);

        let displacements = Displacements::Signed;
        let mut program = Self { arch: arch.clone(), steps: Vec::new(), shapes: vec![shape], displacements };
        // Level 0 is a sum over the channels, and kernel 1 is their mean.
        program.push_convolution(0, 1.0 / arch.input().channels as f64)?;
        for (index, stage) in arch.stages().iter().enumerate().skip(1) {
            let factor = program.push_ops(stage.block())?;
            program.push_convolution(index, factor)?;
        }
        Ok(program)
    }

    /// The sites of the map at a level.
    pub fn sites(&self, level: usize) -> usize {
        self.shapes[level].iter().product()
    }

    /// The level after the last step.
    pub fn last_level(&self) -> usize {
        self.steps.len()
    }

    /// The channels of an input.
    pub fn channels(&self) -> usize {
        self.arch.input().channels
    }

    /// Gives the factor that the block's activation leaves to be applied. Refuses any op but an average and one
    /// activation.
    fn push_ops(&mut self, block: &Block) -> Result<f64, Refusal> {
        let mut factor = None;
        for op in block.ops() {
            if let Some(patches) = op.averaging() {
                self.push_linear(patches, LinearKind::Pooling, (patches.taps() as f64).powi(-2), 0.0)?;
            } else if let Some(activation) = op.activation() {
                if factor.is_some() {
                    return Err("pooling between two activations is sampled".into());
                }
                factor = Some(self.push_activation(activation.as_ref())?);
            } else {
                return Err(format!("`{}` is sampled", op.name()));
            }
        }
        Ok(factor.unwrap_or(1.0))
    }

    /// Gives the factor that the dual leaves to be applied.
    fn push_activation(&mut self, activation: &dyn Activation) -> Result<f64, Refusal> {
        let Some(ScaledDual { mut dual, factor }) = ScaledDual::of(activation) else {
            return Err(format!("`{}` has no vectorised form", activation.name()));
        };
        if dual == Dual::Closed(ClosedForm::Relu) && self.is_nonnegative() {
            dual = Dual::Closed(ClosedForm::ReluOfPositive);
        }
        self.push_entrywise(Step::Activate(dual));
        Ok(factor)
    }

    /// The weights of a stage, acting on `factor` times the last level.
    fn push_convolution(&mut self, stage: usize, factor: f64) -> Result<(), Refusal> {
        let arch = self.arch.clone();
        let block = arch.stages()[stage].block();
        let tap_variance = block.weight_var() / block.patches().taps() as f64;
        let pads_with_value = block.pad_value() != 0.0;
        if pads_with_value {
            self.push_entrywise(Step::RemovePad { stage });
        }
        self.push_linear(block.patches(), LinearKind::Convolution, factor * tap_variance, block.bias_var())?;
        if pads_with_value {
            self.push_entrywise(Step::RestorePad { stage });
        }
        Ok(())
    }

    fn push_linear(&mut self, patches: &Patches, kind: LinearKind, scale: f64, bias: f64) -> Result<(), Refusal> {
        let mut grid = regular_grid(patches)?.clone();
        if grid.axes.is_empty() {
            grid = single_site_grid(self.shapes[0].len())?;
        }
        let shape_read = grid.axes.iter().map(|axis| &axis.input);
        if !shape_read.eq(&self.shapes[self.last_level()]) {
            return Err("a patch extractor reshapes the map".into());
        }
        if grid.axes.iter().any(|axis| axis.circular) {
            self.displacements = Displacements::Modular;
        }
        self.shapes.push(grid.axes.iter().map(|axis| axis.output).collect());
        self.steps.push(Step::Linear(Linear { grid, kind, scale, bias }));
        Ok(())
    }

    /// Adds a step that keeps the map's shape.
    fn push_entrywise(&mut self, step: Step) {
        self.shapes.push(self.shapes[self.last_level()].clone());
        self.steps.push(step);
    }

    /// Whether the last level is known to have no negative entry: a ReLU leaves none, and a linear step makes none.
    fn is_nonnegative(&self) -> bool {
        let last_nonlinear = self.steps.iter().rfind(|step| !matches!(step, Step::Linear(_)));
        matches!(last_nonlinear, Some(Step::Activate(Dual::Closed(ClosedForm::Relu | ClosedForm::ReluOfPositive))))
    }
}

fn regular_grid(patches: &Patches) -> Result<&Grid, Refusal> {
    patches.grid().ok_or_else(|| "a patch extractor is not a regular window".into())
}

/// A `dense` layer on a map with no axes, as a 1 × … × 1 convolution.
fn single_site_grid(axes: usize) -> Result<Grid, Refusal> {
    let ones = vec![1; axes];
    let patches = Window::new(&ones, Padding::Valid).patches(&ones)?;
    regular_grid(&patches).cloned()
}
