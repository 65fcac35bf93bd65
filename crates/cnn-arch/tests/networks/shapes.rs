//! Which cells a window reads, and rescaling the width.

use cnn_arch::{Architecture, Padding, Window};

use crate::read;

/// For each output site of a 1-D convolution, the cells that it reads, with −1 for padding.
fn reads(length: usize, keys: &str) -> Vec<Vec<i64>> {
    let layer = format!("{{ type = 'conv', channels = 1, {keys} }}");
    let arch = read(&format!("channels = 1, shape = [{length}]"), &layer).unwrap();
    let patches = arch.last_stage().block().patches();
    let cell = |site, tap| patches.source(site, tap).map_or(-1, |cell| cell as i64);
    (0..patches.output_sites()).map(|site| (0..patches.taps()).map(|tap| cell(site, tap)).collect()).collect()
}

#[test]
fn an_odd_total_of_padding_puts_the_extra_cell_after() {
    assert_eq!(reads(3, "kernel = 2"), [[0, 1], [1, 2], [2, -1]]);
    assert_eq!(reads(4, "kernel = 3, stride = 2"), [[0, 1, 2], [2, 3, -1]]);
    assert_eq!(reads(5, "kernel = 3, stride = 2"), [[-1, 0, 1], [1, 2, 3], [3, 4, -1]]);
    assert_eq!(reads(3, "kernel = 2, dilation = 3"), [[-1, 2], [0, -1], [1, -1]]);
}

#[test]
fn padding_is_never_negative() {
    assert_eq!(reads(6, "kernel = 1, stride = 3"), [[0], [3]]);
    assert_eq!(reads(8, "kernel = 2, stride = 3, dilation = 2, padding = 'valid'"), [[0, 2], [3, 5]]);
}

#[test]
fn a_number_pads_both_sides() {
    assert_eq!(reads(4, "kernel = 3, stride = 2, padding = 1"), [[-1, 0, 1], [1, 2, 3]]);
    assert_eq!(reads(2, "kernel = 2, padding = [2]"), [[-1, -1], [-1, 0], [0, 1], [1, -1], [-1, -1]]);
    assert_eq!(reads(3, "kernel = 2, dilation = 3, padding = 1"), [[-1, 2], [0, -1]]);
}

#[test]
fn a_window_is_off_centre_when_same_is_not_half_of_it() {
    for (length, stride) in (1..10).flat_map(|length| (1..5).map(move |stride| (length, stride))) {
        for size in [1, 3, 5, 7] {
            let keys = format!("kernel = {size}, stride = {stride}");
            let differs = reads(length, &keys) != reads(length, &format!("{keys}, padding = {}", size / 2));
            let window = Window::new(&[size], Padding::Same).with_stride(&[stride]);
            assert_eq!(window.is_off_centre(&[length]), differs, "{keys} on {length}");
            assert!(!window.with_zero_padding(&[size]).is_off_centre(&[length]));
        }
    }
    assert!(Window::new(&[2], Padding::Same).is_off_centre(&[4]));
    assert!(!Window::new(&[2], Padding::Same).with_stride(&[2]).is_off_centre(&[4]));
}

#[test]
fn a_circular_mask_may_wrap_twice() {
    assert_eq!(reads(2, "kernel = 7, padding = 'circular'"), [[1, 0, 1, 0, 1, 0, 1], [0, 1, 0, 1, 0, 1, 0]]);
}

#[test]
fn offsets_count_from_the_strided_site() {
    assert_eq!(reads(5, "offsets = [[-1], [2]], stride = 2"), [[-1, 2], [1, 4], [3, -1]]);
    assert_eq!(reads(3, "offsets = [[-7]], padding = 'circular'"), [[2], [0], [1]]);
}

#[test]
fn the_width_rescales_hidden_stages_to_the_nearest_count() {
    let layers = [10, 25, 1, 7].map(|channels| format!("{{ type = 'dense', channels = {channels} }}"));
    let arch = read("channels = 2, shape = []", &layers.join(", ")).unwrap();
    let channels = |arch: Architecture| arch.stages().iter().map(|stage| stage.channels()).collect::<Vec<_>>();
    assert_eq!(arch.alphas(), [1.0, 2.5, 0.1]);
    assert_eq!(channels(arch.with_width(3).unwrap()), [3, 8, 1, 7]);
    assert_eq!(channels(arch.with_width(24).unwrap()), [24, 60, 2, 7]);
    assert!(arch.with_width(0).is_err() && arch.with_width(usize::MAX).is_err());
}
