//! An event as a SQL insert, for a transaction of another library.

use super::event::{Event, Payload};
use crate::{Error, Result, clock};

const INSERT: &str = "INSERT INTO sealpost_outbox (
    type, payload, version, aggregate_type, aggregate_id, correlation_id, traceparent, key, delay_seconds, only_to,
    restart, send_at
) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)";

impl Event {
    /// The statement that emits this event, and the values to bind to it in order, each as text or null.
    ///
    /// It is for a transaction of sqlx, diesel or another library. The file checks the event's rules when the
    /// statement runs, and a refusal rolls that transaction back.
    ///
    /// ```
    /// # use sealpost::rusqlite::{Connection, params_from_iter};
    /// # let connection = Connection::open_in_memory()?;
    /// # connection.execute_batch(&sealpost::ops::schema().join("\n"))?;
    /// let (sql, values) = sealpost::Event::new("order.created", [42]).aggregate("order", 42).to_insert()?;
    /// connection.execute(sql, params_from_iter(values))?;
    /// # Ok::<(), sealpost::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if the payload cannot be written as JSON. Do not commit the transaction then.
    pub fn to_insert(&self) -> Result<(&'static str, Vec<Option<String>>)> {
        let Payload::Json(payload) = &self.payload else {
            return Err(Error::invalid(
                format!("the payload of {:?} cannot be written as JSON", self.event_type),
                "give its maps text keys, and check its Serialize implementation",
            ));
        };
        let (aggregate_type, aggregate_id) = self.aggregate.clone().unzip();
        let values = vec![
            Some(self.event_type.clone()),
            Some(payload.clone()),
            Some(self.version.to_string()),
            aggregate_type,
            aggregate_id,
            self.correlation_id.clone(),
            self.traceparent.clone(),
            self.key.clone(),
            Some(format!("{:.3}", self.delay.as_secs_f64())),
            self.target.clone(),
            self.restart.then(|| "1".to_owned()),
            self.at.map(clock::rfc3339),
        ];
        Ok((INSERT, values))
    }
}
