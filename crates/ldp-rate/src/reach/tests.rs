//! Nothing that `simulate` produces is ever called unreachable.

use bnn_numerics::{Stream, fill_normal, stream};
use cnn_arch::{Activation, Architecture, Batch, Builtin, Inputs, Silent};
use faer::MatRef;
use gp_kernel::{SimulationOptions, Space, simulate};
use rand::RngExt;

use super::*;
use crate::goal::MatchKernel;
use crate::path::Hints;
use crate::{BuiltinStatistic, Event, RateOptions, Side, Statistic};

const NETWORKS: u64 = 120;
const DRAWS: usize = 3;

fn pick<T: Copy>(rng: &mut Stream, choices: &[T]) -> T {
    choices[rng.random_range(0..choices.len())]
}

/// Narrow layers, saturating or vanishing variances, depth, masks and pooling.
fn awkward_network(rng: &mut Stream) -> String {
    let sites = pick(rng, &[1, 1, 3]);
    let variance = pick(rng, &[0.1, 1.0, 25.0]);
    let bias = pick(rng, &[0.0, 0.0, 1.0]);
    let usual = pick(rng, Builtin::ALL);
    let hidden = pick(rng, if sites == 1 { &[1, 2, 3, 10] } else { &[1, 2] });
    let mut layers = String::new();
    for stage in 0..=hidden {
        let activation = if rng.random_bool(0.7) { usual } else { pick(rng, Builtin::ALL) };
        if stage > 0 {
            layers += &format!("{{type='{}'}},", activation.name());
        }
        if stage > 0 && sites > 1 && rng.random_bool(0.3) {
            layers += &format!("{{type='{}_pool', window=2, stride=1, padding='same'}},", pick(rng, &["avg", "max"]));
        }
        let kind = match sites {
            1 => "type='dense'".into(),
            _ => format!("type='conv', kernel={}, padding='{}'", pick(rng, &[1, 3]), pick(rng, &["same", "circular"])),
        };
        let channels = if stage < hidden { pick(rng, &[1, 2, 3, 16]) } else { 1 };
        layers += &format!("{{{kind}, channels={channels}, weight_var={variance}, bias_var={bias}}},");
    }
    let shape = if sites == 1 { String::new() } else { sites.to_string() };
    format!("input={{channels={}, shape=[{shape}]}}\nlayers=[{layers}]", pick(rng, &[1, 3]))
}

/// Inputs of which the last may be 0, or equal, opposite or very near to the first.
fn awkward_inputs(arch: &Architecture, rng: &mut Stream) -> Inputs {
    let size = arch.input().values();
    let count = if arch.input().sites() == 1 { pick(rng, &[1, 2, 3, 8]) } else { pick(rng, &[1, 2]) };
    let mut values = vec![0.0; count * size];
    fill_normal(rng, &mut values);
    let (first_share, own_share) =
        pick(rng, &[(0.0, 1.0), (0.0, 1.0), (0.0, 0.0), (1.0, 0.0), (-1.0, 0.0), (1.0, 1e-7)]);
    for index in (0..size).filter(|_| count > 1) {
        let last = (count - 1) * size + index;
        values[last] = first_share * values[index] + own_share * values[last];
    }
    Inputs::new(arch.input(), values).unwrap()
}

fn proof<T>(verdict: &Verdict<T>) -> Option<&str> {
    match verdict {
        Verdict::Open(_) => None,
        Verdict::Settled(rate) => rate.unreachable.as_deref(),
    }
}

#[test]
fn nothing_that_is_simulated_is_called_unreachable() {
    for seed in 0..NETWORKS {
        let rng = &mut stream(seed, "awkward networks", 0);
        let text = awkward_network(rng);
        let arch = Architecture::from_toml(&text).unwrap();
        let inputs = awkward_inputs(&arch, rng);
        let mut options = SimulationOptions::new(DRAWS, seed);
        options.space = pick(rng, &[Space::Kernel, Space::Weight]);
        options.keep_kernels = true;
        options.keep_outputs = true;
        let drawn = simulate(&arch, &inputs, options, &Silent).unwrap();

        let options = RateOptions { effort: 0.01, ..RateOptions::default() };
        let mut chain = Chain::new(&arch, &inputs, None, options, &Silent).unwrap();
        let first = Span::of(Batch::<f64>::new(&arch, &inputs).features(), 0.0).unwrap();
        let sites = arch.output().sites();
        let rows = sites * inputs.count();
        let about = format!("seed {seed}: {text}");
        for (kernel, output) in drawn.kernels.chunks_exact(rows * rows).zip(drawn.outputs.chunks_exact(rows)) {
            let output = Mat::from_fn(rows, 1, |row, _| output[row % inputs.count() * sites + row / inputs.count()]);
            assert_eq!(proof(&output_verdict(&chain, &first, output.as_ref()).unwrap()), None, "{about}");

            let kernel = MatRef::from_row_major_slice(kernel, rows, rows);
            let verdict = target_verdict(&chain, &first, kernel).unwrap();
            assert_eq!(proof(&verdict), None, "{about}");
            // A closed form's solver can find a proof of its own.
            if let Verdict::Open(OpenTarget { excess, is_resolved: true }) = verdict
                && chain.layers.len() == 1
                && chain.is_exact()
            {
                let mut goal = MatchKernel::new(&mut chain.layers[0], &excess).unwrap();
                assert_eq!(chain.solve(&mut goal, &Hints::default()).unwrap().rate.unreachable, None, "{about}");
            }

            use BuiltinStatistic::*;
            for statistic in [Trace, TopEigenvalue, Entry(0, rows - 1), Correlation(0, rows - 1)] {
                for side in [Side::Above, Side::Below] {
                    let event = Event::new(&statistic, side, statistic.value(kernel));
                    let verdict = event_verdict(&chain, &chain.channels, &event).unwrap();
                    assert_eq!(proof(&verdict), None, "{statistic:?} {side:?}, {about}");
                }
            }
        }
    }
}
