//! Reading and writing architecture files.

use cnn_arch::Architecture;

use crate::read;

const SAMPLE: &str = include_str!("version-1.toml");
const EXTENDED_SAMPLE: &str = include_str!("version-2.toml");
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
fn the_sample_of_version_2_is_written_back_unchanged_at_any_width() {
    let arch = Architecture::from_toml(EXTENDED_SAMPLE).unwrap();
    assert_eq!(arch.to_toml().unwrap(), EXTENDED_SAMPLE);
    let shapes: Vec<_> = arch.stages().iter().map(|stage| stage.output().to_string()).collect();
    assert_eq!(shapes, ["4 x 4 x 7", "6 x 2 x 4", "3"]);
    let wider = EXTENDED_SAMPLE.replace("channels = 4", "channels = 8").replace("channels = 6", "channels = 12");
    assert_eq!(arch.with_width(8).unwrap().to_toml().unwrap(), wider);
    assert_eq!(arch.with_output_channels(5).unwrap().last_stage().name(), Some("fc"));
    assert_eq!(arch.truncated(1).unwrap().last_stage().name(), Some("features.0"));
}

#[test]
fn a_file_is_written_in_the_oldest_version_that_holds_it() {
    let written = |keys: &str| {
        let arch = read(IMAGE, &format!("{{ type = 'conv', channels = 1, kernel = 3, {keys} }}")).unwrap();
        let text = arch.to_toml().unwrap();
        assert_eq!(Architecture::from_toml(&text).unwrap().last_stage().name(), arch.last_stage().name());
        text
    };
    assert_eq!(written("padding = 0"), written("padding = 'valid'"));
    assert!(written("padding = 0").starts_with("version = 1\n"));
    for keys in ["padding = 1", "padding = [0, 1]", "name = 'a'", r#"name = "it's \"é\" \\""#] {
        assert!(written(keys).starts_with("version = 2\n"), "{keys}");
        let older = written(keys).replace("version = 2", "version = 1");
        assert_names(Architecture::from_toml(&older), &["layer 1 (conv)", "version = 2"]);
    }
    let relabelled = Architecture::from_toml(&SAMPLE.replace("version = 1", "version = 2")).unwrap();
    assert_eq!(relabelled.to_toml().unwrap(), SAMPLE);
}

#[test]
fn a_layer_of_another_library_is_not_taken_for_a_misspelling() {
    let message = |kind: &str| read(IMAGE, &format!("{{ type = '{kind}' }}")).unwrap_err().to_string();
    for kind in ["conv_transpose", "ConvTranspose2d", "batch_norm", "dropout", "selu", "relu6", "global_max_pool"] {
        let message = message(kind);
        assert!(message.contains("not supported") && !message.contains("did you mean"), "{message}");
    }
    for (kind, ours) in [("Conv2d", "conv"), ("Linear", "dense"), ("MaxPool2d", "max_pool"), ("ReLU", "relu")] {
        assert!(message(kind).contains(&format!("did you mean `{ours}`")), "{kind}");
    }
}

#[test]
fn every_preset_survives_a_round_trip() {
    for name in ["circular-1d", "pooled-1d", "zero-pad-2d", "dense", "myrtle5", "myrtle10", "digits", "lenet", "resnet"]
    {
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
        ("offsets = [[0, 0]], padding = 1", "nor a number"),
        ("kernel = 3, padding = -1", "-1"),
        ("kernel = 3, padding = [1, 1, 1, 1]", "a list of 2"),
        ("kernel = 3, padding = 4000000000", "4000000000"),
        ("kernel = 3, padding = 100000000", "sites"),
        ("kernel = 7, padding = 1", "6 with its padding"),
        ("kernel = 3, name = 0", "in quotes"),
        ("kernel = 3, name = ''", "`name`"),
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
    assert_names(Architecture::from_toml(&SAMPLE.replace("version = 1", "version = 3")), &["version 3"]);
    assert_names(Architecture::from_toml(&EXTENDED_SAMPLE.replace("features.0", "fc")), &["layer 7", "earlier"]);
    for kind in ["avg_pool", "max_pool"] {
        let layers = format!("{{ type = '{kind}', window = 2, padding = 2 }}, {{ type = 'flatten' }}, {dense}");
        assert_names(read(IMAGE, &layers), &["layer 1", "only padding"]);
    }
    assert_names(Architecture::from_toml("\ninput = {"), &["line 2"]);
}
