//! The forward pass against loops that share nothing with it.

use cnn_arch::{Batch, Inputs, Network};

use crate::{read, wiggles};

/// Channel, row, column.
type Map = Vec<Vec<Vec<f64>>>;

/// The cells under a square window at each site of a padded channel; `None` outside it.
fn windows(channel: &[Vec<f64>], size: usize, stride: usize) -> Vec<Vec<Vec<Option<f64>>>> {
    let positions = |length: usize| -> Vec<Vec<Option<usize>>> {
        let sites = length.div_ceil(stride);
        let before = ((sites - 1) * stride + size).saturating_sub(length) / 2;
        let cell = |site: usize, tap: usize| (site * stride + tap).checked_sub(before).filter(|&cell| cell < length);
        (0..sites).map(|site| (0..size).map(|tap| cell(site, tap)).collect()).collect()
    };
    let (rows, columns) = (positions(channel.len()), positions(channel[0].len()));
    let window = |rows: &[Option<usize>], columns: &[Option<usize>]| {
        rows.iter().flat_map(|&i| columns.iter().map(move |&j| Some(channel[i?][j?]))).collect()
    };
    rows.iter().map(|rows| columns.iter().map(|columns| window(rows, columns)).collect()).collect()
}

fn pool(map: &Map, size: usize, stride: usize, reduce: impl Fn(Vec<f64>) -> f64) -> Map {
    let row = |row: Vec<Vec<Option<f64>>>| {
        row.into_iter().map(|cells| reduce(cells.into_iter().flatten().collect())).collect()
    };
    map.iter().map(|channel| windows(channel, size, stride).into_iter().map(row).collect()).collect()
}

/// A 3 × 3 convolution with weight variance 2 and bias variance 1/4.
fn conv(map: &Map, stride: usize, pad: f64, weights: &[f64]) -> Map {
    let patches: Vec<_> = map.iter().map(|channel| windows(channel, 3, stride)).collect();
    let count = 9 * map.len();
    let cell = |weights: &[f64], i: usize, j: usize| {
        let cells = patches.iter().flat_map(|channel| &channel[i][j]).map(|cell| cell.unwrap_or(pad));
        (2.0 / count as f64).sqrt() * cells.zip(weights).map(|(x, w)| x * w).sum::<f64>() + 0.5 * weights[count]
    };
    let (rows, columns) = (patches[0].len(), patches[0][0].len());
    let channel = |weights| (0..rows).map(|i| (0..columns).map(|j| cell(weights, i, j)).collect()).collect();
    weights.chunks(count + 1).map(channel).collect()
}

#[test]
fn the_forward_pass_is_that_of_plain_loops() {
    let prior = "kernel = 3, weight_var = 2, bias_var = 0.25";
    let layers = format!(
        "{{ type = 'conv', channels = 40, {prior} }}, {{ type = 'max_pool', window = 3, stride = 1, padding = 'same' }},
         {{ type = 'tanh' }}, {{ type = 'cos' }},
         {{ type = 'conv', channels = 3, stride = 2, pad_before_activation = true, {prior} }}, {{ type = 'relu' }},
         {{ type = 'avg_pool', window = 2, padding = 'same' }}, {{ type = 'flatten' }}, {{ type = 'dense', channels = 2 }}"
    );
    let arch = read("channels = 2, shape = [9, 6]", &layers).unwrap();
    // Enough inputs for the features to be made in several chunks.
    let count = 11;
    let inputs = Inputs::new(arch.input(), wiggles(count * 108)).unwrap();
    let weights = wiggles(arch.parameter_count());
    let double = Network::new(&arch).forward(&weights, &Batch::new(&arch, &inputs)).to_vec();
    let rounded: Vec<f32> = weights.iter().map(|&weight| weight as f32).collect();
    let single = Network::new(&arch).forward(&rounded, &Batch::new(&arch, &inputs)).to_vec();

    let (first, rest) = weights.split_at(40 * 19);
    let (second, last) = rest.split_at(3 * 361);
    for input in 0..count {
        let map = inputs.get(input).chunks(54).map(|rows| rows.chunks(6).map(<[f64]>::to_vec).collect()).collect();
        let bent_maximum = |cells: Vec<f64>| cells.into_iter().fold(f64::MIN, f64::max).tanh().cos();
        let map = pool(&conv(&map, 1, 0.0, first), 3, 1, bent_maximum);
        let map = pool(&conv(&map, 2, 1.0, second), 2, 2, |cells| cells.iter().map(|x| x.max(0.0)).sum::<f64>() / 4.0);
        let flat = map.concat().concat();
        for (channel, weights) in last.chunks(flat.len()).enumerate() {
            let expected = flat.iter().zip(weights).map(|(x, w)| x * w).sum::<f64>() / (flat.len() as f64).sqrt();
            assert!((double[channel * count + input] - expected).abs() < 1e-13, "input {input}");
            assert!((f64::from(single[channel * count + input]) - expected).abs() < 1e-5, "input {input}");
        }
    }
}
