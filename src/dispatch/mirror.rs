//! What a peer that mirrors a table gets of an event about one of its rows.

use super::prepare::Unsent;
use crate::outbox::endpoint::Settings;
use crate::probe::planted_bug;
use crate::tables::captures::StoredCapture;
use crate::tables::deliveries::MirroredAs;
use crate::tables::mirrors;
use crate::{Result, Tx};

pub(super) fn is_among(captures: &[StoredCapture], settings: &Settings) -> bool {
    let mirror = &settings.peer().mirror;
    captures.iter().any(|capture| mirror.iter().any(|table| table.eq_ignore_ascii_case(&capture.table)))
}

/// Takes what the filter said of the event, and notes whether the peer has the row from now on. Returns why nothing is
/// sent, or in what form.
pub(crate) fn follow_row(
    tx: &Tx<'_>,
    (endpoint, aggregate): (i64, i64),
    event_type: &str,
    unsent: Option<Unsent>,
) -> Result<(Option<Unsent>, Option<MirroredAs>)> {
    if !event_type.ends_with(".deleted") {
        match unsent {
            None => return mirrors::set_has_row(tx, endpoint, aggregate, true).and(Ok((None, None))),
            Some(Unsent::Filtered) => {}
            Some(_) => return Ok((unsent, None)),
        }
    }
    planted_bug!(KeepWhatLeaves => return Ok((unsent, None)));
    planted_bug!(DeleteEverywhere => return Ok((None, Some(MirroredAs::Deleted))));
    if !mirrors::has_row(tx, endpoint, aggregate)? {
        return Ok((Some(Unsent::Filtered), None));
    }
    mirrors::set_has_row(tx, endpoint, aggregate, false)?;
    Ok((None, unsent.map(|_| MirroredAs::Deleted)))
}
