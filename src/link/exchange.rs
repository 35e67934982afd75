//! What a request and an answer hold: a line of JSON and perhaps a batch, compressed together.
//!
//! Fields that a reader does not know are ignored, so one can be added without a new version.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::batch::Batch;
use super::denial::Denial;
use crate::clock::Millis;
use crate::limits::link::{COLUMNS_BYTES, EXCHANGE_BYTES, HEAD_BYTES};
use crate::tables::peer_quarantine::{AskedRepair, Item};
use crate::tables::peers::{LogOffset, Report};
use crate::{Error, Result, Store};

/// Where one side stands. Both say it in every exchange.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct State {
    #[serde(rename = "release")]
    pub(crate) software_version: String,
    pub(crate) time: Millis,
    /// How far the other side has acknowledged this one's log.
    pub(crate) acked: LogOffset,
    /// What it has of the other side's log, the latest first.
    pub(crate) have: Vec<LogOffset>,
    /// Changes when it finds that it has gone back in time.
    pub(crate) rewind: i64,
    /// The names of the captures that it mirrors to the other side.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) mirrors: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Request {
    /// A hub takes a request only if it has the hub's challenge, and a higher count than the caller's last.
    pub(crate) challenges: Vec<i64>,
    pub(crate) caller: i64,
    pub(crate) count: i64,
    pub(crate) machine: i64,
    /// The largest batch to answer with, in bytes. 0 asks for none.
    pub(crate) want: usize,
    /// How long the hub may hold the request while it has none, in milliseconds.
    pub(crate) wait: u32,
    pub(crate) report: Report,
    /// Sent when it has changed, and only to a hub that has told its terms: an older one refuses so long a head.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) quarantine: Option<Vec<Item>>,
    /// The id of each repair in the last answer, and why it was refused if it was.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) repaired: Vec<(String, Option<String>)>,
    pub(crate) state: State,
}

/// What a hub asks of a box.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Terms {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) accept: Option<Vec<String>>,
    /// Only in the answer to a poll.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) repairs: Vec<AskedRepair>,
    /// Only in the answer to a join with a group's code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) group: Option<String>,
    /// Only in the answer to a join: the hub has no trace of the event that the box says it delivered last.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_lost: bool,
}

/// A box whose nonce ends in this is answered with the terms too, on a line after its name.
pub(super) const ASKS_FOR_TERMS: &[u8] = b"terms";
/// A nonce's random start. A box that joins again follows it with its former name and its last event's id, as JSON.
pub(super) const NONCE_BYTES: usize = 16;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Answer {
    /// Set if the hub could not rule out a replay. It has ignored the request, which must come again with this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) challenge: Option<i64>,
    /// Whether the request's batch is on the hub's disk.
    pub(crate) stored: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) terms: Option<Terms>,
    pub(crate) state: State,
}

/// A number for a run, a caller or the like. It has 53 bits, which any language reads exactly from JSON.
pub(super) fn number_from(text: &str) -> i64 {
    let digest = Sha256::digest(text);
    (i64::from_be_bytes(std::array::from_fn(|at| digest[at])) & ((1 << 53) - 1)).max(1)
}

pub(super) fn random_number(store: &Store) -> i64 {
    number_from(&store.random().id(store.now()))
}

pub(crate) fn encode(head: &impl Serialize, batch: Option<&Batch>) -> Result<Vec<u8>> {
    let write = || -> io::Result<_> {
        let mut plain = serde_json::to_vec(head)?;
        plain.push(b'\n');
        batch.map_or(Ok(()), |batch| batch.write(&mut plain))?;
        let mut compressed = DeflateEncoder::new(Vec::new(), Compression::default());
        compressed.write_all(&plain)?;
        compressed.finish()
    };
    write().map_err(|error| Error::io("cannot write an exchange", error))
}

pub(crate) fn decode<Head: DeserializeOwned>(content: &[u8]) -> Result<(Head, Option<Batch>), Denial> {
    let mut plain = Vec::new();
    DeflateDecoder::new(content)
        .take(EXCHANGE_BYTES as u64 + 1)
        .read_to_end(&mut plain)
        .map_err(|_| Denial::Damaged)?;
    if plain.len() > EXCHANGE_BYTES {
        return Err(Denial::TooLarge);
    }
    let (head, rest) = line(&plain, HEAD_BYTES)?;
    let head = serde_json::from_slice(head).map_err(|_| Denial::Damaged)?;
    if rest.is_empty() {
        return Ok((head, None));
    }
    let (columns, bodies) = line(rest, COLUMNS_BYTES)?;
    Ok((head, Some(Batch::read(columns, bodies).ok_or(Denial::Damaged)?)))
}

/// JSON takes several times its size once it is parsed, so each line has a limit of its own.
fn line(bytes: &[u8], limit: usize) -> Result<(&[u8], &[u8]), Denial> {
    match bytes.iter().position(|byte| *byte == b'\n') {
        Some(end) if end > limit => Err(Denial::TooLarge),
        Some(end) => Ok((&bytes[..end], &bytes[end + 1..])),
        None => Err(Denial::Damaged),
    }
}
