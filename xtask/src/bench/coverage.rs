//! No cliffs: every activation and geometry against one ReLU network, and the path that each took.

use anyhow::{Result, ensure};

use super::Bench;
use super::timing::{Case, PRECISIONS, verdict};

const CLOSED_FORMS: [&str; 8] = ["identity", "leaky_relu", "abs", "sign", "erf", "gelu", "sin", "cos"];
const INTEGRATED: [&str; 4] = ["tanh", "sigmoid", "softplus", "silu"];
const CROSS: &str = "offsets = [[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]]";

#[derive(clap::Parser)]
pub struct Args {
    /// Only the rows whose names hold one of these words
    #[arg(value_name = "WORD")]
    words: Vec<String>,
    /// End each network with flatten, in place of global_avg_pool
    #[arg(long)]
    flatten: bool,
    /// About how long each row should take in each precision
    #[arg(long, default_value_t = 0.25)]
    seconds: f64,
    /// The least time of this many runs counts
    #[arg(long, default_value_t = 1)]
    repeats: usize,
}

/// Three convolutions, each followed by an activation.
#[derive(Clone, Copy)]
struct Row {
    name: &'static str,
    shape: &'static [usize],
    activation: &'static str,
    /// The keys of each convolution.
    convs: [&'static str; 3],
    /// The index that an average pool takes in the list of layers.
    pool: Option<usize>,
    /// The sites that each activation acts on.
    sites: [usize; 3],
    /// The most that it may take, in times ReLU's.
    target: Option<f64>,
}

const RELU: Row = Row {
    name: "relu",
    shape: &[16, 16],
    activation: "relu",
    convs: ["kernel = 3"; 3],
    pool: None,
    sites: [256; 3],
    target: None,
};

fn rows() -> Vec<Row> {
    let activation = |name, most| Row { name, activation: name, target: Some(most), ..RELU };
    let shaped = |name, shape: &'static [usize]| Row { name, shape, sites: [shape.iter().product(); 3], ..RELU };
    let keyed = |name, keys| Row { name, convs: [keys; 3], ..RELU };
    let geometries = [
        shaped("1-D, 256", &[256]),
        shaped("3-D, 4 × 8 × 8", &[4, 8, 8]),
        shaped("odd size, 17 × 15", &[17, 15]),
        shaped("odd size, 7 × 7", &[7, 7]),
        Row {
            name: "stride 2",
            convs: ["kernel = 3", "kernel = 3, stride = 2", "kernel = 3"],
            sites: [256, 64, 64],
            ..RELU
        },
        keyed("dilation 2", "kernel = 3, dilation = 2"),
        keyed("offsets, a cross", CROSS),
        keyed("kernel 5", "kernel = 5"),
        keyed("circular padding", "kernel = 3, padding = 'circular'"),
        Row { sites: [196, 144, 100], ..keyed("valid padding", "kernel = 3, padding = 'valid'") },
        keyed("biases", "kernel = 3, bias_var = 0.1"),
        Row { name: "pool before the activation", pool: Some(3), sites: [256, 64, 64], ..RELU },
        Row { name: "pool after the activation", pool: Some(4), sites: [256, 256, 64], ..RELU },
    ];
    let (closed, integrated) =
        (CLOSED_FORMS.map(|name| activation(name, 3.0)), INTEGRATED.map(|name| activation(name, 20.0)));
    [&closed[..], &integrated, &geometries].concat()
}

impl Row {
    fn network(&self, flatten: bool) -> String {
        let plain = |kind: &str| format!("{{ type = '{kind}' }}");
        let stage =
            |keys| [format!("{{ type = 'conv', channels = 8, weight_var = 2.0, {keys} }}"), plain(self.activation)];
        let mut layers: Vec<String> = self.convs.into_iter().flat_map(stage).collect();
        if let Some(index) = self.pool {
            layers.insert(index, "{ type = 'avg_pool', window = 2 }".into());
        }
        layers.extend([
            plain(if flatten { "flatten" } else { "global_avg_pool" }),
            "{ type = 'dense', channels = 1 }".into(),
        ]);
        format!("input = {{ channels = 3, shape = {:?} }}\nlayers = [{}]\n", self.shape, layers.join(", "))
    }

    /// The moments that one entry takes: with pooling, one for every pair of sites.
    fn moments(&self, flatten: bool) -> f64 {
        self.sites.iter().map(|&sites| if flatten { sites } else { sites * sites }).sum::<usize>() as f64
    }
}

pub(super) fn run(bench: &Bench, args: &Args) -> Result<()> {
    let mut rows = rows();
    // A pool before a flatten needs pairs of sites, so ReLU's row would be no yardstick for it.
    rows.retain(|row| !(args.flatten && row.pool.is_some()));
    rows.retain(|row| args.words.is_empty() || args.words.iter().any(|word| row.name.contains(word)));
    ensure!(!rows.is_empty(), "no row is named by {:?}; try tanh or padding", args.words);
    let scratch = bench.shell.create_temp_dir()?;
    let network = scratch.path().join("network.toml");

    println!(
        "| case | f32, µs | f64, µs | f32 over ReLU | f64 over ReLU | per moment, f32 | per moment, f64 | target | path |"
    );
    println!("| --- | ---: | ---: | ---: | ---: | ---: | ---: | --- | --- |");
    let mut yardstick = None;
    for row in [RELU].into_iter().chain(rows) {
        bench.shell.write_file(&network, row.network(args.flatten))?;
        let time = |precision| {
            Case { threads: 1, ..Case::new(bench, &network, precision) }.lasting(args.seconds, args.repeats)
        };
        let [single, double] = PRECISIONS.map(time);
        let (single, double) = (single?, double?);
        let times = [single.per_entry(), double.per_entry()];
        let relu = *yardstick.get_or_insert(times);
        let ratios = [times[0] / relu[0], times[1] / relu[1]];
        let per_moment = ratios.map(|ratio| ratio * RELU.moments(args.flatten) / row.moments(args.flatten));
        let figures: Vec<_> =
            [times.map(|time| 1e6 * time), ratios, per_moment].concat().iter().map(|x| format!("{x:.2}")).collect();
        let judge = |most: f64| format!("{most}: {}", verdict(ratios.iter().all(|&ratio| ratio <= most)));
        let path = if single.path == double.path { single.path } else { format!("{}; {}", single.path, double.path) };
        println!("| {} | {} | {} | {path} |", row.name, figures.join(" | "), row.target.map_or("none".into(), judge));
    }
    println!(
        "\nTimes are per entry, on one thread. \"Per moment\" is the ratio to ReLU at equal counts of activation moments."
    );
    Ok(())
}
