//! Logs, on standard error.

use std::io::{self, Write};

use tracing_subscriber::EnvFilter;

use crate::output;

/// `SEALPOST_LOG` overrides the level, in the syntax of `RUST_LOG`.
pub fn start(level: &str) {
    let filter = EnvFilter::try_from_env("SEALPOST_LOG").or_else(|_| EnvFilter::try_from_default_env());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter.unwrap_or_else(|_| EnvFilter::new(level)))
        .with_target(false)
        .with_ansi(false)
        .with_writer(|| OneLine);
    // Not `init`, which would let in the `log` crate's records: ureq's hold every byte sent, credentials included.
    tracing::subscriber::set_global_default(logs.finish()).ok();
}

/// Gets each record in one write, and keeps it to one line whatever its fields hold.
struct OneLine;

impl Write for OneLine {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        output::note(String::from_utf8_lossy(record).trim_end());
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
