//! Every reader, on files that are cut short or scrambled: an error or an answer, and never a panic.

use std::io::Write;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::contents::Contents;
use super::picture::Picture;
use super::table::{Expected, Wanted};
use super::{Format, Labels, bytes};
use crate::{CertificateFile, Error, Host, Result, architecture};

macro_rules! sample {
    ($name:literal) => {
        include_bytes!(concat!("../../tests/samples/", $name))
    };
}

type Parser = fn(&[u8]) -> Result<()>;

fn array(file: &[u8], key: Option<&str>) -> Result<()> {
    let format = Format::default();
    let host = Host::default();
    let contents = Contents::decode(bytes::gunzip(file.to_vec(), "f", &host)?, "f", &format, Expected::rows(4), &host)?;
    let found = contents.part("f", key, Wanted::Answers, &format, &host)?;
    assert_eq!(found.values.len(), found.shape.iter().product::<usize>());
    assert!(found.values.iter().all(|value| value.is_finite()));
    let labels = Labels::distinct(&found, found.rows());
    assert!(labels.as_ref().err().is_none_or(Error::is_bad_input));
    let inputs = contents.part("f", key, Wanted::Inputs { like: &["b".into()], answers: Some("1") }, &format, &host);
    assert!(inputs.as_ref().err().is_none_or(Error::is_bad_input));
    Ok(())
}

fn gzip(file: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(file).unwrap();
    encoder.finish().unwrap()
}

/// Files that say where they end, so that no part of one may pass for a whole.
fn sized_files() -> Vec<(Vec<u8>, Parser)> {
    let (only, keyed): (Parser, Parser) = (|file| array(file, None), |file| array(file, Some("x")));
    let picture: Parser = |file| Picture::decode(file, "f").map(|picture| drop(picture.resized([3, 2])));
    vec![
        (sample!("f8-big-fortran.npy").into(), only),
        (sample!("words.npy").into(), only),
        (gzip(sample!("i2-little-c.npy")), only),
        (b"\0\0\x0b\x02\0\0\0\x02\0\0\0\x01abcd".into(), only),
        (sample!("plain.npz").into(), keyed),
        (sample!("packed.npz").into(), keyed),
        (sample!("tensors.safetensors").into(), keyed),
        (sample!("0.png").into(), picture),
        (sample!("palette.png").into(), picture),
        (sample!("baseline.jpg").into(), picture),
        (sample!("progressive.jpg").into(), picture),
    ]
}

fn text_files() -> Vec<(Vec<u8>, Parser)> {
    let (only, keyed): (Parser, Parser) = (|file| array(file, None), |file| array(file, Some("c")));
    let arch: Parser = |file| architecture::parse(file, "f").map(drop);
    let certificate: Parser = |file| CertificateFile::parse(file, "f").map(drop);
    vec![
        ("Title\n# note\n,a,b,c\n0,1.5,\"2\",cät\n1,3,4e1,dog\n2,5,6,\"a,\nb\"\n".into(), keyed),
        ("sep=;\r\na;b\r\n1,5;2\r\n;\r\n3;−4,25 # x\r\n".into(), only),
        ("\"a\" \"b\"\n\"1\" 2 3\n\"2\" 4 5\n".into(), only),
        ("pet\ncat\ndog\ncat\ndog\n".into(), only),
        (cnn_arch::presets()[2].text.into(), arch),
        (
            br#"{"input":{"channels":1,"shape":[4]},"layers":[{"type":"conv","channels":2,"offsets":[[0],[-1]]}]}"#
                .into(),
            arch,
        ),
        (sample!("sensitivity.json").into(), certificate),
    ]
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    for (number, (file, parse)) in sized_files().into_iter().enumerate() {
        parse(&file).unwrap();
        // The first byte or two of anything may pass for text.
        for length in 3..file.len() {
            assert!(parse(&file[..length]).is_err_and(|error| error.is_bad_input()), "file {number} cut to {length}");
        }
    }
    for (file, parse) in text_files() {
        parse(&file).unwrap();
        assert!((0..file.len()).all(|length| parse(&file[..length]).err().is_none_or(|error| error.is_bad_input())));
    }
}

fn telling_byte() -> impl Strategy<Value = u8> {
    prop_oneof![any::<u8>(), prop::sample::select(&b"\0\xff\"#,;\t \r\n.-019e([{"[..])]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_scrambled_file_is_read_or_refused(edits in prop::collection::vec((any::<Index>(), telling_byte(), 0..4), 1..6)) {
        for (mut file, parse) in sized_files().into_iter().chain(text_files()) {
            for &(place, byte, kind) in &edits {
                let place = place.index(file.len());
                match kind {
                    0 => file.insert(place, byte),
                    1 => drop(file.remove(place)),
                    _ => file[place] = byte,
                }
            }
            prop_assert!(parse(&file).err().is_none_or(|error| error.is_bad_input()));
        }
    }

    #[test]
    fn any_jumble_of_a_tables_marks_is_read_or_refused(text in "[01a#\",;\t \r\n.é-]{0,40}") {
        prop_assert!(array(text.as_bytes(), None).err().is_none_or(|error| error.is_bad_input()));
    }
}
