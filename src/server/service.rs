//! One connection's requests and answers, from first to last.

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::SystemTime;

use http::request::Parts;
use http::{Method, Request, Response, StatusCode, Uri, Version, header};

use super::framing::{Input, Phase, ReadError, Wire, read_request};
use crate::clock::Clock;
use crate::inbox::throttle::Throttle;
use crate::limits::server::LINGER_BYTES;
use crate::text;

pub(super) type BodyLimit = Box<dyn Fn(&Parts) -> usize + Send + Sync>;
pub(super) type RequestHandler = Box<dyn Fn(Request<Vec<u8>>) -> Response<Vec<u8>> + Send + Sync>;

pub(super) struct Service {
    handler: RequestHandler,
    body_limit: BodyLimit,
    rejections: Throttle<StatusCode>,
    clock: Clock,
}

impl Service {
    pub(super) fn new(handler: RequestHandler, body_limit: BodyLimit) -> Self {
        Self { handler, body_limit, rejections: Throttle::default(), clock: Clock::system() }
    }

    /// Answers what the handler will not see, and ends the connection.
    pub(super) fn refuse(
        &self,
        wire: &mut impl Wire,
        peer: SocketAddr,
        uri: Option<&Uri>,
        status: StatusCode,
        cause: &str,
    ) -> io::Result<()> {
        // This line is the only sign that a sender is being turned away.
        if let Some(repeats) = self.rejections.admit(status, &self.clock) {
            let path = uri.map(|uri| text::excerpt(uri.path().as_bytes()));
            tracing::warn!(%peer, path, status = status.as_u16(), cause, repeats, "request refused");
        }
        answer(wire, &text::plain_response(status, cause), &Method::POST, false)?;
        linger(wire)
    }

    fn handle(&self, request: Request<Vec<u8>>) -> Response<Vec<u8>> {
        catch_unwind(AssertUnwindSafe(|| (self.handler)(request))).unwrap_or_else(|_| {
            tracing::error!("a request's handler panicked");
            text::plain_response(StatusCode::INTERNAL_SERVER_ERROR, "the server failed")
        })
    }
}

pub(super) fn serve_connection(wire: &mut impl Wire, peer: SocketAddr, service: &Service) -> io::Result<()> {
    let mut input = Input::new();
    while input.has_more(wire) {
        let mut uri = None;
        let body_limit = |head: &Parts| {
            uri = Some(head.uri.clone());
            (service.body_limit)(head)
        };
        let mut request = match read_request(wire, &mut input, body_limit) {
            Ok(request) => request,
            Err(ReadError::Disconnected(error)) => return Err(error),
            Err(ReadError::Refused(status, reason)) => return service.refuse(wire, peer, uri.as_ref(), status, reason),
        };
        let (method, peer_keeps_alive) = (request.method().clone(), wants_keep_alive(&request));
        request.extensions_mut().insert(peer);
        wire.enter(Phase::Handle)?;
        let response = service.handle(request);
        let keep_alive = peer_keeps_alive && wire.may_keep_alive() && !has_option(response.headers(), "close");
        answer(wire, &response, &method, keep_alive)?;
        if !keep_alive {
            return if peer_keeps_alive { linger(wire) } else { Ok(()) };
        }
        wire.enter(Phase::Idle)?;
    }
    Ok(())
}

/// Closing a socket with bytes unread resets it, and the peer would lose our answer.
fn linger(wire: &mut impl Wire) -> io::Result<()> {
    wire.enter(Phase::Linger)?;
    io::copy(&mut wire.take(LINGER_BYTES), &mut io::sink()).map(drop)
}

fn wants_keep_alive(request: &Request<Vec<u8>>) -> bool {
    !has_option(request.headers(), "close")
        && (request.version() == Version::HTTP_11 || has_option(request.headers(), "keep-alive"))
}

fn has_option(headers: &http::HeaderMap, option: &str) -> bool {
    let mut options = headers.get_all(header::CONNECTION).iter().flat_map(|line| line.as_bytes().split(|b| *b == b','));
    options.any(|given| given.trim_ascii().eq_ignore_ascii_case(option.as_bytes()))
}

/// Sends head and body in one write. The framing headers are ours, whatever the handler set.
fn answer(wire: &mut impl Wire, response: &Response<Vec<u8>>, method: &Method, keep_alive: bool) -> io::Result<()> {
    let (status, body) = (response.status(), response.body());
    let mut bytes = Vec::with_capacity(256 + body.len());
    write!(bytes, "HTTP/1.1 {} {}\r\n", status.as_str(), status.canonical_reason().unwrap_or_default())?;
    for (name, value) in response.headers() {
        if !matches!(*name, header::CONTENT_LENGTH | header::TRANSFER_ENCODING | header::CONNECTION) {
            for part in [name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"] {
                bytes.extend_from_slice(part);
            }
        }
    }
    if !response.headers().contains_key(header::DATE) {
        // A sender with a wrong clock corrects its signatures by this.
        write!(bytes, "date: {}\r\n", httpdate::HttpDate::from(SystemTime::now().max(SystemTime::UNIX_EPOCH)))?;
    }
    let has_body = !(status.is_informational() || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED));
    if has_body {
        write!(bytes, "content-length: {}\r\n", body.len())?;
    }
    write!(bytes, "connection: {}\r\n\r\n", if keep_alive { "keep-alive" } else { "close" })?;
    if has_body && method != Method::HEAD {
        bytes.extend_from_slice(body);
    }
    wire.enter(Phase::Answer)?;
    wire.write_all(&bytes)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Hands out its bytes `step` at a time, and counts the calls.
    #[derive(Default)]
    struct FakeWire<'a> {
        left: &'a [u8],
        step: usize,
        reads: usize,
        writes: usize,
    }

    impl Wire for FakeWire<'_> {}

    impl Read for FakeWire<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.reads += 1;
            (&mut self.left).take(self.step as u64).read(buffer)
        }
    }

    impl Write for FakeWire<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.writes += 1;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    /// The bodies that reach the handler, and the wire afterwards.
    fn serve_bytes(bytes: &[u8], step: usize) -> (Vec<Vec<u8>>, FakeWire<'_>) {
        let bodies = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&bodies);
        let handler = Box::new(move |request: Request<Vec<u8>>| {
            seen.lock().push(request.into_body());
            Response::new(b"ok".to_vec())
        });
        let mut wire = FakeWire { left: bytes, step, ..FakeWire::default() };
        serve_connection(&mut wire, ([127, 0, 0, 1], 1).into(), &Service::new(handler, Box::new(|_| 100))).ok();
        (bodies.lock().clone(), wire)
    }

    fn encode(body: &[u8], chunk: usize) -> Vec<u8> {
        if chunk == 0 {
            return [format!("POST / HTTP/1.1\r\ncontent-length: {}\r\n\r\n", body.len()).as_bytes(), body].concat();
        }
        let chunks = body.chunks(chunk).flat_map(|c| [format!("{:x}\r\n", c.len()).as_bytes(), c, b"\r\n"].concat());
        b"POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n"
            .iter()
            .copied()
            .chain(chunks)
            .chain(*b"0\r\n\r\n")
            .collect()
    }

    #[test]
    fn a_request_costs_one_read_and_one_write() {
        let request = encode(b"{}", 0);
        let bytes = request.repeat(50);
        let (bodies, wire) = serve_bytes(&bytes, request.len());
        assert_eq!((bodies.len(), wire.reads, wire.writes), (50, 51, 50));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn bodies_arrive_whole_however_the_bytes_are_split(
            requests in prop::collection::vec((prop::collection::vec(any::<u8>(), 0..=100), 0..20_usize), 1..5),
            step in 1..200_usize,
        ) {
            let bytes: Vec<u8> = requests.iter().flat_map(|(body, chunk)| encode(body, *chunk)).collect();
            let sent: Vec<_> = requests.into_iter().map(|(body, _)| body).collect();
            prop_assert_eq!(serve_bytes(&bytes, step).0, sent);
        }

        #[test]
        fn damaged_requests_are_read_alike_however_they_are_split(
            at in 0..150_usize,
            byte in prop::sample::select(b"\r\n 09f;:+\0".to_vec()),
            step in 1..20_usize,
        ) {
            let mut bytes = [encode(b"hello world", 4), encode(b"again", 0), encode(b"last", 9)].concat();
            bytes[at] = byte;
            prop_assert_eq!(serve_bytes(&bytes, step).0, serve_bytes(&bytes, bytes.len()).0);
        }
    }
}
