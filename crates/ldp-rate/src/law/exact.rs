//! Laws with a log-determinant cumulant.
//!
//! A linear block has s = Cξ, and so Λ = −½ ln det(I − 2CᵀBC). A block of ReLU's kind on a kernel of rank 1 is linear
//! on each of the two half-lines, and so an even mixture of two such laws.

use bnn_numerics::linalg::{self, Cholesky, dot};
use bnn_numerics::softmax;
use cnn_arch::Tape;
use faer::{Mat, MatRef};

use super::{Covariances, Law, Tilted};
use crate::ScalarCumulant;
use crate::frame::Frame;
use crate::matrix::eigenvalues;
use crate::readout::Readout;
use crate::scalar_cumulant::Form;

/// An eigenvalue below this share of the largest is rounding, which must not give a semidefinite form a domain that
/// ends.
const ROUNDING: f64 = 1e-14;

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

    fn rank(&self) -> usize {
        self.parts[0].nrows()
    }

    /// The tilted parts one above another, each times the root of its weight.
    fn stacked(&self, precisions: &[Cholesky], weights: &[f64]) -> Mat<f64> {
        let parts = self.tilted_parts(precisions);
        let rank = self.rank();
        Mat::from_fn(parts.len() * rank, self.readout.cells, |i, j| {
            weights[i / rank].sqrt() * parts[i / rank][(i % rank, j)]
        })
    }
}

/// The eigenvalues of a form, without those that are rounding.
fn spectrum(form: Mat<f64>) -> Option<Vec<f64>> {
    let mut values = eigenvalues(form.as_ref())?;
    let floor = ROUNDING * values.iter().fold(0.0_f64, |largest, value| largest.max(value.abs()));
    values.retain(|value| value.abs() > floor);
    Some(values)
}

/// Cov(ξᵀAξ, ξᵀBξ) under a mixture of standard normals, whose parts have these `weights` and each their own A and B.
/// Within a part it is 2·tr(AB), and between the parts it is the covariance of tr A and tr B.
fn covariance_of_forms(weights: &[f64], a: &[Mat<f64>], b: &[Mat<f64>]) -> f64 {
    let a_offsets = centred_traces(weights, a);
    let b_offsets = centred_traces(weights, b);
    let of_part = |part: usize| {
        let within = 2.0 * linalg::inner(a[part].as_ref(), b[part].as_ref());
        weights[part] * (within + a_offsets[part] * b_offsets[part])
    };
    (0..weights.len()).map(of_part).sum()
}

fn centred_traces(weights: &[f64], forms: &[Mat<f64>]) -> Vec<f64> {
    let traces: Vec<f64> = forms.iter().map(|form| linalg::trace(form.as_ref())).collect();
    let mean = dot(&traces, weights);
    traces.into_iter().map(|trace| trace - mean).collect()
}

impl Law for ExactLaw {
    fn along(&mut self, direction: MatRef<f64>) -> Option<ScalarCumulant> {
        let spectra = self.forms(&self.parts, direction).into_iter().map(spectrum).collect::<Option<_>>()?;
        Some(ScalarCumulant(Form::Spectra(spectra)))
    }

    fn tilted(&self, tilt: Mat<f64>) -> Option<Tilted> {
        let precisions = self.precisions(tilt.as_ref())?;
        let log_parts = (self.parts.len() as f64).ln();
        let mut weights: Vec<f64> = precisions.iter().map(|precision| -0.5 * precision.log_det() - log_parts).collect();
        let log_mgf = softmax(&mut weights);
        let mean = self.readout.total(self.stacked(&precisions, &weights).as_ref());
        let entropy = linalg::inner(tilt.as_ref(), mean.as_ref()) - log_mgf;
        Some(Tilted { tilt, log_mgf, mean, entropy, effective: f64::INFINITY, values: Vec::new(), weights })
    }

    fn covariances(&self, tilted: &Tilted, other: MatRef<f64>) -> Covariances {
        let parts = self.tilted_parts(&self.precisions_of(tilted));
        let own_forms = self.forms(&parts, tilted.tilt.as_ref());
        let other_forms = self.forms(&parts, other);
        Covariances {
            own: covariance_of_forms(&tilted.weights, &own_forms, &own_forms),
            cross: covariance_of_forms(&tilted.weights, &own_forms, &other_forms),
            other: covariance_of_forms(&tilted.weights, &other_forms, &other_forms),
        }
    }

    fn excess_covariance(&self, tilted: &Tilted) -> Mat<f64> {
        // For the form A = CᵀBC, (I − 2A)⁻¹ − I = 2(I − 2A)⁻¹A, which does not cancel for a small tilt.
        let forms = self.forms(&self.parts, tilted.tilt.as_ref());
        let mut excess = Mat::zeros(self.rank(), self.rank());
        for ((precision, form), &weight) in self.precisions_of(tilted).iter().zip(forms).zip(&tilted.weights) {
            excess += precision.solve(form.as_ref()) * (2.0 * weight);
        }
        excess
    }

    fn map_factor(&self, tilted: &Tilted) -> Mat<f64> {
        self.stacked(&self.precisions_of(tilted), &tilted.weights)
    }
}
