//! Slow and broken lines, on real sockets. The time-outs are scaled down, and a transfer takes several times as long.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use sealpost::http::Response;
use sealpost::internals::SteppedCaller;
use sealpost::{Event, Server};
use serde_json::json;

use crate::helpers::{Hq, numbers};

const TIME_OUT: Duration = Duration::from_secs(1);

/// Passes 100 KB a second each way. After `limit` bytes of an answer it passes no more, and closes if it `hangs_up`.
fn line(to: SocketAddr, limit: u64, hangs_up: bool) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let trickle = move |from: TcpStream, mut to: TcpStream, limit| -> io::Result<()> {
        let (mut from, mut piece) = (from.take(limit), [0; 2000]);
        while let count @ 1.. = from.read(&mut piece)? {
            to.write_all(&piece[..count])?;
            thread::sleep(Duration::from_millis(20));
        }
        if hangs_up { to.shutdown(Shutdown::Write) } else { Ok(()) }
    };
    thread::spawn(move || {
        for near in listener.incoming().map(Result::unwrap) {
            let far = TcpStream::connect(to).unwrap();
            let (near_too, far_too) = (near.try_clone().unwrap(), far.try_clone().unwrap());
            thread::spawn(move || trickle(near, far, u64::MAX));
            thread::spawn(move || trickle(far_too, near_too, limit));
        }
    });
    url
}

/// About 300 KB, even when it is compressed.
fn large(event_type: &str) -> Event {
    let mut random = fastrand::Rng::with_seed(1);
    Event::new(event_type, json!({ "n": 1, "noise": (0..400_000).map(|_| random.alphanumeric()).collect::<String>() }))
}

#[test]
fn a_large_event_crosses_a_slow_line_either_way() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    hq.emit([large("price.list")]);
    till.emit([large("sale.report")]);
    let link = sealpost::Link::start(&hq.store).unwrap();
    let hub = link.hub();
    let server =
        Server::bind("127.0.0.1:0").unwrap().body_timeout(TIME_OUT).start(move |request| hub.respond(&request));
    let server = server.unwrap();
    // Or the hub would hold the last polls.
    drop(link);
    let url = line(server.address(), u64::MAX, true);
    till.sync_over(&mut hq, 3, |_, request| SteppedCaller::post(&url, request, 2 * TIME_OUT).ok());
    assert_eq!((numbers(&till.store, "hq"), numbers(&hq.store, "till-1")), (vec![1], vec![1]));
}

#[test]
fn an_answer_that_breaks_off_or_stalls_is_called_so() {
    let server = Server::bind("127.0.0.1:0").unwrap().start(|_| Response::new(vec![0; 100_000])).unwrap();
    for (hangs_up, cause) in [(true, "broke off after"), (false, "timed out after")] {
        let ended = SteppedCaller::post(&line(server.address(), 40_000, hangs_up), b"", 2 * TIME_OUT);
        let error = ended.map(|answer| answer.body().len()).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
