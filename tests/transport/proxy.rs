use std::io::{self, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;

use sealpost::{Endpoint, Stage};

use crate::support::{Authority, Received, Receiver, SECRET};
use crate::{assert_accepted, assert_fails, erp};

/// Tunnels one connection to `receiver`, whatever host is asked for, and reports the request.
fn proxy_to(receiver: &Receiver) -> (SocketAddr, mpsc::Receiver<Received>) {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), receiver.address());
    let (address, (report, asked)) = (listener.local_addr().unwrap(), mpsc::channel());
    thread::spawn(move || {
        let (client, server) = (listener.accept().unwrap().0, TcpStream::connect(target).unwrap());
        report.send(Received::read_head(&mut BufReader::new(&client)).unwrap()).unwrap();
        (&client).write_all(b"HTTP/1.1 200 Connected\r\n\r\n").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &server, &mut &client));
            let _ = io::copy(&mut &client, &mut &server);
            let _ = server.shutdown(Shutdown::Both);
        });
    });
    (address, asked)
}

#[test]
fn tls_is_tunnelled_through_a_proxy_that_resolves_the_name() {
    let ca = Authority::new("ours");
    let receiver = Receiver::tls(ca.server("erp.test", None));
    let (proxy, asked) = proxy_to(&receiver);
    let endpoint = Endpoint::new("erp", "https://erp.test/hooks", SECRET).ca(ca.path());
    assert_accepted(&endpoint.proxy(format!("http://ann:p%40ss@{proxy}")));
    let connect = asked.recv().unwrap();
    assert_eq!((connect.method.as_str(), connect.path.as_str()), ("CONNECT", "erp.test:443"));
    assert_eq!(connect.header("proxy-authorization"), Some("Basic YW5uOnBAc3M="));
    assert_eq!(receiver.requests()[0].header("proxy-authorization"), None);
}

#[test]
fn a_proxy_that_is_set_is_used_for_loopback_too() {
    let receiver = Receiver::ok();
    let (proxy, asked) = proxy_to(&receiver);
    assert_accepted(&erp(&receiver).proxy(proxy.to_string()));
    assert_eq!(asked.try_recv().unwrap().path, receiver.address().to_string());
}

#[test]
fn a_proxys_failure_is_put_down_to_the_proxy() {
    let (receiver, proxy) = (Receiver::ok(), Receiver::start(|_| 407));
    let endpoint = erp(&receiver).proxy(format!("http://ann:hunter2@{}", proxy.address()));
    assert_fails(&endpoint, Stage::Connection, "through the proxy: proxy server responded 407");
    proxy.go_down();
    assert_fails(&endpoint, Stage::Connection, &format!("through the proxy: {}", proxy.address()));
    assert_eq!(receiver.connections(), 0);
}
