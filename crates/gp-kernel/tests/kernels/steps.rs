//! `first_kernel` and `next_kernel` against values worked out from the definitions, with none of the library's patches.

use std::f64::consts::PI;

use cnn_arch::{Architecture, Inputs, Shape, Silent};
use faer::mat;
use gp_kernel::{Mat, first_kernel, next_kernel};

use crate::paths::plain;
use crate::random::inputs;

fn network(input: &str, layers: &str) -> Architecture {
    Architecture::from_toml(&format!("input = {{{input}}}\nlayers = [{layers}]")).unwrap()
}

/// Equal but for the rounding of a few dozen terms.
#[track_caller]
fn assert_equal(found: &Mat<f64>, truth: &Mat<f64>) {
    assert_eq!(found.shape(), truth.shape());
    assert!((found - truth).norm_max() <= 1e-14 * truth.norm_max(), "{found:?} is not {truth:?}");
}

#[test]
fn the_first_kernel_of_a_dense_layer_is_the_scaled_dot_product() {
    let arch = network("channels=2, shape=[]", "{type='dense', channels=5, weight_var=3.0, bias_var=0.5}");
    let x = Inputs::new(arch.input(), vec![1.0, 2.0, -3.0, 1.0, 0.0, 0.0]).unwrap();
    // 0.5 + (3/2)·x·x′, where the dot products are 5, −1, 10 and 0.
    assert_equal(&first_kernel(&arch, &x), &mat![[8.0, -1.0, 0.5], [-1.0, 15.5, 0.5], [0.5, 0.5, 0.5]]);
}

/// Cell (`row`, `column`) of one channel of an image, which may lie beyond its edge.
fn pixel(shape: &Shape, image: &[f64], channel: usize, row: i64, column: i64, is_circular: bool) -> f64 {
    let height = shape.spatial[0] as i64;
    let width = shape.spatial[1] as i64;
    if !(is_circular || (0..height).contains(&row) && (0..width).contains(&column)) {
        return 0.0;
    }
    image[channel * shape.sites() + (row.rem_euclid(height) * width + column.rem_euclid(width)) as usize]
}

/// The 3 × 3 patch of every channel, centred on a site.
fn patch(shape: &Shape, image: &[f64], site: usize, is_circular: bool) -> Vec<f64> {
    let centre_row = (site / shape.spatial[1]) as i64;
    let centre_column = (site % shape.spatial[1]) as i64;
    let mut cells = Vec::new();
    for channel in 0..shape.channels {
        for row in centre_row - 1..=centre_row + 1 {
            for column in centre_column - 1..=centre_column + 1 {
                cells.push(pixel(shape, image, channel, row, column, is_circular));
            }
        }
    }
    cells
}

#[test]
fn the_first_kernel_of_a_convolution_is_the_mean_product_of_patches() {
    const COUNT: usize = 3;
    for padding in ["same", "circular"] {
        let conv = format!("{{type='conv', channels=4, kernel=3, padding='{padding}', weight_var=1.7, bias_var=0.2}}");
        // The later layers must make no difference.
        let layers = format!("{conv}, {{type='relu'}}, {{type='flatten'}}, {{type='dense', channels=1}}");
        let arch = network("channels=2, shape=[3, 4]", &layers);
        let x = inputs(&arch, COUNT, 1.0);

        let size = arch.input().sites() * COUNT;
        let patch_at = |index: usize| patch(arch.input(), x.get(index % COUNT), index / COUNT, padding == "circular");
        let patches: Vec<_> = (0..size).map(patch_at).collect();
        let truth = Mat::from_fn(size, size, |row, column| {
            let products = patches[row].iter().zip(&patches[column]).map(|(a, b)| a * b);
            0.2 + 1.7 * products.sum::<f64>() / patches[row].len() as f64
        });
        let found = first_kernel(&arch, &x);
        assert_equal(&found, &truth);
        assert_eq!(found, found.transpose());
    }
}

#[test]
fn layers_before_the_first_weights_act_on_the_inputs_themselves() {
    let layers = "{type='relu'}, {type='max_pool', window=2}, {type='conv', channels=1, kernel=1, weight_var=2.0}";
    let arch = network("channels=1, shape=[4]", layers);
    let x = Inputs::new(arch.input(), vec![1.0, 3.0, -2.0, -1.0, -4.0, 2.0, 5.0, 0.5]).unwrap();
    // The pooled maps are (3, 0) and (2, 5), and the index is `site * 2 + input`.
    let pooled = [3.0, 2.0, 0.0, 5.0];
    assert_equal(&first_kernel(&arch, &x), &Mat::from_fn(4, 4, |i, j| 2.0 * pooled[i] * pooled[j]));
}

#[test]
#[should_panic(expected = "do not fit")]
fn the_first_kernel_refuses_inputs_of_another_shape() {
    let arch = network("channels=2, shape=[]", "{type='dense', channels=1}");
    first_kernel(&arch, &Inputs::new(&Shape::new(3, &[]), vec![1.0; 6]).unwrap());
}

#[test]
fn the_next_kernel_after_a_relu_is_the_arc_cosine_kernel() {
    let layers = "{type='dense', channels=1}, {type='relu'}, {type='dense', channels=1, weight_var=2.0, bias_var=0.25}";
    let arch = network("channels=1, shape=[]", layers);
    // Deviations 1 and 2 at an angle θ of π/3. The moment is 2·(sin θ + (π − θ) cos θ) / 2π, and half of each variance.
    let kernel = mat![[1.0, 1.0], [1.0, 4.0]];
    let cross = 0.25 + 2.0 * (0.75_f64.sqrt() + PI / 3.0) / PI;
    let next = next_kernel(arch.last_stage().block(), kernel.as_ref(), 0);
    assert_equal(&next.values, &mat![[1.25, cross], [cross, 4.25]]);
    assert_eq!(next.std_error, 0.0);
}

#[test]
fn the_first_kernel_and_its_successors_end_at_the_limit() {
    for name in ["circular-1d", "pooled-1d", "zero-pad-2d", "dense"] {
        let arch = Architecture::preset(name).unwrap();
        let x = inputs(&arch, 2, 1.0);
        let mut kernel = first_kernel(&arch, &x);
        for stage in &arch.stages()[1..] {
            kernel = next_kernel(stage.block(), kernel.as_ref(), 0).values;
        }
        assert_equal(&kernel, &plain(&arch).matrix(&x, &Silent).unwrap().values);
    }
}
