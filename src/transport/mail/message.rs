//! From a mail's rendered fields to its envelope and bytes. No error quotes a value, which may be a customer's.

use lettre::Address;
use lettre::address::Envelope;
use lettre::message::header::{self, ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Body, Mailbox, Mailboxes, Message, MultiPart, SinglePart};

use crate::limits;
use crate::outbox::endpoint::{Mail, is_template};
use crate::text::excerpt;

/// The headers that have settings of their own, or that sealpost or a server writes.
const RESERVED: [&str; 12] = [
    "from",
    "sender",
    "to",
    "cc",
    "bcc",
    "reply-to",
    "subject",
    "date",
    "message-id",
    "mime-version",
    "return-path",
    "received",
];

/// Refuses the addresses that are written out and cannot work.
pub(super) fn check_addresses(mail: &Mail) -> Result<(), String> {
    let senders = [("from", std::slice::from_ref(&mail.from)), ("reply_to", mail.reply_to.as_slice())];
    for (field, addresses) in senders.into_iter().chain([("to", &*mail.to), ("cc", &*mail.cc), ("bcc", &*mail.bcc)]) {
        addresses.iter().filter(|it| !is_template(it)).try_for_each(|address| mailbox(field, address).map(drop))?;
    }
    if mail.to.is_empty() { Err("mail.to names no recipient".to_owned()) } else { Ok(()) }
}

/// The error is a reason for quarantine.
pub(in crate::transport) fn compose(mail: &Mail, event_id: &str, endpoint: &str) -> Result<Message, String> {
    let from = mailbox("from", &mail.from)?;
    let (to, cc, bcc) = (mailboxes("to", &mail.to)?, mailboxes("cc", &mail.cc)?, mailboxes("bcc", &mail.bcc)?);
    let reply_to = mailboxes("reply_to", mail.reply_to.as_slice())?;
    let recipients = to.iter().chain(cc.iter()).chain(bcc.iter()).map(|mailbox| mailbox.email.clone()).collect();
    let envelope = Envelope::new(Some(from.email.clone()), recipients).map_err(|_| "the mail has no recipient")?;

    // Mail programs drop a second mail with a known id, so two endpoints must not give one event the same.
    let id = format!("<{}.{}@{}>", event_id.replace(':', "="), endpoint.replace('.', "="), from.email.domain());
    let mut builder = Message::builder().envelope(envelope).message_id(Some(id)).from(from);
    builder = builder.subject(one_line(&mail.subject));
    let is_given = |list: &Mailboxes| list.iter().next().is_some();
    if is_given(&to) {
        builder = builder.header(header::To::from(to));
    }
    if is_given(&cc) {
        builder = builder.header(header::Cc::from(cc));
    }
    if is_given(&reply_to) {
        builder = builder.header(header::ReplyTo::from(reply_to));
    }
    for (name, value) in mail.headers.iter().filter(|(_, value)| !value.trim().is_empty()) {
        // A link that was cut short would look whole.
        let value = words(value).collect::<String>();
        if value.split(' ').any(|word| name.len() + 2 + word.len() > limits::MAIL_LINE_BYTES) {
            return Err(format!("mail.headers.{name} has a word that does not fit on a mail's line"));
        }
        builder = builder.raw_header(HeaderValue::new(header_name(name)?, value));
    }
    let (text, files) = (lines(&mail.text), attachments(mail)?);
    let mixed = |first: MultiPart| files.iter().cloned().fold(first, MultiPart::singlepart);
    let built = match (&mail.html, files.is_empty()) {
        (Some(html), true) => builder.multipart(MultiPart::alternative_plain_html(text, lines(html))),
        (Some(html), false) => {
            builder.multipart(mixed(MultiPart::mixed().multipart(MultiPart::alternative_plain_html(text, lines(html)))))
        }
        (None, true) => builder.singlepart(SinglePart::plain(text)),
        (None, false) => builder.multipart(mixed(MultiPart::mixed().singlepart(SinglePart::plain(text)))),
    };
    built.map_err(|error| format!("the mail cannot be built: {error}"))
}

pub(super) fn header_name(name: &str) -> Result<HeaderName, String> {
    let (shown, folded) = (excerpt(name.as_bytes()), name.to_ascii_lowercase());
    if RESERVED.contains(&&*folded) || folded.starts_with("content-") && folded != "content-language" {
        return Err(format!("mail.headers has {shown}, which sealpost manages"));
    }
    let valid = HeaderName::new_from_ascii(name.to_owned()).ok().filter(|_| name.bytes().all(|c| c.is_ascii_graphic()));
    valid.ok_or_else(|| format!("mail.headers has {shown:?}, which is no header's name"))
}

fn attachments(mail: &Mail) -> Result<Vec<SinglePart>, String> {
    let mut parts = Vec::new();
    for (index, attachment) in mail.attachments.iter().enumerate().filter(|(_, it)| !it.is_left_out()) {
        let failed = |problem: &str| format!("mail.attachments[{index}] {problem}");
        // Mail programs take a slash for a folder, and the marks that turn text around can hide a file's true ending.
        let is_unsafe = |c| matches!(c, '/' | '\\' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let name: String = words(&attachment.name.replace(is_unsafe, "_").replace("=?", "=_")).collect();
        // Cutting it short would change its ending.
        if !(1..=limits::LABEL_BYTES).contains(&name.len()) {
            return Err(failed(&format!("has no name, or one of over {} bytes", limits::LABEL_BYTES)));
        }
        // These two kinds of media type may not be sent as base64 (RFC 2046).
        let guess = mime_guess::from_path(&name).first_raw();
        let guess = guess.filter(|it| !it.starts_with("message/") && !it.starts_with("multipart/"));
        let media_type = ContentType::parse(guess.unwrap_or("application/octet-stream"));
        let body = Body::new_with_encoding(attachment.bytes().map_err(failed)?, ContentTransferEncoding::Base64);
        let (body, media_type) = body.ok().zip(media_type.ok()).ok_or_else(|| failed("cannot be encoded"))?;
        parts.push(Attachment::new(name).body(body, media_type));
    }
    Ok(parts)
}

/// One that is empty is left out, so that a recipient can be optional.
fn mailboxes(field: &str, addresses: &[String]) -> Result<Mailboxes, String> {
    addresses.iter().filter(|text| !text.trim().is_empty()).map(|text| mailbox(field, text)).collect()
}

/// All that stands before the last `<` is the name, so that no comma or bracket in a name can make it an address.
fn mailbox(field: &str, text: &str) -> Result<Mailbox, String> {
    let text = text.trim();
    let (name, address) = text.strip_suffix('>').and_then(|rest| rest.rsplit_once('<')).unwrap_or(("", text));
    let name = name.trim();
    let name = one_line(name.strip_prefix('"').and_then(|name| name.strip_suffix('"')).unwrap_or(name));
    // Quotes would let an address hold anything, and servers differ on how they read that.
    let address = Some(address.trim()).filter(|address| !address.contains('"'));
    match address.and_then(with_ascii_domain) {
        Some(address) => Ok(Mailbox::new(Some(name).filter(|name| !name.is_empty()), address)),
        None => Err(format!("mail.{field} does not give one address, such as ann@example.com")),
    }
}

/// Punycode names the same domain, and needs no SMTPUTF8.
fn with_ascii_domain(address: &str) -> Option<Address> {
    let address: Address = address.parse().ok()?;
    if address.domain().is_ascii() {
        return Some(address);
    }
    Address::new(address.user(), idna::domain_to_ascii(address.domain()).ok()?).ok()
}

fn one_line(text: &str) -> String {
    words(text).take(limits::LABEL_BYTES).collect()
}

/// With single spaces: lettre writes two between encoded words as they are, where readers must drop them (RFC 2047, 6.2).
fn words(text: &str) -> impl Iterator<Item = char> {
    let is_gap = |c: char| c.is_control() || matches!(c, ' ' | '\u{2028}' | '\u{2029}');
    let words = text.trim().split(is_gap).filter(|word| !word.is_empty());
    words.flat_map(|word| " ".chars().chain(word.chars())).skip(1)
}

/// A lone carriage return ends a line for some servers and not for others.
fn lines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recipients(to: &str) -> Result<Vec<String>, String> {
        let message = compose(&Mail::new("shop@shop.test", "Hi", "Hello").to(to), "evt_1", "receipts")?;
        Ok(message.envelope().to().iter().map(Address::to_string).collect())
    }

    #[test]
    fn a_name_never_becomes_a_recipient() {
        for name in
            ["Doe, Ann", "eve@x.test,", "Eve <eve@x.test>, ", "\" <eve@x.test>, \"", "A\r\nBcc: eve@x.test", "Zoë"]
        {
            assert_eq!(recipients(&format!("{name} <ann@a.test>")).unwrap(), ["ann@a.test"], "{name}");
        }
    }

    #[test]
    fn an_address_is_one_address_or_none() {
        for to in ["ann@a.test, eve@x.test", "ann@a.test\r\nRCPT TO:<eve@x.test", "\"a> b\"@a.test", "ann", " "] {
            let reason = recipients(to).unwrap_err();
            assert!(!reason.contains("a.test"), "{reason}");
        }
        assert_eq!(recipients(" ann@a.test\n").unwrap(), ["ann@a.test"]);
    }
}
