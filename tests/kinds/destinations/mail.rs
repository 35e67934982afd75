//! As much of an SMTP server as a plain text mail needs.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use sealpost::{Endpoint, Mail, Store};

use super::{Arrival, Destination, NAME, STRICT_BYTES};

struct MailServer {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    arrivals: Vec<Arrival>,
    is_down: bool,
    is_strict: bool,
}

pub fn mail(_: &Store) -> Box<dyn Destination> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = MailServer { address: listener.local_addr().unwrap(), state: Arc::default() };
    let state = Arc::downgrade(&server.state);
    // The relay is stepped, so it has one connection at a time.
    thread::spawn(move || {
        for (socket, state) in listener.incoming().flatten().map_while(|socket| Some((socket, state.upgrade()?))) {
            converse(&socket, &state).ok();
        }
    });
    Box::new(server)
}

fn converse(mut socket: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut lines = BufReader::new(socket).lines().map_while(Result::ok);
    if state.lock().is_down {
        return socket.write_all(b"421 closed for now\r\n");
    }
    socket.write_all(b"220 ready\r\n")?;
    let mut mailbox = String::new();
    while let Some(line) = lines.next().filter(|line| line != "QUIT") {
        let mut reply = "250 ok\r\n";
        if let Some(recipient) = line.strip_prefix("RCPT TO:<") {
            mailbox = recipient.split('@').next().unwrap().to_owned();
        } else if line == "DATA" {
            socket.write_all(b"354 go on\r\n")?;
            let mail = Vec::from_iter(lines.by_ref().take_while(|line| line != ".")).join("\n");
            let mut state = state.lock();
            if state.is_strict && mail.len() > STRICT_BYTES {
                reply = "552 5.3.4 too large\r\n";
            } else {
                state.arrivals.push(read(&mail, &mailbox));
            }
        }
        socket.write_all(reply.as_bytes())?;
    }
    Ok(())
}

fn read(mail: &str, mailbox: &str) -> Arrival {
    let (head, text) = mail.split_once("\n\n").unwrap();
    let id = head.split_once(&format!(".{NAME}@")).unwrap().0.rsplit('<').next().unwrap();
    let body = if head.contains("Encoding: base64") {
        String::from_utf8(BASE64_STANDARD.decode(text.replace('\n', "")).unwrap()).unwrap()
    } else if head.contains("Encoding: quoted-printable") {
        let escaped = text.replace("=\n", "").replace('%', "%25").replace('=', "%");
        percent_encoding::percent_decode_str(&escaped).decode_utf8().unwrap().into_owned()
    } else {
        text.to_owned()
    };
    Arrival { id: id.to_owned(), body, address: mailbox.to_owned() }
}

impl MailServer {
    fn sending(&self, text: &str, to: &str) -> Endpoint {
        Endpoint::mail(NAME, format!("smtp://{}", self.address), Mail::new("shop@shop.test", "News", text).to(to))
    }
}

const PAYLOAD: &str = "{{ data | tojson }}";

impl Destination for MailServer {
    fn endpoint(&self) -> Endpoint {
        self.with_template(PAYLOAD)
    }

    fn with_template(&self, text: &str) -> Endpoint {
        self.sending(text, "desk@partner.test")
    }

    fn with_field_in_address(&self) -> Endpoint {
        self.sending(PAYLOAD, "{{ data.branch }}@partner.test")
    }

    fn arrivals(&self) -> Vec<Arrival> {
        self.state.lock().arrivals.clone()
    }

    fn set_down(&mut self, is_down: bool) {
        self.state.lock().is_down = is_down;
    }

    fn set_strict(&mut self, is_strict: bool) {
        self.state.lock().is_strict = is_strict;
    }
}
