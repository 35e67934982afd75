//! The steps of SMTP, and whose fault it is when one fails.

use std::fmt::Display;
use std::io;
use std::net::IpAddr;
use std::time::Instant;

use lettre::Message;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::commands::{Auth, Data, Ehlo, Mail, Quit, Rcpt, Starttls};
use lettre::transport::smtp::extension::{ClientId, Extension, MailParameter, ServerInfo};
use lettre::transport::smtp::response::Response;

use super::TlsClient;
use super::connection::Connection;
use crate::limits;
use crate::tables::attempts::Blame;
use crate::text::excerpt;
use crate::transport::interface::Bounce;
use crate::transport::{Outcome, Stage, StageError, tls};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Encryption {
    FromTheStart,
    StartTls,
    None,
}

pub(super) struct Session {
    connection: Connection,
    server: ServerInfo,
    /// The largest mail that the server takes, if it says (RFC 1870).
    most_bytes: Option<usize>,
}

impl Session {
    /// Goes as far as the server's list of what it offers. `own_address` is how this side names itself.
    pub(super) fn greet(
        connection: Connection,
        own_address: IpAddr,
        encryption: Encryption,
        tls: &TlsClient,
    ) -> Result<Self, StageError> {
        let mut session = Self { connection, server: ServerInfo::default(), most_bytes: None };
        if encryption == Encryption::FromTheStart {
            session.start_tls(tls)?;
        }
        expect(Stage::Greeting, session.connection.read())?;
        session.hello(own_address)?;
        if encryption == Encryption::StartTls {
            if !session.server.supports_feature(Extension::StartTls) {
                return Err(Stage::Tls.failed("the server does not offer STARTTLS; try its port 587, or smtps://"));
            }
            session.require(Stage::Tls, Starttls)?;
            session.start_tls(tls)?;
            session.hello(own_address)?;
        }
        Ok(session)
    }

    pub(super) fn sign_in(&mut self, credentials: &Credentials) -> Result<(), StageError> {
        let mechanism = (self.server.get_auth_mechanism(&[Mechanism::Plain, Mechanism::Login]))
            .ok_or_else(|| Stage::SignIn.failed("the server offers neither PLAIN nor LOGIN on this connection"))?;
        let mut command = Auth::new(mechanism, credentials.clone(), None);
        // LOGIN takes the most steps: its name, the user and the password.
        for _ in 0..3 {
            let reply =
                self.require(Stage::SignIn, command.map_err(|error| Stage::SignIn.failed(error.to_string()))?)?;
            if !reply.has_code(334) {
                return Ok(());
            }
            command = Auth::new_from_response(mechanism, credentials.clone(), &reply);
        }
        Err(Stage::SignIn.failed("the server asks for more than a user and a password"))
    }

    pub(super) fn sign_in_with_token(&mut self, credentials: &Credentials) -> Result<(), StageError> {
        let mechanism = (self.server.get_auth_mechanism(&[Mechanism::Xoauth2]))
            .ok_or_else(|| Stage::SignIn.failed("the server does not offer XOAUTH2 on this connection"))?;
        let command = Auth::new(mechanism, credentials.clone(), None);
        if self.require(Stage::SignIn, command.map_err(|error| Stage::SignIn.failed(error.to_string()))?)?.has_code(334)
        {
            // That is a refusal, whose reason follows an empty line.
            self.require(Stage::SignIn, "\r\n")?;
        }
        Ok(())
    }

    /// If the server refuses any recipient, nobody gets the mail: a retry must not repeat it for the others.
    pub(super) fn send(&mut self, message: &Message) -> Result<Outcome, StageError> {
        let (envelope, text) = (message.envelope(), message.formatted());
        // Some servers hang up on a mail that is too large, which would be an unknown outcome.
        if let Some(most) = self.most_bytes.filter(|most| text.len() > *most) {
            return Ok(Outcome::Rejected(format!("the mail has {} bytes, and the server takes {most}", text.len())));
        }
        let is_ascii = text.is_ascii() && envelope.to().iter().all(|to| to.user().is_ascii());
        if !is_ascii && !self.server.supports_feature(Extension::SmtpUtfEight) {
            let problem = "an address is not ASCII before its @, and the server lacks SMTPUTF8";
            let is_senders = envelope.from().is_some_and(|from| !from.user().is_ascii());
            return if is_senders {
                Err(Stage::Sender.failed(problem))
            } else {
                Ok(Outcome::Rejected(problem.to_owned()))
            };
        }
        let parameters = if is_ascii { Vec::new() } else { vec![MailParameter::SmtpUtfEight] };
        self.require(Stage::Sender, Mail::new(envelope.from().cloned(), parameters))?;
        for recipient in envelope.to() {
            let reply = self.connection.ask(Rcpt::new(recipient.clone(), Vec::new()));
            let reply = reply.map_err(|error| broken(Stage::Recipient, &error))?;
            if !reply.is_positive() {
                return Ok(bounce(Stage::Recipient, &reply));
            }
        }
        let reply = self.connection.ask(Data).map_err(|error| broken(Stage::Message, &error))?;
        if !reply.has_code(354) {
            return Ok(bounce(Stage::Message, &reply));
        }
        // From here on the server may have taken the mail, whatever we hear. To give up early is to send it twice.
        self.connection.allow_until(Instant::now() + limits::MAIL_DATA_TIME);
        let reply = self.connection.write(&as_data(&text)).and_then(|()| self.connection.read());
        let reply = reply.map_err(|error| Stage::Answer.failed(format!("no answer after the mail's data: {error}")))?;
        Ok(if u16::from(reply.code()) / 100 == 2 { Outcome::Delivered } else { bounce(Stage::Message, &reply) })
    }

    /// The outcome is known by now, so the answer is not waited for.
    pub(super) fn quit(mut self) {
        let _ = self.connection.write(Quit.to_string().as_bytes());
    }

    fn start_tls(&mut self, tls: &TlsClient) -> Result<(), StageError> {
        self.connection.start_tls(tls).map_err(|error| broken(Stage::Tls, &error))
    }

    fn hello(&mut self, own_address: IpAddr) -> Result<(), StageError> {
        let id = match own_address {
            IpAddr::V4(address) => ClientId::Ipv4(address),
            IpAddr::V6(address) => ClientId::Ipv6(address),
        };
        let reply = self.require(Stage::Greeting, Ehlo::new(id))?;
        let size = |line: &str| line.to_ascii_uppercase().strip_prefix("SIZE ")?.trim().parse().ok();
        self.most_bytes = reply.message().find_map(size).filter(|bytes| *bytes > 0);
        self.server = ServerInfo::from_response(&reply).map_err(|error| Stage::Greeting.failed(error.to_string()))?;
        Ok(())
    }

    fn require(&mut self, stage: Stage, command: impl Display) -> Result<Response, StageError> {
        expect(stage, self.connection.ask(command))
    }
}

/// For the steps before any recipient is named, where a refusal is the endpoint's fault.
fn expect(stage: Stage, reply: io::Result<Response>) -> Result<Response, StageError> {
    let reply = reply.map_err(|error| broken(stage, &error))?;
    if reply.is_positive() {
        return Ok(reply);
    }
    let stage = if stage == Stage::Sender && reply.has_code(530) { Stage::SignIn } else { stage };
    Err(stage.failed(format!("{} {}", reply.code(), excerpt(words(&reply).as_bytes()))))
}

fn broken(stage: Stage, error: &io::Error) -> StageError {
    tls::error_in(error).map_or_else(|| stage.failed(error.to_string()), |error| Stage::Tls.failed(tls::explain(error)))
}

fn bounce(stage: Stage, reply: &Response) -> Outcome {
    let (code, text) = (u16::from(reply.code()), words(reply));
    // The subject and detail of RFC 3463's status code: "1.1" of "5.1.1".
    let status = reply.first_word().and_then(|word| word.strip_prefix(['4', '5'])?.strip_prefix('.'));
    let (stage, blame) = match (code, status, stage) {
        (..400, ..) => return Outcome::Unknown(format!("the server answered {code} out of turn")),
        // Many servers put off their verdict on the sender until a recipient is named.
        (_, Some("1.7" | "1.8"), _) => (Stage::Sender, Blame::Endpoint),
        (530, ..) => (Stage::SignIn, Blame::Endpoint),
        (421, ..) => (stage, Blame::Endpoint),
        // No such mailbox or domain, a malformed address, or a mailbox that has moved or is disabled.
        (500.., Some("1.1" | "1.2" | "1.3" | "1.6" | "1.10" | "2.1"), _) | (501, None, Stage::Recipient) => {
            (stage, Blame::Event)
        }
        // Too large.
        (500.., Some("2.3" | "3.4"), _) | (552, None, Stage::Message) => (stage, Blame::Event),
        // A quota, a blocked account and a refusal to relay have the same codes as a refusal of this one mail.
        _ => (stage, Blame::LikelyEvent),
    };
    Outcome::Bounced(Bounce { stage, blame, code, text })
}

fn words(reply: &Response) -> String {
    reply.message().collect::<Vec<_>>().join(" ")
}

/// A line with a dot alone ends the data, so each line of the mail that starts with a dot gets another.
fn as_data(text: &[u8]) -> Vec<u8> {
    let mut data = Vec::with_capacity(text.len() + 8);
    for line in text.split_inclusive(|byte| *byte == b'\n') {
        data.extend(line.first().filter(|first| **first == b'.'));
        data.extend_from_slice(line);
    }
    data.extend_from_slice(if data.ends_with(b"\r\n") { b".\r\n" } else { b"\r\n.\r\n" });
    data
}
