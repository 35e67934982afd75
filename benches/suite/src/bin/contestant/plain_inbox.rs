//! A receiver as one would write it by hand: the same server and verifier, and one insert and one sync a request.

use std::io::{self, Read};
use std::path::Path;

use anyhow::Result;
use parking_lot::Mutex;
use sealpost::http::{Request, Response, StatusCode};
use sealpost::{Server, Source, Verifier};

const TABLE: &str = "CREATE TABLE messages (id TEXT NOT NULL UNIQUE, body BLOB NOT NULL)";

pub fn serve(file: &Path, address: &str) -> Result<()> {
    let verifier = Verifier::new(&Source::standard("shop", kit::SECRET))?;
    let connection = Mutex::new(crate::limit::open_durable(file, TABLE)?);
    let store = move |request: &Request<Vec<u8>>| -> Option<usize> {
        verifier.verify(request).ok()?;
        let id = request.headers().get("webhook-id")?.to_str().ok()?;
        let connection = connection.lock();
        connection
            .prepare_cached("INSERT OR IGNORE INTO messages VALUES (?1, ?2)")
            .ok()?
            .execute((id, request.body()))
            .ok()
    };
    let _server = Server::bind(address)?.start(move |request| {
        let mut response = Response::new(Vec::new());
        *response.status_mut() = store(&request).map_or(StatusCode::SERVICE_UNAVAILABLE, |_| StatusCode::OK);
        response
    })?;
    io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}
