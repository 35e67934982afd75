//! HMAC, and the ways a signature is written in a header.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretSlice};
use serde::Deserialize;

/// The hash inside an `hmac` source's signature.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SignatureHash {
    /// SHA-1.
    #[serde(alias = "SHA1", alias = "SHA-1", alias = "sha-1")]
    Sha1,
    /// SHA-256, the default.
    #[serde(alias = "SHA256", alias = "SHA-256", alias = "sha-256")]
    Sha256,
    /// SHA-512.
    #[serde(alias = "SHA512", alias = "SHA-512", alias = "sha-512")]
    Sha512,
}

impl SignatureHash {
    pub(super) fn mac(self, key: &SecretSlice<u8>, parts: &[&[u8]]) -> Vec<u8> {
        match self {
            Self::Sha1 => mac::<sha1::Sha1>(key, parts),
            Self::Sha256 => mac::<sha2::Sha256>(key, parts),
            Self::Sha512 => mac::<sha2::Sha512>(key, parts),
        }
    }
}

fn mac<D: EagerHash>(key: &SecretSlice<u8>, parts: &[&[u8]]) -> Vec<u8> {
    let Ok(mut mac) = Hmac::<D>::new_from_slice(key.expose_secret()) else {
        unreachable!("HMAC takes a key of any length");
    };
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().to_vec()
}

/// How an `hmac` source writes its signature.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SignatureEncoding {
    /// Hexadecimal in either case, the default.
    Hex,
    /// Base64, with or without padding.
    Base64,
}

impl SignatureEncoding {
    pub(super) fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Hex => hex::encode(bytes),
            Self::Base64 => STANDARD.encode(bytes),
        }
    }

    pub(super) fn decode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Hex => hex::decode(text).ok(),
            Self::Base64 => STANDARD_PAD_INDIFFERENT.decode(text).ok(),
        }
    }
}
