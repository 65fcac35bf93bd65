//! Ctrl-C and SIGTERM: the first signal asks the work to stop at its next report of progress, and the second ends the
//! process at once, unless that would leave a temporary file behind.

use std::ffi::c_int;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use cnn_arch::Cancelled;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{SigId, flag, low_level};

/// The exit status that shells give a process ended by Ctrl-C. SIGTERM gets it too.
pub const STATUS: u8 = 130;

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Fails once a signal has come.
pub fn check() -> Result<(), Cancelled> {
    if REQUESTED.load(Ordering::Relaxed) { Err(Cancelled) } else { Ok(()) }
}

/// The signals that are being caught.
#[derive(Default)]
pub struct Signals {
    caught: &'static [c_int],
    /// Whether the next signal ends the process.
    is_armed: Arc<AtomicBool>,
    arming: Mutex<Arming>,
}

#[derive(Default)]
struct Arming {
    /// The handlers that set `is_armed`. There are none while there are `holds`.
    handlers: Vec<SigId>,
    holds: usize,
}

impl Signals {
    /// Starts to catch Ctrl-C, and the SIGTERM that Slurm and `kill` send.
    pub fn listen() -> io::Result<Self> {
        // Caught, the signal for passing `ulimit -f` becomes an error of the write, which is reported and cleaned up.
        #[cfg(unix)]
        flag::register(signal_hook::consts::SIGXFSZ, Arc::default())?;
        let signals = Self { caught: &[SIGINT, SIGTERM], ..Self::default() };
        for &signal in signals.caught {
            // Handlers run in the order of registration, so this one sees only what an earlier signal has armed.
            flag::register_conditional_shutdown(signal, STATUS.into(), Arc::clone(&signals.is_armed))?;
            flag::register(signal, Arc::clone(&REQUESTED))?;
        }
        let handlers = signals.register_arming()?;
        Ok(Self { arming: Mutex::new(Arming { handlers, holds: 0 }), ..signals })
    }

    /// Until [`Self::release_exit`], no number of signals ends the process: they only ask it to stop.
    pub fn hold_exit(&self) {
        let mut arming = self.arming.lock().unwrap_or_else(PoisonError::into_inner);
        arming.holds += 1;
        for handler in arming.handlers.drain(..) {
            low_level::unregister(handler);
        }
        self.is_armed.store(false, Ordering::SeqCst);
    }

    /// Ends one hold.
    pub fn release_exit(&self) {
        let mut arming = self.arming.lock().unwrap_or_else(PoisonError::into_inner);
        arming.holds -= 1;
        if arming.holds == 0 {
            // Registering fails only for a signal that is not caught yet.
            arming.handlers = self.register_arming().unwrap_or_default();
            self.is_armed.fetch_or(check().is_err(), Ordering::SeqCst);
        }
    }

    fn register_arming(&self) -> io::Result<Vec<SigId>> {
        self.caught.iter().map(|&signal| flag::register(signal, Arc::clone(&self.is_armed))).collect()
    }
}
