//! Opening a stored certificate as a library user does.

use std::path::{Path, PathBuf};

use bnn_io::data::{Array, Data, Format};
use bnn_io::{CertificateFile, Host};
use cnn_arch::Silent;

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples").join(name)
}

fn problems(file: &CertificateFile, x: Data) -> Vec<String> {
    let host = Host::default();
    let (x, y) = file.reader(&Format::default(), &host).unwrap().examples(&x, &sample("y.npy").into()).unwrap();
    let examples = file.examples(x, &y, &host).unwrap();
    let kernel = file.kernel(&host).unwrap();
    file.certificate.verify(&file.architecture, &examples, kernel.as_deref(), &Silent).unwrap().problems
}

#[test]
fn a_stored_certificate_verifies_on_its_own_data_alone() {
    for name in ["gp.json", "sensitivity.json"] {
        let host = Host::default();
        let file = CertificateFile::open(sample(name), &host).unwrap();
        assert_eq!(problems(&file, sample("x.npy").into()), [""; 0]);

        let x = file.reader(&Format::default(), &host).unwrap().inputs(&sample("x.npy").into()).unwrap();
        assert_eq!(problems(&file, x.clone().into()), [""; 0]);
        let doubled = x.values().iter().map(|value| 2.0 * value).collect();
        let other = Array::new("other", x.shape().to_vec(), doubled).unwrap();
        assert!(problems(&file, other.into())[0].contains("SHA-256"));
    }
}

#[test]
fn a_certificate_is_written_as_it_was_read() {
    let stored = std::fs::read(sample("gp.json")).unwrap();
    let mut written = Vec::new();
    CertificateFile::parse(&stored, "gp.json").unwrap().write(&mut written).unwrap();
    assert_eq!(String::from_utf8(written), String::from_utf8(stored));
}

#[test]
fn an_array_must_fill_its_shape() {
    for shape in [vec![2, 2], vec![0, 3], vec![usize::MAX, 3], vec![]] {
        assert!(Array::new("x", shape, vec![1.0; 3]).unwrap_err().is_bad_input());
    }
}
