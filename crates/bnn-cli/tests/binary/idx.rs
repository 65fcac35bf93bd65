//! IDX files, through the one way in for arrays.

use crate::support::{gzip, with_network};

fn idx(kind: u8, shape: &[u32], data: &[u8]) -> Vec<u8> {
    let sizes = shape.iter().flat_map(|size| size.to_be_bytes());
    [0, 0, kind, shape.len() as u8].into_iter().chain(sizes).chain(data.iter().copied()).collect()
}

#[test]
fn every_type_reads_as_the_same_npy_does() {
    let scratch = with_network();
    let kernel = |x: &str| {
        scratch.text(&format!("kernel --arch net.toml --x {x} --out k.npy"));
        std::fs::read(scratch.path("k.npy")).unwrap()
    };
    let encodings: [(u8, i16, fn(_) -> _); 6] = [
        (8, 200, |x: i16| vec![x as u8]),
        (9, -16, |x| vec![x as u8]),
        (11, -300, |x| x.to_be_bytes().to_vec()),
        (12, -300, |x| i32::from(x).to_be_bytes().to_vec()),
        (13, -16, |x| f32::from(x).to_be_bytes().to_vec()),
        (14, -16, |x| f64::from(x).to_be_bytes().to_vec()),
    ];
    for (kind, first, encode) in encodings {
        scratch.save("x.npy", &[2, 4, 4], &(first..first + 32).map(f64::from).collect::<Vec<_>>());
        let (expected, file) =
            (kernel("x.npy"), idx(kind, &[2, 4, 4], &(first..first + 32).flat_map(encode).collect::<Vec<_>>()));
        for bytes in [gzip(&file), [gzip(&file[..9]), gzip(&file[9..])].concat(), file] {
            scratch.write("images", bytes);
            assert_eq!(kernel("images"), expected, "type {kind}");
        }
    }
}

#[test]
fn lying_headers_and_damaged_streams_are_refused() {
    let scratch = with_network();
    let refused = |bytes: &[u8], word: &str| {
        scratch.write("images", bytes);
        scratch.assert_refused("kernel --arch net.toml --x images", &["images", word]);
    };
    for (file, word) in [
        (idx(8, &[u32::MAX; 40], &[1; 16]), "truncated"),
        (idx(8, &[2, 4, 4], &[1; 31]), "truncated"),
        (idx(8, &[2, 4, 4], &[])[..9].to_vec(), "truncated"),
        (idx(8, &[2, 4, 4], &[1; 33]), "after its array"),
        (idx(8, &[0, 4, 4], &[]), "empty"),
        (idx(13, &[1, 4, 4], &[255; 64]), "NaN"),
        (idx(7, &[1], &[1]), "IDX"),
    ] {
        refused(&file, word);
        refused(&gzip(&file), word);
    }
    let mut whole = gzip(&idx(8, &[2, 4, 4], &[1; 32]));
    let checksum = whole.len() - 8;
    refused(&whole[..checksum], "truncated");
    whole[checksum] ^= 1;
    refused(&whole, "damaged");
}
