//! The mean-field prediction of one hidden stage whose channels have one or two weights, by quadrature over them.
//!
//! The data term is the maximum over a of aᵀy − ½aᵀ(K + V)a. So the learnt law of a channel is the prior tilted by
//! exp(½aᵀGa), where a maximises the concave aᵀy − ½V‖a‖² − ln E exp(½aᵀGa), and the prediction is (E G)·a.

use super::mean_field::{Question, Rule};
use super::model::{dot, weighted};
use crate::audit::network::Maps;

const MOST_STEPS: usize = 60;
/// Newton's method stops when it expects to gain less than this.
const SETTLED: f64 = 1e-12;

struct Node {
    log_prior: f64,
    /// The factors of G.
    features: Maps,
}

/// The objective at one a, which has a place for every row of the kernel and is 0 at those of test inputs.
struct Point {
    value: f64,
    /// (E G)·a.
    prediction: Vec<f64>,
    /// E G plus the covariance of G·a, row by row.
    curvature: Vec<f64>,
}

fn evaluate(nodes: &[Node], a: &[f64], targets: &[f64], noise_var: f64) -> Point {
    let rows = a.len();
    let mut total = 0.0;
    let mut prediction = vec![0.0; rows];
    let mut curvature = vec![0.0; rows * rows];
    let mut image = vec![0.0; rows];
    for Node { log_prior, features } in nodes {
        image.fill(0.0);
        for feature in features.channels() {
            let overlap = dot(feature, a);
            image.iter_mut().zip(feature).for_each(|(sum, value)| *sum += overlap * value);
        }
        let weight = (log_prior + 0.5 * dot(&image, a)).exp();
        total += weight;
        prediction.iter_mut().zip(&image).for_each(|(sum, value)| *sum += weight * value);
        for vector in features.channels().chain([&image[..]]) {
            for (row, own) in curvature.chunks_exact_mut(rows).zip(vector) {
                row.iter_mut().zip(vector).for_each(|(sum, other)| *sum += weight * own * other);
            }
        }
    }
    prediction.iter_mut().for_each(|sum| *sum /= total);
    for (index, sum) in curvature.iter_mut().enumerate() {
        *sum = *sum / total - prediction[index / rows] * prediction[index % rows];
    }
    Point { value: dot(a, targets) - 0.5 * noise_var * dot(a, a) - total.ln(), prediction, curvature }
}

/// Gauss-Jordan elimination, on the rows of a positive definite matrix with the right-hand side appended.
fn solve(mut rows: Vec<Vec<f64>>) -> Vec<f64> {
    for index in 0..rows.len() {
        let pivot: Vec<f64> = rows[index].iter().map(|entry| entry / rows[index][index]).collect();
        for row in &mut rows {
            let multiple = row[index];
            row.iter_mut().zip(&pivot).for_each(|(entry, pivot)| *entry -= multiple * pivot);
        }
        rows[index] = pivot;
    }
    rows.iter().map(|row| row[rows.len()]).collect()
}

fn nodes(question: &Question, rule: Rule) -> Vec<Node> {
    let design = &question.design;
    let first = design.network.stages[0].features(design.inputs.clone());
    let axis = rule.nodes();
    let dimension = design.fan_in(0) as u32;
    let node = |index: usize| {
        let along = (0..dimension).map(|k| axis[index / axis.len().pow(k) % axis.len()]);
        let weights: Vec<f64> = along.clone().map(|node| node.at).collect();
        let log_prior = along.map(|node| node.weight.ln()).sum();
        Node { log_prior, features: design.last_stage().features(weighted(&first, &weights)) }
    };
    (0..axis.len().pow(dimension)).map(node).collect()
}

/// The means of the test inputs, site by site. `None` if Newton's method does not settle.
pub fn means(question: &Question, rule: Rule) -> Option<Vec<f64>> {
    let nodes = nodes(question, rule);
    let Maps { inputs, sites, .. } = nodes[0].features;
    let rows = sites * inputs;
    let (trained, tested): (Vec<usize>, Vec<usize>) =
        (0..rows).partition(|row| row % inputs < question.design.examples());
    let mut targets = vec![0.0; rows];
    trained.iter().zip(&question.targets).for_each(|(&row, &target)| targets[row] = target);
    let noise_var = question.noise_var;

    let mut a = vec![0.0; rows];
    let mut point = evaluate(&nodes, &a, &targets, noise_var);
    for _ in 0..MOST_STEPS {
        let slope = |row: usize| targets[row] - noise_var * a[row] - point.prediction[row];
        let entry = |i: usize, j: usize| point.curvature[i * rows + j] + if i == j { noise_var } else { 0.0 };
        let equation = |&i: &usize| trained.iter().map(|&j| entry(i, j)).chain([slope(i)]).collect();
        let step = solve(trained.iter().map(equation).collect());
        if trained.iter().zip(&step).map(|(&row, step)| slope(row) * step).sum::<f64>() < SETTLED {
            return Some(tested.iter().map(|&row| point.prediction[row]).collect());
        }
        let trial = |halvings: i32| {
            let mut moved = a.clone();
            trained.iter().zip(&step).for_each(|(&row, step)| moved[row] += 0.5_f64.powi(halvings) * step);
            let found = evaluate(&nodes, &moved, &targets, noise_var);
            (found.value > point.value).then_some((moved, found))
        };
        (a, point) = (0..20).find_map(trial)?;
    }
    None
}
