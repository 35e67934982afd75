//! A connection to a mail server, with a deadline for all that is said on it.
//!
//! lettre's own times each read alone, so that a slow server could hold it for hours, and nothing can interrupt it.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::time::Instant;

use lettre::transport::smtp::response::Response;
use rustls::{ClientConnection, StreamOwned};

use super::TlsClient;
use crate::limits;
use crate::transport::dial::Socket;
use crate::transport::tls;

/// A socket, or TLS over it.
trait Stream: Read + Write {
    fn socket(&mut self) -> &mut Socket;
}

impl Stream for Socket {
    fn socket(&mut self) -> &mut Socket {
        self
    }
}

impl Stream for StreamOwned<ClientConnection, Socket> {
    fn socket(&mut self) -> &mut Socket {
        &mut self.sock
    }
}

pub(super) struct Connection {
    stream: BufReader<Box<dyn Stream>>,
}

impl Connection {
    pub(super) fn new(socket: Socket) -> Self {
        Self { stream: BufReader::new(Box::new(socket)) }
    }

    pub(super) fn allow_until(&mut self, deadline: Instant) {
        let socket = self.stream.get_mut().socket();
        socket.deadline = socket.deadline.max(deadline);
    }

    /// Whatever was read ahead is dropped: it came in the clear, and must not pass for an answer under TLS.
    pub(super) fn start_tls(&mut self, client: &TlsClient) -> io::Result<()> {
        let secured = tls::handshake(&client.config, client.name.clone(), self.stream.get_mut().socket().clone())?;
        self.stream = BufReader::new(Box::new(secured));
        Ok(())
    }

    pub(super) fn ask(&mut self, command: impl Display) -> io::Result<Response> {
        self.write(command.to_string().as_bytes())?;
        self.read()
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let stream = self.stream.get_mut();
        stream.write_all(bytes).and_then(|()| stream.flush())
    }

    pub(super) fn read(&mut self) -> io::Result<Response> {
        let (mut reply, mut rest) = (Vec::new(), (&mut self.stream).take(limits::RESPONSE_HEAD_BYTES as u64));
        loop {
            let line = reply.len();
            if rest.read_until(b'\n', &mut reply)? == 0 {
                let why = if rest.limit() == 0 { "the reply is too long" } else { "the server closed the connection" };
                return Err(io::Error::other(why));
            }
            // A hyphen after the code means that more lines follow.
            if reply.get(line + 3) != Some(&b'-') {
                let parsed = String::from_utf8_lossy(&reply).parse();
                return parsed.map_err(|_| io::Error::other("the other side does not speak SMTP"));
            }
        }
    }
}
