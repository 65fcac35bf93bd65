//! Ctrl-C: the first asks the work to stop at its next report of progress, and the second ends the process at once.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use cnn_arch::Cancelled;
use signal_hook::consts::SIGINT;
use signal_hook::flag;

/// The exit status that shells give a process ended by SIGINT.
pub const STATUS: u8 = 130;

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Starts to catch Ctrl-C.
pub fn listen() -> io::Result<()> {
    // Caught, the signal for passing `ulimit -f` becomes an error of the write, which is reported and cleaned up.
    #[cfg(unix)]
    flag::register(signal_hook::consts::SIGXFSZ, Arc::default())?;
    // Handlers run in this order, so the first sees only the flag of an earlier signal.
    flag::register_conditional_shutdown(SIGINT, STATUS.into(), Arc::clone(&REQUESTED))?;
    flag::register(SIGINT, Arc::clone(&REQUESTED)).map(drop)
}

/// Fails once Ctrl-C has been pressed.
pub fn check() -> Result<(), Cancelled> {
    if REQUESTED.load(Ordering::Relaxed) { Err(Cancelled) } else { Ok(()) }
}
