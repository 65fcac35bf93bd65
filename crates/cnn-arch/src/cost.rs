//! What a finite network costs to run: counts of values, and of work in multiply-adds or their equal in time.
//!
//! The counts depend on sizes alone, so a choice made from them is the same on every machine. Changing a constant here
//! changes those choices, and with them seeded results. They are `f64` so that no product overflows.

use crate::{Architecture, Stage};

/// The work of one kind of pass through the network, for each thing that it handles.
struct Pass {
    /// For a feature and an output channel: the matrix products that the pair enters.
    products: f64,
    /// For a feature: cutting it out of its map.
    feature: f64,
    /// For a cell of a homogeneous block, whose steps are vectorised.
    homogeneous_cell: f64,
    /// For a cell of any other block, which calls a transcendental function.
    other_cell: f64,
}

const FORWARD: Pass = Pass { products: 1.0, feature: 6.0, homogeneous_cell: 15.0, other_cell: 300.0 };
const GRADIENT: Pass = Pass { products: 2.0, feature: 8.0, homogeneous_cell: 25.0, other_cell: 500.0 };

/// In kernel space: the work of factorising a Gram matrix, over the cube of its rows.
const FACTORISING_WORK: f64 = 4.0;
/// In kernel space: the work of drawing or copying one value.
const MOVING_WORK: f64 = 50.0;

impl Pass {
    fn work(&self, stage: &Stage) -> f64 {
        let each_feature = self.products * stage.channels() as f64 + self.feature;
        let each_cell = if stage.block().is_homogeneous() { self.homogeneous_cell } else { self.other_cell };
        each_feature * stage.feature_values() + each_cell * (stage.input_values() + stage.joining_values)
    }
}

impl Stage {
    /// The values that go into the stage's block, for one input: channels times sites.
    pub fn input_values(&self) -> f64 {
        self.input_channels() as f64 * self.block().input_sites() as f64
    }

    /// The values in the stage's feature matrix Φ, for one input: output sites times fan-in.
    pub fn feature_values(&self) -> f64 {
        self.output().sites() as f64 * self.fan_in() as f64
    }

    /// The values that a forward pass keeps for one input, on the high side: the stage's input, what each step of its
    /// block makes of that, and its output.
    pub fn kept_values(&self) -> f64 {
        let block = self.block();
        let largest_map = block.input_sites().max(block.patches().input_sites()) as f64 * self.input_channels() as f64;
        (block.ops().len() + 1) as f64 * largest_map + self.output().values() as f64 + self.joining_values
    }

    /// The side of the smaller of ΦΦᵀ and ΦᵀΦ, on this many inputs. Integrating the stage's weights out factorises it.
    pub fn gram_side(&self, inputs: usize) -> f64 {
        self.rows(inputs).min(self.fan_in() as f64)
    }

    /// The multiply-adds that form that matrix.
    pub fn gram_work(&self, inputs: usize) -> f64 {
        inputs as f64 * self.feature_values() * self.gram_side(inputs)
    }

    fn rows(&self, inputs: usize) -> f64 {
        self.output().sites() as f64 * inputs as f64
    }

    fn kernel_draw_work(&self, inputs: usize) -> f64 {
        let rows = self.rows(inputs);
        let fan_in = self.fan_in() as f64;
        let channels = self.channels() as f64;
        // Features with more columns than rows are first reduced to a square factor of ΦΦᵀ.
        let reducing = if fan_in > rows { rows * rows * (fan_in + FACTORISING_WORK * rows) } else { 0.0 };
        let drawing = 2.0 * rows * self.gram_side(inputs) * channels;
        let moving = MOVING_WORK * rows * (fan_in + channels);
        reducing + drawing + moving
    }
}

impl Architecture {
    /// Roughly the multiply-adds, or their equal in time, that run one input forward.
    pub fn forward_work(&self) -> f64 {
        self.stages().iter().map(|stage| FORWARD.work(stage)).sum()
    }

    /// Roughly the multiply-adds, or their equal in time, that run one input forward and backward.
    pub fn gradient_work(&self) -> f64 {
        self.stages().iter().map(|stage| GRADIENT.work(stage)).sum()
    }

    /// Roughly the floating-point operations that draw one network's kernels on this many inputs, each stage's channels
    /// being drawn from its kernel and not through its weights.
    pub fn kernel_draw_work(&self, inputs: usize) -> f64 {
        self.stages().iter().map(|stage| stage.kernel_draw_work(inputs)).sum()
    }
}
