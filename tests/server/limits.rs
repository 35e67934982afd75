use std::io::Write;
use std::thread;

use sealpost::http::Response;

use crate::client::{Client, LONG, SHORT, bind, echo, post};

const CHUNKED: &str = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";

#[test]
fn the_body_limit_depends_on_the_head_and_holds_to_the_byte() {
    let server = echo(bind().body_limit(|head| if head.uri == "/" { 4 } else { 5 }));
    let status = |request: &str| Client::new(&server).ask(request).status;
    assert_eq!(status(&post("1234")), 200);
    assert_eq!(status(&post("12345")), 413);
    assert_eq!(status(&post("12345").replacen('/', "/roomy", 1)), 200);
    assert_eq!(status(&format!("{CHUNKED}2\r\n12\r\n2\r\n34\r\n0\r\n\r\n")), 200);
    assert_eq!(status(&format!("{CHUNKED}2\r\n12\r\n3\r\n345\r\n0\r\n\r\n")), 413);
}

#[test]
fn a_chunked_body_over_the_limit_gets_413_before_it_ends() {
    let server = echo(bind().body_limit(|_| 1000));
    assert_eq!(Client::new(&server).ask(&format!("{CHUNKED}ffffffff\r\n{}", "x".repeat(1001))).status, 413);
}

#[test]
fn a_body_declared_too_large_is_not_invited() {
    let server = echo(bind());
    let request = "POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1048577\r\n\r\n";
    assert_eq!(Client::new(&server).ask(request).status, 413);
}

#[test]
fn a_client_that_sends_everything_before_it_reads_still_gets_its_413() {
    let server = echo(bind());
    assert_eq!(Client::new(&server).ask(&post(&"x".repeat(24 << 20))).status, 413);
}

#[test]
fn framing_without_end_is_refused() {
    let server = echo(bind().body_limit(|_| 10));
    assert_eq!(Client::new(&server).ask(&format!("{CHUNKED}0\r\n{}", "A: b\r\n".repeat(20_000))).status, 413);
    assert_eq!(Client::new(&server).ask(&format!("{CHUNKED}{}", "0".repeat(40_000))).status, 400);
}

#[test]
fn the_head_is_limited_in_bytes_and_in_lines() {
    let server = echo(bind());
    let status = |headers: String| Client::new(&server).ask(&format!("GET / HTTP/1.1\r\n{headers}\r\n")).status;
    let filling = |total: usize| format!("A: {}\r\n", "b".repeat(total - "GET / HTTP/1.1\r\nA: \r\n\r\n".len()));
    assert_eq!([status(filling(32_768)), status(filling(32_769))], [200, 431]);
    assert_eq!([status("A: b\r\n".repeat(128)), status("A: b\r\n".repeat(129))], [200, 431]);
}

#[test]
fn silent_and_idle_connections_time_out() {
    let server = echo(bind().head_timeout(SHORT));
    assert!(Client::new(&server).is_closed());

    let server = echo(bind().idle_timeout(SHORT));
    let mut client = Client::new(&server);
    assert_eq!(client.ask(&post("")).status, 200);
    assert!(client.is_closed());
}

#[test]
fn dripping_does_not_extend_a_deadline() {
    for (server, start) in [
        (bind().head_timeout(5 * SHORT), "GET / HTTP/1.1\r\nA: "),
        (bind().body_timeout(5 * SHORT), "POST / HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n"),
    ] {
        let server = echo(server);
        let mut client = Client::new(&server);
        let mut tap = client.send(start).0.get_ref().try_clone().unwrap();
        let (_running, stopped) = crossbeam_channel::bounded::<()>(0);
        thread::spawn(move || {
            while stopped.recv_timeout(SHORT / 10).is_err_and(|e| e.is_timeout()) && tap.write(b"x").is_ok() {}
        });
        assert_eq!(client.answer().status, 408, "{start:?}");
    }
}

#[test]
fn an_answer_goes_on_past_the_time_out_while_the_client_keeps_reading() {
    let server = bind().body_timeout(5 * SHORT).start(|_| Response::new(vec![0; 32 << 20])).unwrap();
    let mut client = Client::new(&server);
    assert_eq!(client.send(&post("")).head().status, 200);
    let mut piece = vec![0; 1 << 20];
    for _ in 0..32 {
        std::io::Read::read_exact(&mut client.0, &mut piece).unwrap();
        thread::sleep(SHORT / 3);
    }
}

#[test]
fn a_client_that_never_reads_is_dropped() {
    let server = bind().body_timeout(SHORT).start(|_| Response::new(vec![0; 64 << 20])).unwrap();
    let mut client = Client::new(&server);
    assert_eq!(client.send(&post("")).head().status, 200);
    server.shutdown(LONG).unwrap();
}
