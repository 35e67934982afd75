//! A certificate that is ready to be served, and the place where handshakes find it.

use std::fmt::Display;
use std::sync::Arc;

use parking_lot::RwLock;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use crate::time::Time;
use crate::transport::tls::PROVIDER;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(super) struct Certificate {
    pub(super) key: Arc<CertifiedKey>,
    pub(super) valid_from: Time,
    pub(super) expires_at: Time,
}

impl Certificate {
    pub(super) fn new(key: CertifiedKey) -> Result<Self> {
        let own = key.cert.first().ok_or_else(|| unusable("it is missing"))?;
        let validity = x509_parser::parse_x509_certificate(own).map_err(unusable)?.1.validity().clone();
        let [valid_from, expires_at] = [validity.not_before, validity.not_after].map(|at| Time(at.timestamp() * 1000));
        Ok(Self { key: Arc::new(key), valid_from, expires_at })
    }

    /// From a key and its chain in one text.
    pub(super) fn from_pem(pem: &[u8]) -> Result<Self> {
        let chain = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>();
        let chain = chain.map_err(|_| unusable("it is not PEM"))?;
        let key = PrivateKeyDer::from_pem_slice(pem).map_err(|_| unusable("its key cannot be read"))?;
        Self::new(CertifiedKey::from_der(chain, key, &PROVIDER).map_err(unusable)?)
    }
}

fn unusable(cause: impl Display) -> Error {
    Error::invalid(format!("the certificate cannot be used: {cause}"), "have it issued again")
}

/// What new connections get. It is empty until ACME has given a first certificate.
#[derive(Debug, Default)]
pub(super) struct Current(RwLock<Option<Certificate>>);

impl Current {
    pub(super) fn get(&self) -> Option<Certificate> {
        self.0.read().clone()
    }

    pub(super) fn set(&self, certificate: Certificate) {
        *self.0.write() = Some(certificate);
    }
}
