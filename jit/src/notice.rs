//! Tells someone at a terminal why their program has paused.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

const DELAY: Duration = Duration::from_secs(2);

/// Shows its text unless it is dropped soon.
pub struct Notice {
    _cancel: mpsc::Sender<()>,
}

impl Notice {
    pub fn if_slow(text: impl FnOnce() -> String) -> Option<Self> {
        let (text, (_cancel, cancelled)) = (io::stderr().is_terminal().then(text)?, mpsc::channel());
        let show = move || {
            if cancelled.recv_timeout(DELAY) == Err(RecvTimeoutError::Timeout) {
                writeln!(io::stderr(), "cuda-shim: {text}").ok();
            }
        };
        std::thread::Builder::new().name("cuda-shim-notice".into()).spawn(show).ok().map(|_| Self { _cancel })
    }
}
