//! The subject of one message: the endpoint's, with its fields filled.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::text::excerpt;
use crate::transport::Delivery;
use crate::transport::template::{self, TemplatePart};
use crate::{Error, Result, limits};

pub(super) const DEFAULT: &str = "outbox.event.{aggregate.type}";
/// Stands for the aggregate of an event that has none.
const NO_AGGREGATE: &str = "_";
/// Dots, wildcards and spaces are among these, so a value is always part of one token.
const IN_VALUE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub(in crate::transport) struct SubjectTemplate(Vec<TemplatePart>);

impl SubjectTemplate {
    pub(in crate::transport) fn new(template: &str) -> Result<Self> {
        let parts = template::parse("subject", template)?;
        let sample: String =
            parts.iter().map(|part| if let TemplatePart::Text(text) = part { text } else { "x" }).collect();
        if !is_valid(&sample) || sample.contains(['*', '>']) {
            return Err(Error::invalid(
                format!("subject {:?} cannot be published to", excerpt(template.as_bytes())),
                format!(
                    "write words between dots, with no space or wildcard, in at most {} bytes, such as {DEFAULT:?}",
                    limits::SUBJECT_BYTES
                ),
            ));
        }
        Ok(Self(parts))
    }

    /// The error is a reason for quarantine.
    pub(in crate::transport) fn of(&self, delivery: &Delivery) -> Result<String, String> {
        let mut subject = String::new();
        for part in &self.0 {
            match part {
                TemplatePart::Text(text) => subject.push_str(text),
                TemplatePart::Field(field) if field.name.starts_with("aggregate.") && delivery.aggregate.is_none() => {
                    subject.push_str(NO_AGGREGATE);
                }
                TemplatePart::Field(field) => subject.extend(utf8_percent_encode(&field.value(delivery)?, IN_VALUE)),
            }
        }
        if subject.len() > limits::SUBJECT_BYTES {
            return Err(format!("with the event's fields, the subject is over {} bytes", limits::SUBJECT_BYTES));
        }
        Ok(subject)
    }
}

/// Wildcards are allowed.
pub(super) fn is_valid(subject: &str) -> bool {
    subject.len() <= limits::SUBJECT_BYTES
        && !subject.split('.').any(str::is_empty)
        && !subject.contains(|c: char| c.is_whitespace() || c.is_control())
}
