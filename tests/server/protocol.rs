use std::net::SocketAddr;

use sealpost::http::Response;

use crate::client::{Client, bind, echo, post};

#[test]
fn one_connection_carries_many_requests_even_when_pipelined() {
    let server = echo(bind());
    let mut client = Client::new(&server);
    assert_eq!(client.ask(&post("one")).body, "one");
    client.send(&(post("two") + &post("") + &post("three")));
    assert_eq!([(); 3].map(|()| client.answer().body), ["two", "", "three"]);
}

#[test]
fn a_chunked_body_is_joined_without_its_extensions_and_trailers() {
    let server = echo(bind());
    let mut client = Client::new(&server);
    let request =
        "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n3;x=y\r\none\r\nA\r\n, and two.\r\n0\r\nSum: 1\r\n\r\n";
    assert_eq!(client.ask(request).body, "one, and two.");
    assert_eq!(client.ask(&post("next")).body, "next");
}

#[test]
fn http_1_0_closes_unless_it_asks_to_stay() {
    let server = echo(bind());
    let mut client = Client::new(&server);
    let kept = client.ask("POST / HTTP/1.0\r\nConnection: Keep-Alive\r\nContent-Length: 1\r\n\r\na");
    assert!(kept.head.contains("connection: keep-alive"), "{kept:?}");
    assert_eq!(client.ask("POST / HTTP/1.0\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\nb").body, "b");
    assert!(client.is_closed());
}

#[test]
fn either_side_can_ask_to_close() {
    let server = echo(bind());
    let mut client = Client::new(&server);
    assert_eq!(client.ask("GET / HTTP/1.1\r\nConnection: TE, close\r\n\r\n").status, 200);
    assert!(client.is_closed());

    let server = bind().start(|_| Response::builder().header("connection", "close").body(vec![]).unwrap()).unwrap();
    let mut client = Client::new(&server);
    assert!(client.ask(&post("")).head.contains("connection: close"));
    assert!(client.is_closed());
}

#[test]
fn head_gets_the_length_and_no_body() {
    let server = bind().start(|_| Response::new(b"a page".to_vec())).unwrap();
    let mut client = Client::new(&server);
    let answer = client.send("HEAD / HTTP/1.1\r\n\r\n").head();
    assert!(answer.head.contains("content-length: 6\r\n") && answer.head.contains("date: "), "{answer:?}");
    assert_eq!(client.ask("GET / HTTP/1.1\r\n\r\n").body, "a page");
}

#[test]
fn a_handler_cannot_break_the_framing() {
    let server = bind().start(|request| {
        let status = if request.body().is_empty() { 204 } else { 200 };
        let response = Response::builder().status(status).header("content-length", 1);
        response.header("transfer-encoding", "chunked").body(b"whole".to_vec()).unwrap()
    });
    let server = server.unwrap();
    let mut client = Client::new(&server);
    assert!(!client.send(&post("")).head().head.contains("content-length"));
    let answer = client.ask(&post("x"));
    assert!(answer.body == "whole" && !answer.head.contains("chunked"), "{answer:?}");
}

#[test]
fn a_client_that_expects_100_is_invited_to_send() {
    let server = echo(bind());
    let mut client = Client::new(&server);
    assert_eq!(client.send("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n").head().status, 100);
    assert_eq!(client.ask("hi").body, "hi");
}

#[test]
fn the_body_of_a_get_is_not_taken_for_a_request() {
    let server = echo(bind());
    let inner = post("smuggled");
    let request = format!("GET / HTTP/1.1\r\nContent-Length: {}\r\n\r\n{inner}", inner.len());
    assert_eq!(Client::new(&server).ask(&request).body, inner);
}

#[test]
fn ambiguous_framing_is_refused_and_ends_the_connection() {
    let server = echo(bind());
    for (request, status) in [
        ("POST / HTTP/1.1\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
        ("POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", 400),
        ("POST / HTTP/1.1\r\nContent-Length: +1\r\n\r\na", 400),
        ("POST / HTTP/1.1\r\nContent-Length : 1\r\n\r\na", 400),
        ("POST / HTTP/1.1\r\nContent-Length: 99999999999999999999\r\n\r\n", 400),
        ("POST / HTTP/1.1\r\nFolded: a\r\n Content-Length: 1\r\n\r\na", 400),
        ("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
        ("POST / HTTP/1.1\r\nTransfer-Encoding: chunked, identity\r\n\r\n0\r\n\r\n", 400),
        ("POST / HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", 501),
        ("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n+1\r\na\r\n0\r\n\r\n", 400),
        ("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;\nx\r\na\r\n0\r\n\r\n", 400),
        ("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nab\r\n0\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n", 400),
        ("\u{16}\u{3}\u{1}\u{2}\0", 400),
    ] {
        let mut client = Client::new(&server);
        assert_eq!(client.ask(&(request.to_owned() + &post("next"))).status, status, "{request:?}");
        assert!(client.is_closed(), "{request:?}");
    }
}

#[test]
fn a_panic_in_the_handler_is_a_500_and_the_next_request_works() {
    let server = bind().start(|request| Response::new(vec![request.body()[0]])).unwrap();
    let mut client = Client::new(&server);
    assert_eq!(client.ask(&post("")).status, 500);
    assert_eq!(client.ask(&post("ok")).body, "o");
}

#[test]
fn the_handler_sees_the_peers_address() {
    let server =
        bind().start(|request| Response::new(request.extensions().get::<SocketAddr>().unwrap().to_string().into()));
    let server = server.unwrap();
    let mut client = Client::new(&server);
    assert_eq!(client.ask(&post("")).body, client.0.get_ref().local_addr().unwrap().to_string());
}
