//! Moments with no closed form, such as those of `max_pool`, by quasi-Monte Carlo.
//!
//! Output cell i of a core is a function fᵢ of its receptive field Rᵢ alone, so
//!
//! ```text
//! E[ h(z)(i) · h(z′)(j) ] = E[ fᵢ(z on Rᵢ) · fⱼ(z′ on Rⱼ) ]
//! ```
//!
//! is a Gaussian integral in |Rᵢ| + |Rⱼ| dimensions, however large the image.

use bnn_numerics::linalg;
use cnn_arch::{Op, Patches};
use faer::{Mat, MatRef};

use super::covariance::Covariance;
use super::points::Points;

/// An output cell of the core, on one input.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub site: usize,
    /// The input's covariance within the cell's receptive field, row by row.
    pub field_covariance: &'a [f64],
}

/// fᵢ: the ops of a core, cut down to what one of its output cells needs.
struct CellFunction {
    /// The receptive field, in rising order.
    field: Vec<usize>,
    /// They number the sites within each field, and not within the map.
    ops: Vec<Op>,
}

impl CellFunction {
    fn new(core: &[Op], site: usize) -> Self {
        let mut field = vec![site];
        let mut ops = Vec::new();
        for op in core.iter().rev() {
            let is_local = op.is_cellwise() || op.pooling().is_some();
            assert!(is_local, "the receptive field of `{}` is not known", op.name());
            ops.push(op.map_pooling(|windows| widen_field(&mut field, windows)));
        }
        ops.reverse();
        Self { field, ops }
    }

    /// The values before each op and after the last, at each of the `draws`, which have a row for each point. The
    /// field starts at `first_column`.
    fn maps(&self, draws: &Mat<f64>, first_column: usize) -> Vec<Vec<f64>> {
        let mut field = Vec::new();
        for column in first_column..first_column + self.field.len() {
            field.extend_from_slice(draws.col_as_slice(column));
        }
        let mut maps = vec![field];
        for (index, op) in self.ops.iter().enumerate() {
            let mut next = Vec::new();
            op.apply(&maps[index], draws.nrows(), &mut next);
            maps.push(next);
        }
        maps
    }

    /// The function at each point.
    fn evaluate(&self, draws: &Mat<f64>, first_column: usize) -> Vec<f64> {
        self.maps(draws, first_column).swap_remove(self.ops.len())
    }

    /// Its gradient: a row for each point, and a column for each cell of the field.
    fn gradients(&self, draws: &Mat<f64>, first_column: usize) -> Mat<f64> {
        let maps = self.maps(draws, first_column);
        let mut gradients = vec![1.0; draws.nrows()];
        for (index, op) in self.ops.iter().enumerate().rev() {
            op.pull_back(&maps[index], &maps[index + 1], draws.nrows(), &mut gradients);
        }
        MatRef::from_column_major_slice(&gradients, draws.nrows(), self.field.len()).to_owned()
    }
}

/// Replaces a field by the sites that it is pooled from, and gives that pooling in the two fields' own numbering.
fn widen_field(field: &mut Vec<usize>, windows: &Patches) -> Patches {
    let mut wider: Vec<usize> = field.iter().flat_map(|&site| windows.sources(site)).collect();
    wider.sort_unstable();
    wider.dedup();
    let source = |place: usize, tap: usize| wider.binary_search(&windows.source(field[place], tap)?).ok();
    let local = Patches::from_fn(&[wider.len()], &[field.len()], windows.taps(), source);
    *field = wider;
    local.expect("part of a valid table is valid")
}

pub(super) struct SampledCore {
    /// One for each output site.
    functions: Vec<CellFunction>,
    input_sites: usize,
}

impl SampledCore {
    pub fn new(ops: &[Op], output_sites: usize) -> Self {
        let functions = (0..output_sites).map(|site| CellFunction::new(ops, site)).collect();
        let first_pooling = ops.iter().find_map(Op::pooling);
        Self { functions, input_sites: first_pooling.map_or(output_sites, Patches::input_sites) }
    }

    pub fn input_sites(&self) -> usize {
        self.input_sites
    }

    /// The most dimensions of any integral.
    pub fn dimensions(&self) -> usize {
        2 * self.functions.iter().map(|function| function.field.len()).max().unwrap_or(0)
    }

    /// Rᵢ × Rⱼ, row by row.
    pub fn field_pairs(&self, i: usize, j: usize) -> impl Iterator<Item = (usize, usize)> + '_ {
        let right = &self.functions[j].field;
        self.functions[i].field.iter().flat_map(move |&a| right.iter().map(move |&b| (a, b)))
    }

    /// The entries of a covariance on Rᵢ × Rⱼ, row by row.
    pub fn between_fields(&self, covariance: &Covariance, i: usize, j: usize) -> Vec<f64> {
        self.field_pairs(i, j).map(|pair| covariance[pair]).collect()
    }

    /// E fᵢ.
    pub fn mean(&self, cell: Cell, points: &Points) -> f64 {
        let draws = points.with_covariance(self.field_matrix(cell));
        let values = self.functions[cell.site].evaluate(&draws, 0);
        values.iter().sum::<f64>() / values.len() as f64
    }

    /// E\[fᵢ·fⱼ\], where `cross` is the covariance [between the two fields](Self::between_fields).
    pub fn mean_product(&self, left: Cell, right: Cell, cross: &[f64], points: &Points) -> f64 {
        let draws = self.joint_draws(left, right, cross, points);
        let left_function = &self.functions[left.site];
        let left_values = left_function.evaluate(&draws, 0);
        let right_values = self.functions[right.site].evaluate(&draws, left_function.field.len());
        linalg::dot(&left_values, &right_values) / draws.nrows() as f64
    }

    /// E\[∇fᵢᵀ Θ ∇fⱼ\], where `tangent` is Θ between the two fields.
    pub fn mean_gradient_product(
        &self,
        left: Cell,
        right: Cell,
        cross: &[f64],
        tangent: &[f64],
        points: &Points,
    ) -> f64 {
        let draws = self.joint_draws(left, right, cross, points);
        let left_gradients = self.functions[left.site].gradients(&draws, 0);
        let right_gradients = self.functions[right.site].gradients(&draws, left_gradients.ncols());
        let products = linalg::product(left_gradients.transpose(), right_gradients.as_ref());
        let tangent = MatRef::from_row_major_slice(tangent, products.nrows(), products.ncols());
        linalg::inner(products.as_ref(), tangent) / draws.nrows() as f64
    }

    /// The points with the joint law of the two fields, the left one's columns first.
    fn joint_draws(&self, left: Cell, right: Cell, cross: &[f64], points: &Points) -> Mat<f64> {
        let within_left = self.field_matrix(left);
        let within_right = self.field_matrix(right);
        let cross = MatRef::from_row_major_slice(cross, within_left.nrows(), within_right.nrows());
        points.with_covariance(joint_covariance(within_left, cross, within_right).as_ref())
    }

    fn field_matrix<'a>(&self, cell: Cell<'a>) -> MatRef<'a, f64> {
        let size = self.functions[cell.site].field.len();
        MatRef::from_row_major_slice(cell.field_covariance, size, size)
    }
}

/// The block matrix with `left` and `right` on its diagonal, and `cross` above it.
fn joint_covariance(left: MatRef<f64>, cross: MatRef<f64>, right: MatRef<f64>) -> Mat<f64> {
    let split = left.nrows();
    let size = split + right.nrows();
    Mat::from_fn(size, size, |i, j| match (i < split, j < split) {
        (true, true) => left[(i, j)],
        (true, false) => cross[(i, j - split)],
        (false, true) => cross[(j, i - split)],
        (false, false) => right[(i - split, j - split)],
    })
}
