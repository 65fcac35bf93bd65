//! Seeded random architectures and inputs.

use cnn_arch::support::{fill_normal, stream};
use cnn_arch::{Activation, Architecture, Builtin, Inputs};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

pub fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, max_shrink_iters: 200, ..Config::default() }
}

pub fn network(input: &str, layers: &str) -> Architecture {
    Architecture::from_toml(&format!("input = {{ {input} }}\nlayers = [{layers}]")).unwrap()
}

/// The activations that the tuned engine has.
pub fn vectorised_activations() -> impl Iterator<Item = Builtin> {
    Builtin::ALL.iter().copied().filter(|activation| *activation != Builtin::Elu)
}

pub fn inputs(arch: &Architecture, count: usize, scale: f64) -> Inputs {
    let mut values = vec![0.0; count * arch.input().values()];
    fill_normal(&mut stream(0, "test inputs", 0), &mut values);
    Inputs::new(arch.input(), values.into_iter().map(|value: f64| scale * value).collect()).unwrap()
}

fn per_axis(axes: usize, most: usize) -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(1..=most, axes)
}

fn mostly_one(axes: usize) -> impl Strategy<Value = Vec<usize>> {
    prop_oneof![2 => Just(vec![1; axes]), 1 => per_axis(axes, 3)]
}

/// A word, or up to `most_zeros` for each axis.
fn padding(axes: usize, most_zeros: usize) -> impl Strategy<Value = String> {
    prop_oneof![
        5 => select(vec!["same", "same", "same", "circular", "valid"]).prop_map(|word| format!("'{word}'")),
        2 => prop::collection::vec(0..=most_zeros, axes).prop_map(|zeros| format!("{zeros:?}")),
    ]
}

fn pool(axes: usize) -> impl Strategy<Value = String> {
    let pool = (per_axis(axes, 3), per_axis(axes, 2), padding(axes, 1)).prop_map(|(window, stride, padding)| {
        format!("{{type='avg_pool', window={window:?}, stride={stride:?}, padding={padding}}},")
    });
    prop_oneof![3 => Just(String::new()), 1 => pool]
}

fn conv(axes: usize, pad_before: bool) -> impl Strategy<Value = String> {
    let offsets = prop::collection::btree_set(prop::collection::vec(-3..=3, axes), 1..5);
    let mask = prop_oneof![
        Just("kernel=3".to_owned()),
        (per_axis(axes, 5), mostly_one(axes))
            .prop_map(|(size, dilation)| format!("kernel={size:?}, dilation={dilation:?}")),
        offsets.prop_map(|offsets| format!("offsets={:?}", Vec::from_iter(offsets))),
    ];
    (mask, mostly_one(axes), padding(axes, 3), 0.5..3.0, select(vec![0.0, 0.3])).prop_map(move |(mask, stride, padding, w, b)| {
        format!(
            "{{type='conv', channels=48, {mask}, stride={stride:?}, padding={padding}, weight_var={w}, bias_var={b}, \
             pad_before_activation={pad_before}}},"
        )
    })
}

fn block(axes: usize, activations: Vec<&'static str>) -> impl Strategy<Value = String> {
    (pool(axes), select(activations), pool(axes), any::<bool>()).prop_flat_map(move |(before, name, after, pad)| {
        conv(axes, pad && after.is_empty()).prop_map(move |conv| format!("{before}{{type='{name}'}},{after}{conv}"))
    })
}

/// Architecture files with 1 to 3 axes and up to `depth` hidden blocks, all of them valid.
pub fn architecture(depth: usize, keep: fn(&str) -> bool) -> impl Strategy<Value = String> {
    let names: Vec<&str> = Builtin::ALL.iter().map(Builtin::name).filter(|name| *name != "elu" && keep(name)).collect();
    let file = move |axes: usize| {
        let dense = "{type='dense', channels=2, bias_var=0.1}";
        let endings =
            vec![String::new(), format!("{{type='flatten'}},{dense}"), format!("{{type='global_avg_pool'}},{dense}")];
        let first = prop_oneof![3 => conv(axes, false), 1 => block(axes, names.clone())];
        let blocks = prop::collection::vec(block(axes, names.clone()), 0..=depth);
        (1..=5_usize, per_axis(axes, [0, 12, 6, 3][axes]), first, blocks, select(endings)).prop_map(
            |(channels, shape, first, blocks, ending)| {
                format!("input={{channels={channels}, shape={shape:?}}}\nlayers=[{first}{}{ending}]", blocks.concat())
            },
        )
    };
    select(vec![1, 2, 2, 3])
        .prop_flat_map(file)
        .prop_filter("a valid network", |text| Architecture::from_toml(text).is_ok())
}

/// A convolution or a pooling whose stride is `stride` on every axis, and which pads to keep ⌈n / stride⌉ sites.
fn padded(axes: usize, stride: usize, is_conv: bool) -> impl Strategy<Value = String> {
    let padding = select(vec!["same", "same", "same", "same", "same", "circular"]);
    (prop_oneof![Just(vec![3; axes]), per_axis(axes, 7)], padding, 0.5..3.0, select(vec![0.0, 0.3])).prop_map(
        move |(size, padding, w, b)| {
            let kind = if is_conv {
                format!("'conv', channels=4, weight_var={w}, bias_var={b}, kernel")
            } else {
                "'avg_pool', window".into()
            };
            format!("{{type={kind}={size:?}, stride={stride}, padding='{padding}'}},")
        },
    )
}

/// Architecture files with residual sums, nested ones too, and layer normalisations, whose kernels are exact.
pub fn residual_architecture() -> impl Strategy<Value = String> {
    let file = |axes: usize| {
        let activation = select(vec!["relu", "relu", "leaky_relu", "gelu", "cos", "erf", "softplus"])
            .prop_map(|name| format!("{{type='{name}'}},"));
        let norm = select(vec!["", "", "", "{type='layer_norm'},", "{type='layer_norm', over='channels', eps=0.1},"]);
        let stage = move |stride: usize| {
            let parts = (
                norm.clone(),
                activation.clone(),
                prop::option::weighted(0.2, padded(axes, 1, false)),
                norm.clone(),
                padded(axes, stride, true),
            );
            parts.prop_map(|(before, name, pool, after, conv)| {
                format!("{before}{name}{}{after}{conv}", pool.unwrap_or_default())
            })
        };
        let sum = |(branch, shortcut): (String, String)| {
            format!("{{type='residual', branch=[{branch}], shortcut=[{shortcut}]}},")
        };
        let word = |text: &str| Just(text.to_owned());
        let plain_sum =
            (prop::collection::vec(stage(1), 1..3).prop_map(|stages| stages.concat()), word("")).prop_map(sum).boxed();
        let block = prop_oneof![
            3 => plain_sum.clone(),
            1 => (stage(2), prop_oneof![padded(axes, 2, true), padded(axes, 2, false)]).prop_map(sum),
            1 => (padded(axes, 1, false), stage(1)).prop_map(sum),
            1 => ((stage(1), plain_sum).prop_map(|(first, inner)| first + &inner), word("")).prop_map(sum),
            // A sum that is not Gaussian, and so is followed by weights.
            1 => ((stage(1), word("{type='leaky_relu', slope=0.3},")).prop_map(sum), word("{type='layer_norm'},"), padded(axes, 1, true))
                .prop_map(|(sum, norm, conv)| sum + &norm + &conv),
            1 => stage(1),
        ];
        let first =
            prop_oneof![4 => padded(axes, 1, true), 1 => (padded(axes, 1, true), padded(axes, 1, true)).prop_map(sum)];
        let dense = "{type='dense', channels=2, bias_var=0.1}";
        let last = "{type='relu'},{type='conv', channels=1, kernel=1}".to_owned();
        let endings = vec![
            last,
            format!("{{type='flatten'}},{dense}"),
            format!("{{type='relu'}},{{type='global_avg_pool'}},{dense},{{type='relu'}},{dense}"),
        ];
        (per_axis(axes, [0, 9, 5, 3][axes]), first, prop::collection::vec(block, 1..4), select(endings)).prop_map(
            |(shape, first, blocks, ending)| {
                format!("input={{channels=2, shape={shape:?}}}\nlayers=[{first}{}{ending}]", blocks.concat())
            },
        )
    };
    select(vec![1, 2, 2, 3]).prop_flat_map(file)
}
