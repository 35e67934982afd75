//! The signed bytes of a request and of its answer.
//!
//! A request is the version, the key's id, the content and a MAC. An answer is the content and a MAC, which also covers
//! the request's: so it fits no other request.

use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretSlice};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::denial::Denial;
use crate::limits;

pub(super) const VERSION: u8 = 1;

pub(super) type KeyId = [u8; 8];
pub(super) type Signature = [u8; 32];

/// A link's key, or a code's secret.
#[derive(Clone)]
pub(super) struct Key(SecretSlice<u8>);

/// A request whose signature has yet to be checked.
pub(super) struct SignedRequest<'a> {
    pub(super) key_id: KeyId,
    pub(super) signature: Signature,
    signed: &'a [u8],
    content: &'a [u8],
}

impl Key {
    pub(super) fn new(bytes: &[u8]) -> Self {
        Self(bytes.to_vec().into())
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.0.expose_secret()
    }

    pub(super) fn id(&self) -> KeyId {
        let mac = self.mac(&[b"id"]);
        std::array::from_fn(|at| mac[at])
    }

    /// The key that a box gets for this secret. It never travels.
    pub(super) fn derive(&self, nonce: &[u8]) -> Self {
        Self::new(&self.mac(&[b"key", nonce]))
    }

    pub(super) fn sign_request(&self, content: &[u8]) -> (Vec<u8>, Signature) {
        let mut bytes = [&[VERSION][..], &self.id(), content].concat();
        let signature = self.mac(&[b"request", &bytes]);
        bytes.extend(signature);
        (bytes, signature)
    }

    pub(super) fn sign_answer(&self, request: &Signature, mut content: Vec<u8>) -> Vec<u8> {
        let signature = self.mac(&[b"answer", request, &content]);
        content.extend(signature);
        content
    }

    /// The content, if this is the answer to that request.
    pub(super) fn verify_answer<'a>(&self, request: &Signature, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let (content, signature) = bytes.split_last_chunk::<32>()?;
        bool::from(self.mac(&[b"answer", request, content])[..].ct_eq(signature)).then_some(content)
    }

    fn mac(&self, parts: &[&[u8]]) -> Signature {
        let mut mac = Hmac::<Sha256>::new_from_slice(self.bytes()).expect("HMAC takes a key of any length");
        parts.iter().for_each(|part| mac.update(part));
        mac.finalize().into_bytes().into()
    }
}

impl<'a> SignedRequest<'a> {
    pub(super) fn read(bytes: &'a [u8]) -> Result<Self, Denial> {
        if bytes.len() > limits::link::EXCHANGE_BYTES {
            return Err(Denial::TooLarge);
        }
        if bytes.first().is_some_and(|version| *version != VERSION) {
            return Err(Denial::Version);
        }
        let (signed, signature) = bytes.split_last_chunk().ok_or(Denial::Damaged)?;
        let (key_id, content) = signed.get(1..).and_then(<[u8]>::split_first_chunk).ok_or(Denial::Damaged)?;
        Ok(Self { key_id: *key_id, signature: *signature, signed, content })
    }

    /// The content, if `key` signed it.
    pub(super) fn verify(&self, key: &Key) -> Result<&'a [u8], Denial> {
        let is_authentic = bool::from(key.mac(&[b"request", self.signed])[..].ct_eq(&self.signature));
        is_authentic.then_some(self.content).ok_or(Denial::Damaged)
    }
}
