//! The alerts about the certificate of a port that speaks HTTPS.

use crate::clock::{self, Millis};
use crate::limits::tls as limits;
use crate::ops::words::span;
use crate::tables::alerts::{AlertKind, Concern};
use crate::tables::certificates::CertificateStatus;

pub(super) fn concerns(certificate: &CertificateStatus, now: Millis) -> Vec<Concern> {
    let CertificateStatus { listen, kind, valid_from, expires_at, problem, failing_since, .. } = certificate;
    let concern = |kind, message: String| Concern::new(kind, format!("port {listen}"), message, "sealpost status");
    let mut concerns = Vec::new();
    if let Some((from, until)) = valid_from.zip(*expires_at)
        && until.0 - now <= notice(until.0 - from.0)
    {
        let when = if until.0 > now {
            format!("runs out in {}", span(now, until.0))
        } else {
            format!("ran out {} ago", span(until.0, now))
        };
        let advice = if kind == "acme" { "it has not been renewed" } else { "put a new one in its files" };
        concerns.push(concern(AlertKind::CertificateExpiry, format!("the certificate of {listen} {when}: {advice}")));
    }
    if let Some((problem, since)) = problem.as_ref().zip(*failing_since) {
        if expires_at.is_none() {
            concerns.push(concern(
                AlertKind::CertificateFailed,
                format!("{listen} has no certificate, so nobody can connect: {problem}"),
            ));
        } else if now - since.0 >= clock::millis(limits::FAILING_ALERT) {
            concerns
                .push(concern(AlertKind::CertificateFailed, format!("{listen} keeps its old certificate: {problem}")));
        }
    }
    concerns
}

/// ACME clients renew when a third of the lifetime is left. At a sixth, that has had time to work.
fn notice(lifetime: Millis) -> Millis {
    (lifetime / 6).min(clock::millis(limits::LONGEST_NOTICE))
}
