//! A made-up table, for trying `bnn analyze` as a user would.

use cnn_arch::support::{fill_normal, stream};

/// CSV with two inputs in different units, and a last column that is `answer` of a noisy function of them.
pub fn wavy(rows: usize, names: [&str; 3], answer: impl Fn(f64) -> String) -> String {
    let mut normals = vec![0.0_f64; 3 * rows];
    fill_normal(&mut stream(0, "wavy table", 0), &mut normals);
    let row = |&[a, b, noise]: &[f64; 3]| format!("{a},{},{}\n", 1000.0 * b, answer(a.sin() + 0.5 * b + 0.1 * noise));
    format!("{}\n{}", names.join(","), normals.as_chunks().0.iter().map(row).collect::<String>())
}
