//! `residual` and `layer_norm`, as they are read, written and run.

use cnn_arch::{Architecture, Batch, Inputs, Network};

use crate::read;

const DENSE: &str = "{type='dense', channels=2}";

fn refusal(layers: &str) -> String {
    read("channels=2, shape=[]", &format!("{layers}, {DENSE}")).unwrap_err().to_string()
}

fn output(arch: &Architecture, weights: &[f64], input: &[f64]) -> Vec<f64> {
    let inputs = Inputs::new(arch.input(), input.to_vec()).unwrap();
    Network::new(arch).forward(weights, &Batch::new(arch, &inputs)).to_vec()
}

#[test]
fn a_sum_is_its_two_sides_added() {
    let one = "{type='dense', channels=1}";
    let inner = format!("{{type='residual', branch=[{{type='relu'}}, {one}]}}");
    let layers = format!("{one}, {{type='residual', branch=[{inner}, {{type='abs'}}], shortcut=[{one}]}}, {one}");
    let arch = read("channels=1, shape=[]", &layers).unwrap();
    // The first stage gives 6, the inner sum −30 + 6, and the outer 24 + 42.
    assert_eq!(output(&arch, &[2.0, -5.0, 7.0, 0.5], &[3.0]), [33.0]);
}

#[test]
fn a_normalisation_takes_the_cells_that_it_names() {
    let last = "{type='conv', channels=1, kernel=1, weight_var=2.0}";
    let first_channel = |keys: &str| {
        let arch = read("channels=2, shape=[2]", &format!("{{type='layer_norm', {keys}}}, {last}")).unwrap();
        output(&arch, &[1.0, 0.0], &[1.0, 3.0, 7.0, 5.0])
    };
    assert_eq!(first_channel("eps=4.0"), [-1.0, -1.0 / 3.0]);
    assert_eq!(first_channel("over='channels', eps=16.0"), [-0.6000000000000001, -1.0 / 17.0_f64.sqrt()]);
}

#[test]
fn a_file_is_written_back_as_version_2_with_its_names_and_widened_inside() {
    let named = |name: &str| format!("{{type='dense', channels=2, name='{name}'}}");
    let sum = format!("{{type='residual', branch=[{{type='elu'}}, {}], shortcut=[{}]}}", named("b"), named("s"));
    let arch =
        read("channels=2, shape=[]", &format!("{DENSE}, {sum}, {{type='layer_norm'}}, {{type='swish'}}, {DENSE}"))
            .unwrap();
    let text = arch.with_width(6).unwrap().to_toml().unwrap();
    let again = Architecture::from_toml(&text).unwrap();
    assert!(text.starts_with("version = 2\n") && again.to_toml().unwrap() == text);
    let stages: Vec<_> = again.stages().iter().map(|stage| (stage.name(), stage.channels())).collect();
    assert_eq!(stages, [(None, 6), (Some("b"), 6), (Some("s"), 6), (None, 2)]);
    assert_eq!([1, 2, 3, 4].map(|stages| again.truncated(stages).is_some()), [true, false, false, true]);
    let in_version_1 = Architecture::from_toml(&text.replace("version = 2", "version = 1")).unwrap_err().to_string();
    assert!(in_version_1.starts_with("layer 2 (residual): this type is not in version 1"), "{in_version_1}");
}

#[test]
fn faults_are_named_by_their_place_inside() {
    let nested = |depth: usize| format!("{}{DENSE}{}", "{type='residual', branch=[".repeat(depth), "]}".repeat(depth));
    assert!(read("channels=2, shape=[]", &format!("{}, {DENSE}", nested(8))).is_ok());
    for (layers, expected) in [
        (nested(9).as_str(), "layer 1 (residual): `residual` layers nest more than 8 deep"),
        (
            "{type='residual', branch=[{type='dense', channels=3}]}",
            "layer 1 (residual): the branch gives 3, and the shortcut gives 2",
        ),
        ("{type='residual', branch=[]}", "layer 1 (residual): `branch` is empty"),
        ("{type='residual'}", "layer 1 (residual): `branch`"),
        (
            "{type='residual', branch=[{type='relu'}], shortcut=[{type='relu'}, {type='dense'}]}",
            "layer 1 (residual): shortcut layer 2 (dense): `channels`",
        ),
        (
            "{type='residual', branch=[{type='avg_pool', window=[]}]}",
            "layer 1 (residual): branch layer 1 (avg_pool): no spatial axes",
        ),
        ("{type='layer_norm', eps=0}", "layer 1 (layer_norm): `eps` is 0"),
        ("{type='layer_norm', over='batch'}", "layer 1 (layer_norm): `over` is"),
    ] {
        assert!(refusal(layers).starts_with(expected), "{}", refusal(layers));
    }
}
