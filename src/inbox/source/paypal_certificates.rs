//! The certificate that a PayPal request is verified with: the source's own, or one fetched from PayPal and kept.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use http::{HeaderMap, StatusCode};
use secrecy::{ExposeSecret, SecretString};

use crate::clock::{self, Millis};
use crate::signing::paypal::{self, Certificate};
use crate::{Delivery, Endpoint, Error, Outcome, Rejection, Result, Secret, limits, transport};

type Fetch = fn(&str) -> Result<Vec<u8>, String>;

#[derive(Debug)]
pub(super) enum PayPalCertificates {
    /// With its file's text, which has a private key too if it is for sample requests.
    Own(Certificate, SecretString),
    Fetched(Cache),
}

impl PayPalCertificates {
    pub(super) fn new(own: Option<&Secret>) -> Result<Self> {
        let Some(own) = own else { return Ok(Self::Fetched(Cache::new(download))) };
        let pem = own.resolve().map_err(|error| error.within("certificate"))?;
        let certificate = Certificate::from_pem(pem.expose_secret().as_bytes())
            .ok_or_else(|| Error::invalid("certificate holds no PEM certificate", "name its file, as \"file:PATH\""))?;
        Ok(Self::Own(certificate, pem))
    }

    pub(super) fn get(&self, headers: &HeaderMap, now: Millis) -> Result<Certificate, Rejection> {
        match self {
            Self::Own(certificate, _) => Ok(certificate.clone()),
            Self::Fetched(cache) => {
                cache.get(paypal::certificate_url(headers)?, now).map_err(|cause| Rejection::NoCertificate { cause })
            }
        }
    }

    pub(super) fn own_pem(&self) -> &[u8] {
        match self {
            Self::Own(_, pem) => pem.expose_secret().as_bytes(),
            Self::Fetched(_) => &[],
        }
    }
}

/// The locks are the standard library's, which leave a `Verifier` unwind-safe.
#[derive(Debug)]
pub(super) struct Cache {
    fetch: Fetch,
    /// By URL, newest first.
    known: Mutex<VecDeque<(String, Certificate)>>,
    /// When the last rest from fetching began, and why. Held during a fetch, so that there is one at a time.
    rest: Mutex<Option<(Millis, String)>>,
}

impl Cache {
    fn new(fetch: Fetch) -> Self {
        Self { fetch, known: Mutex::default(), rest: Mutex::default() }
    }

    fn get(&self, url: &str, now: Millis) -> Result<Certificate, String> {
        if let Some(certificate) = self.known(url) {
            return Ok(certificate);
        }
        let mut rest = lock(&self.rest);
        if let Some(fetched_meanwhile) = self.known(url) {
            return Ok(fetched_meanwhile);
        }
        // Anyone can name a certificate that does not exist, and must not make us flood PayPal.
        if let Some((at, cause)) = &*rest
            && (now - at).abs() < clock::millis(limits::CERTIFICATE_REST)
        {
            return Err(cause.clone());
        }
        let certificate = (self.fetch)(url)
            .and_then(|pem| Certificate::from_pem(&pem).ok_or_else(|| "the answer is no certificate".to_owned()))
            .inspect_err(|cause| *rest = Some((now, cause.clone())))?;
        let mut known = lock(&self.known);
        known.push_front((url.to_owned(), certificate.clone()));
        // So can anyone name more real certificates than are kept, in turn.
        if known.len() > limits::CERTIFICATES_KEPT {
            known.pop_back();
            *rest = Some((now, "too many different certificates were named".to_owned()));
        }
        Ok(certificate)
    }

    fn known(&self, url: &str) -> Option<Certificate> {
        lock(&self.known).iter().find(|(known, _)| known == url).map(|(_, certificate)| certificate.clone())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Goes the way of a delivery, for its roots, its proxy and its refusal to follow redirects.
fn download(url: &str) -> Result<Vec<u8>, String> {
    let endpoint = Endpoint::unsigned("paypal", url).method("GET").timeout(limits::CERTIFICATE_FETCH);
    let transport = transport::connect(&endpoint, None).map_err(|error| error.one_line())?;
    match transport.send(&Delivery::new("certificate", "", "")) {
        Outcome::Response(response) if response.status() == StatusCode::OK => Ok(response.into_body()),
        Outcome::Response(response) => Err(format!("the answer was {}", response.status().as_u16())),
        Outcome::Unreachable(cause) | Outcome::Unknown(cause) | Outcome::Failed(cause) | Outcome::Rejected(cause) => {
            Err(cause)
        }
        other => Err(format!("the request ended as {other:?}")),
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::thread;

    use super::*;

    const PEM: &str = include_str!("../../../tests/support/paypal-throwaway.pem");

    thread_local!(static FETCHES: Cell<u32> = const { Cell::new(0) });

    fn fake(url: &str) -> Result<Vec<u8>, String> {
        FETCHES.set(FETCHES.get() + 1);
        Ok(if url.ends_with("good") { PEM } else { "<html>" }.into())
    }

    #[test]
    fn a_certificate_is_fetched_once_and_a_failure_pauses_only_other_fetches() {
        let certificates = PayPalCertificates::Fetched(Cache::new(fake));
        let get = |host: &str, name: &str, now| {
            let url = format!("https://{host}/v1/notifications/certs/{name}");
            let headers = HeaderMap::from_iter([("paypal-cert-url".parse().unwrap(), url.parse().unwrap())]);
            (certificates.get(&headers, now).err().map_or(200, |error| error.status().as_u16()), FETCHES.get())
        };
        assert_eq!(get("shop.example", "good", 0), (401, 0));
        assert_eq!(get("api.paypal.com", "good", 0), (200, 1));
        assert_eq!(get("api.paypal.com", "bad", 0), (503, 2));
        assert_eq!(get("api.paypal.com", "good", 1), (200, 2));
        assert_eq!(get("api.paypal.com", "also-good", 1), (503, 2));
        assert_eq!(get("api.paypal.com", "also-good", clock::millis(limits::CERTIFICATE_REST)), (200, 3));
    }

    #[test]
    fn naming_more_certificates_than_are_kept_does_not_fetch_without_bound() {
        let (cache, kept) = (Cache::new(fake), limits::CERTIFICATES_KEPT);
        let before = FETCHES.get();
        for number in (0..=kept).cycle().take(200) {
            cache.get(&format!("{number}-good"), 0).ok();
        }
        assert_eq!((FETCHES.get() - before) as usize, kept + 1);
        assert!(cache.get("0-good", clock::millis(limits::CERTIFICATE_REST)).is_ok());
    }

    #[test]
    fn a_download_takes_a_200_and_follows_no_redirect() {
        for (status, expected) in [(200, Ok(b"pem".to_vec())), (302, Err("the answer was 302".to_owned()))] {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let url = format!("http://{}/cert", listener.local_addr().unwrap());
            let server = thread::spawn(move || {
                let (mut socket, _) = listener.accept().unwrap();
                let lines = BufReader::new(&socket).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                write!(socket, "HTTP/1.1 {status} X\r\nlocation: /other\r\ncontent-length: 3\r\n\r\npem").unwrap();
                head
            });
            assert_eq!(download(&url), expected);
            assert_eq!(server.join().unwrap()[0], "GET /cert HTTP/1.1");
        }
    }
}
