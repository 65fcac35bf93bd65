//! Builds a network in code, lists its stages, and draws outputs from its prior.

use cnn_arch::{Architecture, Batch, Builtin, Inputs, Layer, Network, Padding, Shape, Weights, Window};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let layers = vec![
        Layer::conv(Window::new(&[3, 3], Padding::Same), Weights::new(16, 2.0, 0.0)),
        Layer::activation(Builtin::Relu),
        Layer::GlobalAvgPool,
        Layer::Dense(Weights::new(1, 2.0, 0.0)),
    ];
    let arch = Architecture::new(Shape::new(1, &[6, 6]), layers)?;
    for (stage, number) in arch.stages().iter().zip(1..) {
        println!("stage {number}: output {}, {} parameters", stage.output(), stage.parameters().len());
    }

    let two_images = Inputs::new(arch.input(), (0..72).map(|i| f64::from(i * i).sin()).collect())?;
    let (batch, mut network, mut rng) = (Batch::new(&arch, &two_images), Network::new(&arch), cnn_arch::seeded(0));
    for draw in 1..=3 {
        let weights: Vec<f64> = arch.draw_weights(&mut rng);
        println!("draw {draw}: {:.3?}", network.forward(&weights, &batch));
    }
    Ok(())
}
