//! Files and payloads named on the command line.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use crate::failure::{Failure, Result};

/// The most that any payload or body limit can be raised to, so nothing larger is worth reading.
pub const BODY_BYTES: u64 = 66 << 20;
/// Parsing takes many times a config's size in memory.
pub const CONFIG_BYTES: u64 = 1 << 20;

/// A file's bytes, or standard input's for `-`. `limit` is a whole number of MiB.
pub fn bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let unreadable = |error| {
        Failure::usage(format!("cannot read {}: {error}", path.display()), "check the path, and that you may read it")
    };
    let (reader, size): (Box<dyn Read>, _) = if path == "-" {
        (Box::new(io::stdin()), 0)
    } else {
        (Box::new(File::open(path).map_err(unreadable)?), path.metadata().map_err(unreadable)?.len())
    };
    let mut bytes = Vec::new();
    if size <= limit {
        reader.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    }
    if size.max(bytes.len() as u64) > limit {
        return Err(Failure::usage(
            format!("{} is over the limit of {} MiB", path.display(), limit >> 20),
            "check that this is the right file",
        ));
    }
    Ok(bytes)
}

/// A file's text, without the byte order mark that Windows editors put first.
pub fn text(path: &Path, limit: u64) -> Result<String> {
    let text = String::from_utf8(bytes(path, limit)?).map_err(|error| {
        let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
        Failure::usage(format!("{}, line {line}: the text is not UTF-8", path.display()), "save the file as UTF-8")
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The number of the line that holds the byte at `offset`.
pub fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}

/// An event's payload: an argument, a file or a pipe.
#[derive(clap::Args)]
pub struct Payload {
    /// The payload as JSON, or @PATH for a file [default: standard input]
    #[arg(value_name = "JSON", allow_negative_numbers = true)]
    payload: Option<String>,
    /// Read the payload from a file
    #[arg(long, short, value_name = "PATH", conflicts_with = "payload")]
    file: Option<PathBuf>,
}

impl Payload {
    /// The text without the white space around it. Emitting checks that it is JSON.
    pub fn read(&self) -> Result<String> {
        let missing =
            || Failure::usage("there is no payload", "give JSON such as '{\"id\": 42}', or a file that holds it");
        let path = match (self.payload.as_deref(), &self.file) {
            (_, Some(path)) => path,
            (None, _) if io::stdin().is_terminal() => return Err(missing()),
            (None | Some("-"), _) => Path::new("-"),
            (Some(argument), _) => match argument.strip_prefix('@') {
                Some(path) => Path::new(path),
                None => return Ok(argument.trim().to_owned()),
            },
        };
        Some(text(path, BODY_BYTES)?.trim().to_owned()).filter(|text| !text.is_empty()).ok_or_else(missing)
    }
}

/// Reads `order/42` or `order:42`, for clap.
pub fn aggregate(text: &str) -> Result<(String, String), &'static str> {
    let (kind, id) = text.split_once(['/', ':']).ok_or("write the type and the id, such as order/42")?;
    Ok((kind.to_owned(), id.to_owned()))
}

/// Reads `Name: value`, for clap.
pub fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once([':', '=']).ok_or("write the name and the value, such as 'X-Shop: north'")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}
