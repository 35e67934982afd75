//! The fields of a mail: as templates in an endpoint's settings, and as text in a delivery's body.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::attachment::Attachment;
use crate::secret::one_or_many;

/// What a [mail endpoint](crate::Endpoint::mail) sends. Each field is a template.
///
/// An address is `ann@example.com` or `Ann <ann@example.com>`. Each one gives a single recipient, whatever the event
/// holds, or none if it renders as empty.
///
/// ```
/// use sealpost::{Endpoint, Mail};
///
/// let receipt = Mail::new("Shop <shop@example.com>", "Order {{ aggregate.id }}", "Thank you, {{ data.name }}!")
///     .to("{{ data.email }}")
///     .bcc("books@example.com");
/// let receipts = Endpoint::mail("receipts", "smtp://mail.example:587", receipt).types(["order.paid"]);
/// ```
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "a table with from, to, subject and text")]
#[must_use]
pub struct Mail {
    pub(crate) from: String,
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) to: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub(crate) cc: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub(crate) bcc: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reply_to: Option<String>,
    pub(crate) subject: String,
    pub(crate) text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) html: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) headers: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) attachments: Vec<Attachment>,
}

impl Mail {
    /// A mail in plain text, with no recipient yet. `text` may be `file:PATH`.
    pub fn new(from: impl Into<String>, subject: impl Into<String>, text: impl Into<String>) -> Self {
        let (from, subject, text) = (from.into(), subject.into(), text.into());
        let (to, cc, bcc, reply_to, html, headers, attachments) = Default::default();
        Self { from, to, cc, bcc, reply_to, subject, text, html, headers, attachments }
    }

    /// Adds a recipient.
    pub fn to(mut self, address: impl Into<String>) -> Self {
        self.to.push(address.into());
        self
    }

    /// Adds a recipient of a copy.
    pub fn cc(mut self, address: impl Into<String>) -> Self {
        self.cc.push(address.into());
        self
    }

    /// Adds a recipient whom the others do not see.
    pub fn bcc(mut self, address: impl Into<String>) -> Self {
        self.bcc.push(address.into());
        self
    }

    /// Where answers go, if not to the sender.
    pub fn reply_to(mut self, address: impl Into<String>) -> Self {
        self.reply_to = Some(address.into());
        self
    }

    /// An HTML version beside the text, whose values are escaped. It may be `file:PATH`.
    pub fn html(mut self, html: impl Into<String>) -> Self {
        self.html = Some(html.into());
        self
    }

    /// Adds a header, such as `List-Unsubscribe`. One whose value renders as empty is left out.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// Attaches bytes that the event holds as base64, as in `"{{ data.pdf }}"`. The name's ending gives the media type.
    pub fn attach_base64(mut self, name: impl Into<String>, base64: impl Into<String>) -> Self {
        self.attachments.push(Attachment { name: name.into(), base64: Some(base64.into()), file: None });
        self
    }

    /// Attaches a file, which is read when the endpoint is added. The path is no template.
    pub fn attach_file(mut self, name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        self.attachments.push(Attachment { name: name.into(), base64: None, file: Some(path.into()) });
        self
    }

    /// Reads a delivery's body. The error is a reason for quarantine.
    pub(crate) fn rendered(body: &[u8]) -> Result<Self, String> {
        serde_json::from_slice(body)
            .map_err(|_| "it was routed before its endpoint sent mail; a retry renders it as one".to_owned())
    }

    /// The fields that may be `file:PATH`.
    pub(super) fn bodies_mut(&mut self) -> impl Iterator<Item = &mut String> {
        std::iter::once(&mut self.text).chain(&mut self.html)
    }

    /// The address in `from`, if it is written out.
    #[cfg(feature = "mail")]
    pub(crate) fn fixed_sender(&self) -> Option<&str> {
        let address = self.from.rsplit('<').next()?.trim().trim_end_matches('>');
        (!address.contains(['{', '}'])).then_some(address)
    }

    /// The body of a delivery for `endpoint test`, which has no event to fill templates from. It goes to the recipients
    /// that are written out, or else to the sender.
    pub(crate) fn test_body(&self) -> Result<Vec<u8>, String> {
        let from = match self.from.rsplit_once('<') {
            Some((name, address)) if is_template(name) => address.trim_end().trim_end_matches('>'),
            _ => self.from.as_str(),
        };
        if from.contains(['{', '}']) {
            return Err("the address in mail.from comes from the event, and a test has none; \
                        write one out for the test, or emit an event"
                .to_owned());
        }
        let mut test = Self::new(from, "A test from sealpost", "This endpoint can send mail.\n");
        test.to.extend(self.to.iter().filter(|address| !is_template(address)).cloned());
        if test.to.is_empty() {
            test.to.push(from.to_owned());
        }
        serde_json::to_vec(&test).map_err(|error| error.to_string())
    }
}

/// Whether a field's text depends on the event.
pub(crate) fn is_template(field: &str) -> bool {
    field.contains('{')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_needs_only_the_senders_address_to_be_written_out() {
        let test = |from| Mail::rendered(&Mail::new(from, "Hi", "Hello").to("{{ data.email }}").test_body()?);
        let mail = test("{{ data.shop }} <shop@shop.test>").unwrap();
        assert_eq!([&*mail.from, &*mail.to[0]], ["shop@shop.test"; 2]);
        assert_eq!(test("Shop <shop@shop.test>").unwrap().from, "Shop <shop@shop.test>");
        for from in ["{{ data.from }}", "{{ data.shop }} <{{ data.from }}>", "{{ 'a@a.test' if data.n < 2 }}"] {
            assert!(test(from).unwrap_err().contains("comes from the event"), "{from}");
        }
    }
}
