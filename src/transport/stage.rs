//! How far an attempt got.

use std::fmt;

use serde::Serialize;

/// A step on the way to a delivery.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stage {
    /// Reading the secrets and certificates, and building the request.
    Settings,
    /// Looking up the host's name.
    Dns,
    /// Connecting to the host or its proxy.
    Connection,
    /// The TLS handshake.
    Tls,
    /// Getting an OAuth2 token.
    Token,
    /// Waiting for the answer.
    Answer,
    /// The answer's status, or a broker's refusal.
    Status,
    /// A mail server's greeting.
    Greeting,
    /// Signing in to a mail server.
    #[serde(rename = "sign_in")]
    SignIn,
    /// Naming a mail's sender.
    Sender,
    /// Naming one of its recipients.
    Recipient,
    /// Handing over the mail itself.
    Message,
    /// Running a command.
    Command,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Settings => "settings",
            Self::Dns => "DNS",
            Self::Connection => "connection",
            Self::Tls => "TLS",
            Self::Token => "OAuth2 token",
            Self::Answer => "answer",
            Self::Status => "status",
            Self::Greeting => "greeting",
            Self::SignIn => "sign-in",
            Self::Sender => "sender",
            Self::Recipient => "recipient",
            Self::Message => "message",
            Self::Command => "command",
        })
    }
}
