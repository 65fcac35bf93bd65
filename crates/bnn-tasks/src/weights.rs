//! The weights of one finite network, under the names that its stages give them.

use std::path::PathBuf;

use bnn_io::weights::{self, Tensor, Tensors};
use bnn_io::{Result, Source};

use crate::files::{NamedPaths, OutputFile};
use crate::session::Session;
use crate::{Context, Network, Outcome};

/// The parameters, their tensors, and those as the bytes of a file, twice.
const BYTES_PER_PARAMETER: f64 = 32.0;

/// Asks for a network's tensors, stage by stage.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The layers.
    pub network: Network,
    /// The tensors to match to its stages. `None` draws them from the prior.
    pub weights: Option<Source<Tensors>>,
    /// Where to save them, as safetensors.
    pub out: Option<PathBuf>,
}

impl Request {
    /// Draws from the prior, and saves nothing.
    pub fn new(network: impl Into<Network>) -> Self {
        Self { network: network.into(), weights: None, out: None }
    }

    /// Reads or draws the weights.
    pub fn run(&self, context: &Context) -> Result<Outcome<Vec<Tensor>>> {
        let paths = NamedPaths::default().source("arch", &self.network.arch).source("weights", &self.weights);
        Session::run(context, paths, |session| self.work(session))
    }

    fn work(&self, session: &Session) -> Result<Vec<Tensor>> {
        let out = OutputFile::check_optional("out", self.out.as_deref(), &session.files)?;
        let arch = self.network.load()?;
        let count = arch.parameter_count();
        let job = format!("a network of {count} parameters");
        session.host.require_memory(BYTES_PER_PARAMETER * count as f64, &job, "use a smaller ⟦width⟧")?;
        let parameters = match &self.weights {
            Some(source) => {
                let loaded = weights::read(source, &arch, &session.host)?;
                session.warn_of_files(loaded.warnings);
                loaded.parameters
            }
            None => arch.draw_weights(&mut cnn_arch::seeded(session.seed)),
        };
        if let Some(out) = out {
            out.write(|writer| weights::write(writer, &arch, &parameters))?;
        }
        Ok(weights::tensors(&arch, &parameters))
    }
}
