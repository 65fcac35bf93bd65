//! What steps and networks say of themselves, against what they do.

use cnn_arch::{Activation, Architecture, Builtin, Layer, Op, Padding, Shape, Weights, Window};

use crate::{read, wiggles};

const SITES: usize = 8;

/// Two convolutions on a line, with these layers between them.
fn around(layers: Vec<Layer>) -> Architecture {
    let conv = || vec![Layer::conv(Window::new(&[1], Padding::Valid), Weights::new(1, 1.0, 0.0))];
    Architecture::new(Shape::new(1, &[SITES]), [conv(), layers, conv()].concat()).unwrap()
}

fn avg_pool() -> Layer {
    Layer::AvgPool(Window::new(&[2], Padding::Circular))
}

fn max_pool() -> Layer {
    Layer::MaxPool(Window::new(&[2], Padding::Circular))
}

fn every_op() -> Vec<Op> {
    let activations = Builtin::ALL.iter().chain(&[Builtin::LeakyRelu(-0.5)]).map(|&each| Layer::activation(each));
    let layers = activations.chain([avg_pool(), max_pool()]);
    layers.flat_map(|layer| around(vec![layer]).last_stage().block().ops().to_vec()).collect()
}

fn apply(op: &Op, cells: &[f64]) -> Vec<f64> {
    let mut after = Vec::new();
    op.apply(cells, 1, &mut after);
    after
}

fn scaled(factor: f64, cells: &[f64]) -> Vec<f64> {
    cells.iter().map(|cell| factor * cell).collect()
}

#[test]
fn each_step_has_the_properties_that_it_claims() {
    let cells = scaled(4.0, &wiggles(40 * SITES));
    let raised: Vec<f64> = cells.iter().map(|cell| cell + 0.1).collect();
    let swapped = |cells: &[f64]| cells.chunks(2).flat_map(|pair| [pair[1], pair[0]]).collect::<Vec<_>>();
    for op in every_op() {
        let name = op.name();
        let after = apply(&op, &cells);
        let commutes_with = |factor: f64| apply(&op, &scaled(factor, &cells)) == scaled(factor, &after);
        assert_eq!(op.is_homogeneous(), commutes_with(2.0), "{name}");
        assert_eq!(op.is_linear(), commutes_with(-2.0), "{name}");
        assert_eq!(op.is_monotone(), apply(&op, &raised).iter().zip(&after).all(|(new, old)| new >= old), "{name}");
        assert_eq!(op.is_cellwise(), apply(&op, &swapped(&cells)) == swapped(&after), "{name}");
        assert_eq!(op.is_selection(), after.iter().all(|value| cells.contains(value)), "{name}");
        assert_eq!(op.pooling().is_none(), op.is_cellwise(), "{name}");
    }
}

#[test]
fn a_kernel_is_exact_with_one_activation_between_averages() {
    let relu = || Layer::activation(Builtin::Relu);
    assert!(around(vec![]).has_exact_kernel());
    assert!(around(vec![avg_pool(), relu(), relu(), avg_pool()]).has_exact_kernel());
    assert!(!around(vec![relu(), avg_pool(), relu()]).has_exact_kernel());
    assert!(!around(vec![max_pool()]).has_exact_kernel());

    let pooled_inputs = "{ type = 'max_pool', window = 2 }, { type = 'conv', channels = 1, kernel = 1 }";
    assert!(read("channels = 1, shape = [4]", pooled_inputs).unwrap().has_exact_kernel());
}

#[test]
fn only_an_activation_with_no_closed_form_needs_an_allowance() {
    for &builtin in Builtin::ALL {
        assert_eq!(around(vec![Layer::activation(builtin)]).quadrature_error(), 0.0, "{}", builtin.name());
    }
    let chained = vec![Layer::activation(Builtin::Tanh), Layer::activation(Builtin::Sin)];
    assert_eq!(around(chained).quadrature_error(), 1e-9);
}

#[test]
fn the_counts_of_a_small_network_are_those_worked_out_by_hand() {
    let layers = "{ type = 'conv', channels = 5, kernel = 3 }, { type = 'tanh' }, { type = 'flatten' },
                  { type = 'dense', channels = 1, bias_var = 1.0 }";
    let arch = read("channels = 2, shape = [4]", layers).unwrap();
    let last = arch.last_stage();
    assert_eq!(last.input_values(), 20.0);
    assert_eq!(last.feature_values(), 21.0);
    assert_eq!(last.kept_values(), 41.0);
    assert_eq!(last.gram_side(3), 3.0);
    assert_eq!(last.gram_work(100), 100.0 * 21.0 * 21.0);

    // Seeded results rest on these, through the sizes that are chosen from them.
    assert_eq!(arch.forward_work(), (24 * 11 + 8 * 15 + 21 * 7 + 20 * 300) as f64);
    assert_eq!(arch.gradient_work(), (24 * 18 + 8 * 25 + 21 * 10 + 20 * 500) as f64);
    assert_eq!(arch.kernel_draw_work(1), (16 * 22 + 160 + 2200 + 25 + 2 + 1100) as f64);
}
