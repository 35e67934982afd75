use std::thread;
use std::time::Duration;

use sealpost::{Error, Server};

use crate::client::{Client, LONG, SHORT, bind, echo, gated, post};

#[test]
fn shutdown_finishes_requests_under_way_and_closes_idle_connections() {
    let (server, begun, release) = gated(bind());
    let [mut idle, mut handled, mut uploading] = [(); 3].map(|()| Client::new(&server));
    handled.send(&post("handled"));
    begun.recv_timeout(LONG).unwrap();
    uploading.send("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n").head();

    let stopping = thread::spawn(|| server.shutdown(LONG));
    assert!(idle.is_closed());
    assert!(!stopping.is_finished());
    drop(release);
    let answer = handled.answer();
    assert!(answer.body == "handled" && answer.head.contains("connection: close"), "{answer:?}");
    assert_eq!(uploading.ask("late").body, "late");
    stopping.join().unwrap().unwrap();
}

#[test]
fn shutdown_cuts_off_what_outlasts_its_deadline() {
    let (server, begun, _release) = gated(bind());
    let mut client = Client::new(&server);
    client.send(&post("stuck"));
    begun.recv_timeout(LONG).unwrap();
    assert!(matches!(server.shutdown(SHORT), Err(Error::Timeout { .. })));
    assert!(client.is_closed());
}

#[test]
fn dropping_stops_without_waiting_for_the_handler() {
    let (server, begun, release) = gated(bind());
    let [mut idle, mut busy] = [(); 2].map(|()| Client::new(&server));
    busy.send(&post("busy"));
    begun.recv_timeout(LONG).unwrap();
    drop(server);
    assert!(idle.is_closed());
    drop(release);
    assert_eq!(busy.answer().body, "busy");
    assert!(begun.recv_timeout(LONG).unwrap_err().is_disconnected(), "the handler is dropped");
}

#[test]
fn a_port_in_use_is_named_and_is_free_after_shutdown() {
    let server = echo(bind());
    let address = server.address();
    let message = Server::bind(address).unwrap_err().to_string();
    assert!(message.starts_with(&format!("cannot listen on {address}: the port is in use")), "{message}");
    server.shutdown(Duration::MAX).unwrap();
    assert_eq!(Server::bind(address).unwrap().address(), address);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    assert!(Server::bind("8787").unwrap_err().to_string().contains("an address and a port"));
    for server in [bind().max_connections(0), bind().head_timeout(Duration::ZERO)] {
        assert!(matches!(server.start(|_| unreachable!()), Err(Error::Invalid { .. })));
    }
}
