//! What the shim tells the user: each message once on stderr, and a log if `CUDA_SHIM_LOG` asks for one.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::Once;

use parking_lot::Mutex;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

/// Bounds the memory that a program with endless different errors costs.
const MESSAGES_REMEMBERED: usize = 1000;

pub fn tell_once(message: &str) {
    static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut told = TOLD.lock();
    if told.len() < MESSAGES_REMEMBERED && told.insert(message.to_owned()) {
        // The program may have closed stderr.
        io::stderr().write_all(format!("cuda-shim: {message}\n").as_bytes()).ok();
    }
}

#[inline]
pub fn start_log() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let Some(filter) = std::env::var("CUDA_SHIM_LOG").ok().filter(|filter| !filter.is_empty()) else { return };
        match parse_filter(&filter) {
            Ok(targets) => tracing_subscriber::registry().with(Lines).with(targets).init(),
            Err(cause) => tell_once(&format!("CUDA_SHIM_LOG is ignored: {cause}. Try `info` or `trace`.")),
        }
    });
}

/// To `tracing` any unknown word names a module, and `1` means errors only. Both would log nothing, without a word.
fn parse_filter(filter: &str) -> Result<Targets, String> {
    let targets = filter.parse::<Targets>().map_err(|cause| cause.to_string())?;
    let is_ours = |target: &str| ["cuda_shim", "hip_backend", "jit"].iter().any(|name| target.starts_with(name));
    let is_understood =
        filter != "1" && (targets.default_level().is_some() || targets.iter().any(|(name, _)| is_ours(name)));
    if is_understood { Ok(targets) } else { Err(format!("`{filter}` selects nothing")) }
}

/// The stock layer keeps a buffer in thread-local storage, and panics on a call from an exit handler.
struct Lines;

impl<S: tracing::Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &tracing::Event, _: Context<S>) {
        let mut line = String::new();
        SystemTime.format_time(&mut Writer::new(&mut line)).ok();
        // A program's children share its stderr.
        line += &format!(" [{}] {:>5} {}: ", std::process::id(), event.metadata().level(), event.metadata().target());
        DefaultFields::new().format_fields(Writer::new(&mut line), event).ok();
        io::stderr().write_all((line + "\n").as_bytes()).ok();
    }
}
