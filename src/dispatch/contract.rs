//! What a contract does to an event on its way out: it is judged, and then loses its personal fields.

use std::sync::Arc;

use rusqlite::Connection;

use crate::Result;
use crate::document::Envelope;
use crate::outbox::contract::stored::StoredContract;
use crate::outbox::contract::{OnBreach, personal};
use crate::outbox::endpoint::Settings;
use crate::tables::contracts;
use crate::tables::events::{self, RoutedEvent};

/// sealpost writes these payloads itself, and they hold no customer's data.
const OWN_TYPES: [&str; 2] = ["sealpost.alert.fired", "sealpost.alert.resolved"];

impl RoutedEvent {
    /// A forwarded event of another sealpost is still in that one's envelope, and its contract is about the inside.
    fn envelope_inside(&self) -> Option<Envelope<'_>> {
        Envelope::parse(self.forwarded.as_ref().and(self.payload.as_ref())?)
    }

    pub(crate) fn broken_rule(&self, contract: Option<&StoredContract>) -> Option<String> {
        let forwarded_as = self.forwarded.as_ref().map(|(content_type, _)| content_type.as_str());
        contract?.judge(self.version, forwarded_as, self.payload.as_ref()?)
    }

    /// Stops an event whose breach is to be quarantined, and takes out what the endpoint must not get.
    pub(crate) fn obey(
        &mut self,
        contract: Option<&StoredContract>,
        breach: Option<&str>,
        settings: &Settings,
    ) -> Result<(), String> {
        let version = || self.envelope_inside().map_or(self.version, |envelope| envelope.version);
        match (contract.map(|contract| &contract.row), breach) {
            (Some(row), Some(rule)) if row.on_breach == OnBreach::Quarantine => {
                Err(format!("it breaks the contract that {} owns: {rule}", row.owner))
            }
            (Some(row), _) if !settings.personal_data && !row.schemas.contains_key(&version()) => Err(format!(
                "the endpoint takes no personal data, and no schema says what version {} holds; add one, then retry",
                version()
            )),
            // The breach may be a personal field that has been renamed or moved.
            (Some(row), Some(rule)) if !settings.personal_data && !row.personal.is_empty() => Err(format!(
                "the endpoint takes no personal data, and the event breaks the contract that says where that is: {rule}"
            )),
            (row, _) => self.withhold(row.map(|row| row.personal.as_slice()), settings),
        }
    }

    /// `paths` is `None` for a type with no contract.
    pub(crate) fn withhold(&mut self, paths: Option<&[String]>, settings: &Settings) -> Result<(), String> {
        match (paths, &self.payload) {
            _ if settings.personal_data => Ok(()),
            (None, _) if OWN_TYPES.contains(&self.event_type.as_str()) => Ok(()),
            (None, _) => {
                Err("the endpoint takes no personal data, and no contract says what is personal in this type; \
                              add one, then retry"
                    .to_owned())
            }
            (Some([]), _) | (_, None) => Ok(()),
            (Some(paths), Some(payload)) => {
                let rest = match self.envelope_inside() {
                    Some(_) => personal::withhold_inside(payload, paths),
                    None => personal::withhold(payload, paths),
                };
                let rest =
                    rest.ok_or("its personal fields cannot be withheld, since its payload cannot be read as JSON")?;
                self.payload = Some(Arc::new(rest));
                Ok(())
            }
        }
    }
}

/// An event as an endpoint's filter and template may see it, or else a reason for quarantine.
pub(crate) fn load_for(
    connection: &Connection,
    position: i64,
    settings: &Settings,
) -> Result<Result<RoutedEvent, String>> {
    let mut event = events::load(connection, position)?;
    let paths = if settings.personal_data { None } else { contracts::personal(connection, &event.event_type)? };
    Ok(event.withhold(paths.as_deref(), settings).map(|()| event))
}
