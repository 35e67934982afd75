//! The one set-up of a TLS client, certificates from the settings, and TLS errors in an operator's words.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{AlertDescription as Alert, CertificateError, ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::pin::{self, Pin};
use crate::outbox::credentials::Tls;
use crate::{Error, Result, bounded, limits};

/// Named outright, since a program may have installed another default, or none.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is far lighter to build than aws-lc")]
pub(crate) static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::ring::default_provider()));

static DEFAULT_ROOTS: LazyLock<Arc<RootCertStore>> =
    LazyLock::new(|| Arc::new(default_roots(rustls_native_certs::load_native_certs().certs)));

/// What [`PROVIDER`] can sign with and verify.
const KEYS: &str = "P-256, P-384, Ed25519, or RSA of 2048 to 4096 bits";

/// Trusts the `pin` alone, or else `tls.ca` alone, or else the default roots. `ca_setting` is that file's name in errors.
pub(crate) fn client_config(tls: &Tls, ca_setting: &str, pin: Option<Pin>) -> Result<Arc<ClientConfig>> {
    let own = match (&tls.certificate, &tls.key) {
        (Some(certificate), key) => Some(read_pair(certificate, key.as_ref().unwrap_or(certificate))?),
        (None, Some(_)) => return Err(Error::invalid("tls.key has no certificate", "set tls.certificate too")),
        (None, None) => None,
    };
    let ca = tls.ca.as_deref().map(|path| read_ca(ca_setting, path)).transpose()?;
    let builder = match pin {
        Some(_) => ClientConfig::builder_with_details(Arc::clone(&PROVIDER), Arc::new(pin::NoClock)),
        None => ClientConfig::builder_with_provider(Arc::clone(&PROVIDER)),
    };
    let builder = builder.with_safe_default_protocol_versions().expect("ring supports the default versions");
    let builder = match pin {
        Some(pin) => {
            let verifier = pin::Verifier(pin, PROVIDER.signature_verification_algorithms);
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
        }
        None => builder.with_root_certificates(ca.map_or_else(|| Arc::clone(&DEFAULT_ROOTS), Arc::new)),
    };
    Ok(Arc::new(match own {
        Some(own) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own))),
        None => builder.with_no_client_auth(),
    }))
}

pub(super) fn handshake<S: Read + Write>(
    config: &Arc<ClientConfig>,
    name: ServerName<'static>,
    mut socket: S,
) -> io::Result<StreamOwned<ClientConnection, S>> {
    let mut connection = ClientConnection::new(Arc::clone(config), name).map_err(io::Error::other)?;
    while connection.is_handshaking() {
        connection.complete_io(&mut socket)?;
    }
    Ok(StreamOwned::new(connection, socket))
}

/// Mozilla's list stands in where the system has none, as in a container that ships no certificates.
fn default_roots(system: Vec<CertificateDer<'_>>) -> RootCertStore {
    roots(system).unwrap_or_else(|| webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect())
}

fn roots(certificates: Vec<CertificateDer<'_>>) -> Option<RootCertStore> {
    let mut roots = RootCertStore::empty();
    (roots.add_parsable_certificates(certificates).0 > 0).then_some(roots)
}

fn read_ca(setting: &str, path: &Path) -> Result<RootCertStore> {
    let roots = roots(read_chain(setting, path)?);
    roots.ok_or_else(|| invalid(setting, path, "holds a damaged certificate", "export it again as PEM"))
}

pub(crate) fn read_pair(certificate: &Path, key: &Path) -> Result<CertifiedKey> {
    let (chain, key_pem) = (read_chain("tls.certificate", certificate)?, read_pem("tls.key", key)?);
    let private = PrivateKeyDer::from_pem_slice(&key_pem).map_err(|_| {
        invalid("tls.key", key, "holds no private key that can be read", "give it as PEM, with no passphrase")
    })?;
    let private = PROVIDER.key_provider.load_private_key(private).map_err(|_| {
        let problem = "is damaged, or of a kind that is not supported, such as P-521";
        invalid("tls.key", key, problem, &format!("have the certificate issued for a new key: {KEYS}"))
    })?;
    let fits = |one: &CertificateDer<'static>| CertifiedKey::new(vec![one.clone()], Arc::clone(&private)).keys_match();
    fits(&chain[0]).map_err(|error| match error {
        _ if chain.iter().any(|other| fits(other).is_ok()) => {
            invalid("tls.certificate", certificate, "is in the wrong order", "put the key's own certificate first")
        }
        rustls::Error::InconsistentKeys(_) => {
            let hint = "give the key that the file's first certificate was issued for";
            invalid("tls.key", key, "does not work with tls.certificate", hint)
        }
        _ => {
            let (problem, hint) = flaw(&error).unwrap_or(("is damaged", "export it again as PEM"));
            invalid("tls.certificate", certificate, problem, hint)
        }
    })?;
    Ok(CertifiedKey::new(chain, private))
}

fn read_chain(setting: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let chain = CertificateDer::pem_slice_iter(&read_pem(setting, path)?).collect::<Result<Vec<_>, _>>();
    chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| {
        invalid(setting, path, "holds no PEM certificate", "convert a DER file with `openssl x509 -inform der`")
    })
}

fn read_pem(setting: &str, path: &Path) -> Result<Vec<u8>> {
    let bytes = bounded::read(path, limits::SECRET_FILE_BYTES).map_err(|error| {
        invalid(setting, path, &format!("cannot be read: {error}"), "check the path, and that this user may read it")
    })?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

fn invalid(setting: &str, path: &Path, problem: &str, hint: &str) -> Error {
    Error::invalid(format!("{setting} {path:?} {problem}"), hint)
}

pub(crate) fn error_in(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

/// In TLS 1.3 this is learnt only after the request has been written. The server has still read none of it.
pub(super) fn refuses_client(error: &rustls::Error) -> bool {
    matches!(
        error,
        rustls::Error::AlertReceived(
            Alert::CertificateRequired
                | Alert::BadCertificate
                | Alert::UnknownCA
                | Alert::CertificateUnknown
                | Alert::CertificateExpired
                | Alert::CertificateRevoked
                | Alert::UnsupportedCertificate
                | Alert::AccessDenied
                | Alert::DecryptError
        )
    )
}

/// What is wrong with how a certificate was made, and the way out. rustls has only a code for these.
fn flaw(error: &rustls::Error) -> Option<(&'static str, &'static str)> {
    use CertificateError::{
        Other, UnsupportedSignatureAlgorithmContext, UnsupportedSignatureAlgorithmForPublicKeyContext,
    };
    let rustls::Error::InvalidCertificate(error) = error else { return None };
    Some(match error {
        UnsupportedSignatureAlgorithmContext { .. } | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => (
            "is signed in a way that is not supported, such as with SHA-1 or by a P-521 key",
            "have it signed with SHA-256, by a CA whose key is P-256, P-384 or RSA",
        ),
        Other(other) => match other.0.downcast_ref()? {
            webpki::Error::UnsupportedCertVersion => {
                ("is of X.509 version 1", "have it issued again with a subjectAltName, which makes it version 3")
            }
            webpki::Error::UnsupportedCriticalExtension => {
                ("has a critical extension that is not known", "have it issued again without that")
            }
            webpki::Error::CaUsedAsEndEntity => {
                ("is a CA's", "if it is self-signed, issue it with CA:FALSE, and set tls.ca to it")
            }
            _ => return None,
        },
        _ => return None,
    })
}

pub(super) fn explain(error: &rustls::Error) -> String {
    use CertificateError::{BadSignature, ExpiredContext, NotValidYetContext, UnknownIssuer};
    if let Some((problem, way_out)) = flaw(error) {
        return format!("the server's certificate {problem}; {way_out}");
    }
    let way_out = match error {
        // Only a pin gives this.
        rustls::Error::InvalidCertificate(CertificateError::ApplicationVerificationFailure) => {
            return "the server's key is not the key of the pin; if the hub has a new key, run `sealpost peer rekey` \
                    there and join again; if not, this is not the hub"
                .to_owned();
        }
        rustls::Error::InvalidCertificate(UnknownIssuer) => {
            "its issuer is not trusted: for a private CA, set tls.ca to the CA's certificate"
        }
        rustls::Error::InvalidCertificate(BadSignature) => {
            "its issuer is not trusted, or a key is RSA of under 2048 bits: check tls.ca, then the keys"
        }
        rustls::Error::AlertReceived(Alert::HandshakeFailure) => {
            &format!("the server may want tls.certificate, or have only old ciphers or a P-521 key: it needs {KEYS}")
        }
        rustls::Error::InvalidCertificate(ExpiredContext { .. } | NotValidYetContext { .. }) => {
            "check this machine's clock, then the certificate's dates"
        }
        rustls::Error::InvalidMessage(_) => "the server may not speak TLS on this port: check the URL's scheme",
        _ if refuses_client(error) => "the server wants a client certificate that it trusts: check tls.certificate",
        _ => return error.to_string(),
    };
    format!("{error}; {way_out}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mozillas_roots_are_trusted_only_where_there_are_no_others() {
        assert_eq!(default_roots(Vec::new()).roots, webpki_roots::TLS_SERVER_ROOTS);
        let own = rcgen::generate_simple_self_signed(["broker".to_owned()]).unwrap();
        assert_eq!(default_roots(vec![own.cert.der().clone()]).len(), 1);
    }
}
