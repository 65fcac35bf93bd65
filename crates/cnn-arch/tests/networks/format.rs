//! Reading and writing architecture files.

use cnn_arch::Architecture;

use crate::read;

const SAMPLE: &str = include_str!("version-1.toml");
const IMAGE: &str = "channels = 1, shape = [4, 4]";

#[test]
fn the_stored_sample_is_read_and_written_back_unchanged() {
    let arch = Architecture::from_toml(SAMPLE).unwrap();
    assert_eq!(arch.to_toml().unwrap(), SAMPLE);
    let shapes: Vec<_> = arch.stages().iter().map(|stage| stage.output().to_string()).collect();
    assert_eq!(shapes, ["4 x 6 x 5", "6 x 3 x 2", "3"]);
    assert_eq!(arch.parameter_count(), 4 * (2 * 6 + 1) + 6 * 4 * 2 + 3 * 6);
}

#[test]
fn every_preset_survives_a_round_trip() {
    for name in ["circular-1d", "pooled-1d", "zero-pad-2d", "dense", "myrtle5", "myrtle10", "digits"] {
        let arch = Architecture::preset(name).unwrap();
        let again = Architecture::from_toml(&arch.to_toml().unwrap()).unwrap();
        assert_eq!((again.to_toml(), again.parameter_count()), (arch.to_toml(), arch.parameter_count()), "{name}");
    }
    assert!(Architecture::preset("myrtle6").unwrap_err().to_string().contains("myrtle5"));
}

#[test]
fn json_and_defaults_mean_what_is_spelt_out() {
    let json = r#"{"input": {"channels": 1, "shape": [4, 4]},
                   "layers": [{"type": "conv", "channels": 2, "kernel": 3, "precision": 4}]}"#;
    let keys = r#"kernel = [3, 3], stride = 1, dilation = 1, padding = "same", weight_var = 0.25, bias_var = 0"#;
    let spelt = read(IMAGE, &format!(r#"{{ type = "conv", channels = 2, {keys} }}"#)).unwrap();
    assert_eq!(Architecture::from_json(json).unwrap().to_toml(), spelt.to_toml());
}

#[track_caller]
fn assert_names(result: Result<Architecture, cnn_arch::ArchError>, words: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} are not all in: {message}");
}

#[test]
fn a_fault_in_a_convolution_names_the_layer_and_the_key() {
    for (keys, word) in [
        ("kernal = 3", "`kernel`"),
        ("stride = 1", "kernel"),
        ("kernel = [3, 3, 3]", "3, 3, 3"),
        ("kernel = 2.5", "2.5"),
        ("kernel = 3, stride = 0", "stride"),
        ("kernel = 3, padding = 'full'", "circular"),
        ("kernel = 3, dilation = 2, padding = 'valid'", "spans 5"),
        ("kernel = 3, weight_var = 0", "weight_var"),
        ("kernel = 3, weight_var = nan", "weight_var"),
        ("kernel = 3, bias_var = -1", "bias_var"),
        ("kernel = 3, weight_var = 1, precision = 1", "keep one"),
        ("kernel = 3, pad_before_activation = true", "needs an activation"),
        ("kernel = 3, offsets = [[0, 0]]", "keep one"),
        ("offsets = [[0, 0]], dilation = 2", "dilation"),
        ("offsets = [[0, 0]], padding = 'valid'", "valid"),
        ("offsets = [[0, 0], [0, 0]]", "twice"),
        ("offsets = [[0]]", "2 spatial axes"),
    ] {
        assert_names(read(IMAGE, &format!("{{ type = 'conv', channels = 1, {keys} }}")), &["layer 1 (conv)", word]);
    }
}

#[test]
fn a_fault_in_the_order_or_the_header_is_named() {
    let dense = "{ type = 'dense', channels = 1 }";
    assert_names(read(IMAGE, dense), &["layer 1", "flatten", "global_avg_pool"]);
    assert_names(read(IMAGE, "{ type = 'relu' }"), &["must end with"]);
    assert_names(read(IMAGE, "{ type = 'rellu' }"), &["unknown type", "`relu`"]);
    assert_names(read(IMAGE, "{ type = 'flatten' }, { type = 'conv', channels = 1, kernel = 1 }"), &["layer 2"]);
    assert_names(read(IMAGE, ""), &["`layers`"]);
    assert_names(read("channels = 0, shape = []", dense), &["input"]);
    assert_names(Architecture::from_toml(&SAMPLE.replace("version = 1", "version = 2")), &["version 2"]);
    assert_names(Architecture::from_toml("\ninput = {"), &["line 2"]);
}
