//! A certificate that no CA vouches for. Only its key is stored and pinned, so the server's name may change.

use std::fmt::Display;

use rcgen::{CertificateParams, DnType, KeyPair};

use super::certificate::Certificate;
use crate::tables::certificates;
use crate::transport::pin::Pin;
use crate::{Error, Result, Store};

const KEY_NAME: &str = "self-signed";

/// Makes the key if the store has none yet.
pub(crate) fn pin(store: &Store) -> Result<Pin> {
    Pin::of(&certificate(store, None)?.key.cert[0]).map_err(failed)
}

pub(super) fn certificate(store: &Store, host: Option<&str>) -> Result<Certificate> {
    let fresh = KeyPair::generate().map_err(failed)?.serialize_pem().into_bytes();
    let key_pem = store.write(|tx| certificates::key_or(tx, KEY_NAME, fresh))?;
    let key = KeyPair::from_pem(&String::from_utf8_lossy(&key_pem))
        .map_err(|_| Error::file(store.path(), "its self-signed key is damaged", "restore the file from a backup"))?;
    let names: Vec<_> = host.into_iter().chain(["localhost", "127.0.0.1", "::1"]).map(str::to_owned).collect();
    let mut params = CertificateParams::new(names).map_err(failed)?;
    params.distinguished_name.push(DnType::CommonName, "sealpost");
    Certificate::from_pem(&[params.self_signed(&key).map_err(failed)?.pem().into_bytes(), key_pem].concat())
}

fn failed(cause: impl Display) -> Error {
    Error::invalid(format!("cannot make a self-signed certificate: {cause}"), "write the server's name in ASCII")
}

#[cfg(all(test, feature = "link"))]
mod tests {
    use std::time::Duration;

    use http::Response;

    use super::*;
    use crate::transport::HubConnection;
    use crate::{Endpoint, Server, Tls};

    fn post(server: &Server, pin: Pin, body: &str) -> Result<String, String> {
        let (url, hub) = (format!("https://{}", server.address()), Endpoint::peer("hub"));
        let connection = HubConnection::new(&url, Some(pin.0), &hub.settings).unwrap();
        let answer = connection
            .post(body.as_bytes(), Duration::ZERO, Duration::from_secs(60))
            .map_err(|error| error.to_string())?;
        Ok(String::from_utf8(answer.into_body()).unwrap())
    }

    /// The client's clock stands at 1970, which is before the certificate's first day.
    #[test]
    fn a_pin_taken_before_the_first_start_admits_that_server_alone() {
        let folder = tempfile::tempdir().unwrap();
        let [ours, other] = ["ours.db", "other.db"].map(|name| Store::open(folder.path().join(name)).unwrap());
        let early: Pin = Tls::self_signed().pin(&ours).unwrap().unwrap().parse().unwrap();
        assert!(certificate(&ours, None).unwrap().valid_from.0 > 0);

        let port = Server::bind("127.0.0.1:0").unwrap().tls(&ours, Tls::self_signed().host("hq.example")).unwrap();
        let server = port.start(|request| Response::new(request.into_body())).unwrap();
        let body = "sale ".repeat(100_000);
        assert!(post(&server, early, &body).unwrap() == body);
        let refusal = post(&server, pin(&other).unwrap(), "").unwrap_err();
        assert!(refusal.contains("not the key of the pin"), "{refusal}");
    }
}
