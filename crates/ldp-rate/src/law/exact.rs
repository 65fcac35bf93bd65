//! Laws with a log-determinant cumulant.
//!
//! A linear block has s = Cξ, and so Λ = −½ ln det(I − 2CᵀBC). A block of ReLU's kind on a kernel of rank 1 is linear
//! on each of the two half-lines, and so an even mixture of two such laws.

use cnn_arch::Tape;
use cnn_arch::linalg::{self, Cholesky};
use faer::{Mat, MatRef};

use super::{Law, Tilted};
use crate::ScalarCumulant;
use crate::frame::Frame;
use crate::readout::Readout;
use crate::scalar_cumulant::{Form, normalise};

pub(crate) struct ExactLaw {
    readout: Readout,
    /// Cᵀ for each part.
    parts: Vec<Mat<f64>>,
}

impl ExactLaw {
    pub fn exists(readout: &Readout, frame: &Frame) -> bool {
        readout.block.is_linear() || (readout.block.is_homogeneous() && frame.rank() <= 1)
    }

    pub fn new(readout: &Readout, frame: &Frame) -> Self {
        let signs: &[f64] = if readout.block.is_linear() { &[1.0] } else { &[1.0, -1.0] };
        let identity = Mat::<f64>::identity(frame.rank(), frame.rank());
        let part = |&sign: &f64| readout.maps((&identity * sign).as_ref(), frame.factor.as_ref(), &mut Tape::default());
        Self { readout: readout.clone(), parts: signs.iter().map(part).collect() }
    }

    /// CᵀBC for each part, with C given as rows.
    fn forms(&self, parts: &[Mat<f64>], tilt: MatRef<f64>) -> Vec<Mat<f64>> {
        let action = self.readout.action(tilt);
        parts
            .iter()
            .map(|part| linalg::product(self.readout.act(&action, part.as_ref()).as_ref(), part.transpose()))
            .collect()
    }

    /// Each part's precision I − 2CᵀBC, factored.
    fn precisions(&self, tilt: MatRef<f64>) -> Option<Vec<Cholesky>> {
        let precision = |form: Mat<f64>| Cholesky::new(Mat::<f64>::identity(form.nrows(), form.nrows()) - form * 2.0);
        self.forms(&self.parts, tilt).into_iter().map(precision).collect()
    }

    /// Each part's map from standard normals under the tilt.
    fn tilted_parts(&self, precisions: &[Cholesky]) -> Vec<Mat<f64>> {
        let mut parts = self.parts.clone();
        parts.iter_mut().zip(precisions).for_each(|(part, precision)| precision.solve_lower(part.as_mut()));
        parts
    }

    fn precisions_of(&self, tilted: &Tilted) -> Vec<Cholesky> {
        self.precisions(tilted.tilt.as_ref()).expect("this law accepted the tilt before")
    }

    fn stacked(&self, precisions: &[Cholesky], weights: &[f64]) -> Mat<f64> {
        let (parts, rank) = (self.tilted_parts(precisions), self.parts[0].nrows());
        Mat::from_fn(parts.len() * rank, self.readout.cells, |i, j| {
            weights[i / rank].sqrt() * parts[i / rank][(i % rank, j)]
        })
    }
}

impl Law for ExactLaw {
    fn along(&mut self, direction: MatRef<f64>) -> Option<ScalarCumulant> {
        let spectrum = |form: Mat<f64>| {
            let values = linalg::symmetric_eigen(form.as_ref())?.0;
            // Rounding must not give a semidefinite form a domain that ends.
            let floor = 1e-14 * values.iter().fold(0.0_f64, |largest, value| largest.max(value.abs()));
            Some(values.into_iter().filter(|value| value.abs() > floor).collect())
        };
        let spectra = self.forms(&self.parts, direction).into_iter().map(spectrum).collect::<Option<_>>()?;
        Some(ScalarCumulant(Form::Spectra(spectra)))
    }

    fn tilted(&self, tilt: Mat<f64>) -> Option<Tilted> {
        let precisions = self.precisions(tilt.as_ref())?;
        let share = (self.parts.len() as f64).ln();
        let mut weights: Vec<f64> = precisions.iter().map(|precision| -0.5 * precision.log_det() - share).collect();
        let log_mgf = normalise(&mut weights);
        let mean = self.readout.total(self.stacked(&precisions, &weights).as_ref());
        let cost = linalg::inner(tilt.as_ref(), mean.as_ref()) - log_mgf;
        Some(Tilted { tilt, log_mgf, mean, cost, effective: f64::INFINITY, values: Vec::new(), weights })
    }

    fn covariances(&self, tilted: &Tilted, other: MatRef<f64>) -> [f64; 3] {
        let parts = self.tilted_parts(&self.precisions_of(tilted));
        let forms = [self.forms(&parts, tilted.tilt.as_ref()), self.forms(&parts, other)];
        let traces =
            forms.each_ref().map(|forms| forms.iter().map(|form| linalg::trace(form.as_ref())).collect::<Vec<_>>());
        let means = traces.each_ref().map(|traces| crate::legendre::dot(traces, &tilted.weights));
        [(0, 0), (0, 1), (1, 1)].map(|(a, b)| {
            let of_part = |part: usize| {
                let within = 2.0 * linalg::inner(forms[a][part].as_ref(), forms[b][part].as_ref());
                tilted.weights[part] * (within + (traces[a][part] - means[a]) * (traces[b][part] - means[b]))
            };
            (0..parts.len()).map(of_part).sum()
        })
    }

    fn excess(&self, tilted: &Tilted) -> Mat<f64> {
        // (I − 2F)⁻¹ − I = 2(I − 2F)⁻¹F, which does not cancel for a small tilt.
        let (rank, forms) = (self.parts[0].nrows(), self.forms(&self.parts, tilted.tilt.as_ref()));
        let mut excess = Mat::zeros(rank, rank);
        for ((precision, form), &weight) in self.precisions_of(tilted).iter().zip(forms).zip(&tilted.weights) {
            excess += precision.solve(form.as_ref()) * (2.0 * weight);
        }
        excess
    }

    fn map_factor(&self, tilted: &Tilted) -> Mat<f64> {
        self.stacked(&self.precisions_of(tilted), &tilted.weights)
    }
}
