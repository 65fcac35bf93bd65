//! An architecture as a list of steps on the covariance of a pair of inputs x and x′:
//!
//! ```text
//! level 0:        K(i, j) = Σ_c x_c(i)·x′_c(j)
//! level n + 1:    step n, applied to level n
//! ```
//!
//! Each stage gives its average poolings and its activation in the order written, and then its convolution. A residual
//! gives a fork, its branch, a join, its shortcut and a second join. The level after the first join is where the
//! shortcut starts, so it comes from the fork.

use cnn_arch::{Activation, Architecture, Block, Grid, Norm, Padding, Part, PatchExtractor, Patches, Saved, Window};

use super::dual::{ClosedForm, Dual, ScaledDual};
use super::line::Displacements;
use crate::options::KernelKind;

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
    pub patches: Patches,
    pub grid: Grid,
    pub kind: LinearKind,
    pub scale: f64,
    pub bias: f64,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Linear(Linear),
    Activate(Dual),
    /// Θ ← Θ + K, for the weights of the stage. An activation does this too, so only a stage without one has this step.
    AddKernelToTangent,
    /// Padding a map h with c is padding h − c with zeros. This takes c off, before the convolution of a stage.
    RemovePad {
        stage: usize,
    },
    /// Adds what c contributes, after the convolution of a stage.
    RestorePad {
        stage: usize,
    },
    /// A layer normalisation, of `factor` times the level. `is_centred` says that a channel's mean is 0.
    Normalise {
        norm: Norm,
        factor: f64,
        is_centred: bool,
    },
    /// The branch goes on at the next level, and a copy at the level `shortcut`.
    Fork {
        shortcut: usize,
    },
    Join(Join),
}

/// The end of one side of a residual.
#[derive(Clone, Copy, Debug)]
pub(super) struct Join {
    /// The level of the sum.
    pub sum: usize,
    /// What the side is multiplied by.
    pub factor: f64,
    /// Whether the side's Θ must first gain K, because the other side's has.
    pub adds_kernel: bool,
}

/// What is known of the last level.
#[derive(Clone, Copy)]
struct Carried {
    /// The level times this is the covariance. The next convolution applies it, since it multiplies anyway.
    factor: f64,
    /// Whether the second number of an entry is K + Θ, and not Θ.
    has_kernel_added: bool,
    /// Whether no entry is negative: a ReLU leaves none, and a linear step makes none.
    is_nonnegative: bool,
    /// For a saved one, the fork or the join that left it.
    step: usize,
}

pub(super) struct Program {
    pub arch: Architecture,
    pub kind: KernelKind,
    pub steps: Vec<Step>,
    /// The map's shape at each level. All have the same number of axes, at least one.
    pub shapes: Vec<Vec<usize>>,
    /// Modular at every level if any step is circular.
    pub displacements: Displacements,
    carried: Carried,
}

impl Program {
    pub fn new(arch: &Architecture, kind: KernelKind) -> Result<Self, Refusal> {
        // The entry's ops act on the inputs themselves, so level 0 has the shape that its mask reads.
        let (entry, entry_block) = arch.entry();
        let mut shape: Vec<usize> = regular_grid(entry_block.patches())?.axes.iter().map(|axis| axis.input).collect();
        shape.resize(arch.input().spatial.len().max(1), 1);

        // Level 0 is a sum over the channels, and the covariance is their mean. Θ is 0, so both numbers are K.
        let factor = 1.0 / arch.input().channels as f64;
        let carried = Carried { factor, has_kernel_added: true, is_nonnegative: false, step: 0 };
        let displacements = Displacements::Signed;
        let mut program =
            Self { arch: arch.clone(), kind, steps: Vec::new(), shapes: vec![shape], displacements, carried };
        if let Part::Stage(stage) = entry {
            program.push_convolution(*stage)?;
        }
        let mut saved = Saved::default();
        for (part, (_, reads_gaussian)) in arch.later_parts().iter().zip(arch.limit_of_parts()) {
            match part {
                Part::Stage(stage) => {
                    program.push_ops(arch.stages()[*stage].block())?;
                    program.push_convolution(*stage)?;
                }
                Part::Ops(block) => program.push_ops(block)?,
                Part::Norm(norm) => program.push_norm(*norm, reads_gaussian),
                Part::Fork => program.push_fork(&mut saved),
                Part::Shortcut => program.push_branch_end(&mut saved),
                Part::Sum => program.push_sum(saved.take()),
            }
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

    /// Refuses any op but an average and one activation.
    fn push_ops(&mut self, block: &Block) -> Result<(), Refusal> {
        for op in block.ops() {
            if let Some(patches) = op.averaging() {
                self.push_linear(patches, LinearKind::Pooling, (patches.taps() as f64).powi(-2), 0.0)?;
            } else if let Some(activation) = op.activation() {
                if self.carried.has_kernel_added {
                    return Err("pooling between two activations is sampled".into());
                }
                self.push_activation(activation.as_ref())?;
            } else {
                return Err(format!("`{}` is sampled", op.name()));
            }
        }
        Ok(())
    }

    fn push_activation(&mut self, activation: &dyn Activation) -> Result<(), Refusal> {
        let Some(ScaledDual { mut dual, factor }) = ScaledDual::of(activation) else {
            return Err(format!("`{}` has no vectorised form", activation.name()));
        };
        let is_relu = dual == Dual::Closed(ClosedForm::Relu);
        if is_relu && self.carried.is_nonnegative {
            dual = Dual::Closed(ClosedForm::ReluOfPositive);
        }
        self.push_entrywise(Step::Activate(dual));
        self.carried = Carried { factor, has_kernel_added: true, is_nonnegative: is_relu, ..self.carried };
        Ok(())
    }

    /// The weights of a stage.
    fn push_convolution(&mut self, stage: usize) -> Result<(), Refusal> {
        if self.kind == KernelKind::Ntk && !self.carried.has_kernel_added {
            self.push_entrywise(Step::AddKernelToTangent);
        }
        let arch = self.arch.clone();
        let block = arch.stages()[stage].block();
        let tap_variance = block.weight_var() / block.patches().taps() as f64;
        let pads_with_value = block.pad_value() != 0.0;
        if pads_with_value {
            self.push_entrywise(Step::RemovePad { stage });
        }
        self.push_linear(
            block.patches(),
            LinearKind::Convolution,
            self.carried.factor * tap_variance,
            block.bias_var(),
        )?;
        if pads_with_value {
            self.push_entrywise(Step::RestorePad { stage });
        }
        let is_nonnegative = self.carried.is_nonnegative && !pads_with_value;
        self.carried = Carried { factor: 1.0, has_kernel_added: false, is_nonnegative, ..self.carried };
        Ok(())
    }

    fn push_norm(&mut self, norm: Norm, is_centred: bool) {
        self.push_entrywise(Step::Normalise { norm, factor: self.carried.factor, is_centred });
        self.carried.factor = 1.0;
        self.carried.is_nonnegative &= is_centred;
    }

    fn push_fork(&mut self, saved: &mut Saved<Carried>) {
        saved.copy(&Carried { step: self.steps.len(), ..self.carried });
        // Its shortcut is set when the branch ends.
        self.push_entrywise(Step::Fork { shortcut: 0 });
    }

    fn push_branch_end(&mut self, saved: &mut Saved<Carried>) {
        self.carried.step = self.steps.len();
        // It is filled in when the shortcut ends.
        self.steps.push(Step::Join(Join { sum: 0, factor: 1.0, adds_kernel: false }));
        saved.swap(&mut self.carried);
        let fork = self.carried.step;
        self.steps[fork] = Step::Fork { shortcut: self.last_level() };
        self.shapes.push(self.shapes[fork].clone());
    }

    fn push_sum(&mut self, branch: Carried) {
        let shortcut = self.carried;
        let has_kernel_added = branch.has_kernel_added || shortcut.has_kernel_added;
        let sum = self.last_level() + 1;
        let join = |side: Carried| {
            Step::Join(Join { sum, factor: side.factor, adds_kernel: has_kernel_added && !side.has_kernel_added })
        };
        self.steps[branch.step] = join(branch);
        self.push_entrywise(join(shortcut));
        let is_nonnegative = branch.is_nonnegative && shortcut.is_nonnegative;
        self.carried = Carried { factor: 1.0, has_kernel_added, is_nonnegative, ..shortcut };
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
        self.steps.push(Step::Linear(Linear { patches: patches.clone(), grid, kind, scale, bias }));
        Ok(())
    }

    /// Adds a step that keeps the map's shape.
    fn push_entrywise(&mut self, step: Step) {
        self.shapes.push(self.shapes[self.last_level()].clone());
        self.steps.push(step);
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
