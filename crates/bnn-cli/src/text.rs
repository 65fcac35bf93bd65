//! Tables and matrices as text.

use gp_kernel::MatRef;

/// A text table with its columns aligned. Every line ends in a newline.
pub fn columns<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = std::iter::once(headings.map(String::from)).chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|i| rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

/// The top left of a matrix as text, with dots where it goes on. Every line ends in a newline.
pub fn corner(matrix: MatRef<'_, f64>) -> String {
    const SHOWN: usize = 5;
    let line = |row: usize| {
        let cells: String = matrix.row(row).iter().take(SHOWN).map(|entry| format!("{entry:>13.5e}")).collect();
        format!("{cells}{}\n", if matrix.ncols() > SHOWN { "  …" } else { "" })
    };
    let lines: String = (0..matrix.nrows().min(SHOWN)).map(line).collect();
    if matrix.nrows() > SHOWN { format!("{lines}{:>13}\n", "…") } else { lines }
}
