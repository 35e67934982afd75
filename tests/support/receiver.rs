//! An HTTP receiver on loopback that records requests and answers as it is told.

use std::io::{BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{Answer, Received, wait_for, wait_until};

type Rule = Arc<dyn Fn(&Received) -> Answer + Send + Sync>;

struct Shared {
    rule: Mutex<Rule>,
    requests: Mutex<Vec<Received>>,
    sockets: Mutex<Vec<Weak<TcpStream>>>,
    connections: AtomicUsize,
    down: AtomicBool,
    tls: Option<Arc<ServerConfig>>,
}

/// A request is recorded before it is answered. Each connection has a thread, so a rule may block.
pub struct Receiver {
    address: SocketAddr,
    shared: Arc<Shared>,
    acceptor: Mutex<Option<JoinHandle<()>>>,
    /// An open connection keeps the system from giving our port to another test while we are down.
    _anchor: (TcpStream, TcpStream),
}

impl Receiver {
    /// Answers 200 to everything.
    pub fn ok() -> Self {
        Self::start(|_| 200)
    }

    pub fn start<A: Into<Answer>>(rule: impl Fn(&Received) -> A + Send + Sync + 'static) -> Self {
        Self::bind(None, Arc::new(move |request| rule(request).into()))
    }

    /// Gives these answers in order, and 200 after them.
    pub fn script(answers: impl IntoIterator<Item = impl Into<Answer>>) -> Self {
        let answers = Mutex::new(answers.into_iter().map(Into::into).collect::<Vec<Answer>>().into_iter());
        Self::start(move |_| answers.lock().next().unwrap_or(Answer::status(200)))
    }

    /// Speaks TLS, and answers 200.
    pub fn tls(config: ServerConfig) -> Self {
        Self::bind(Some(Arc::new(config)), Arc::new(|_| Answer::status(200)))
    }

    fn bind(tls: Option<Arc<ServerConfig>>, rule: Rule) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let _anchor = (TcpStream::connect(address).unwrap(), listener.accept().unwrap().0);
        let (requests, sockets, connections, down) = Default::default();
        let shared = Arc::new(Shared { rule: Mutex::new(rule), requests, sockets, connections, down, tls });
        Self { address, acceptor: Mutex::new(Some(accept(listener, &shared))), shared, _anchor }
    }

    /// Replaces the rule.
    pub fn answer<A: Into<Answer>>(&self, rule: impl Fn(&Received) -> A + Send + Sync + 'static) {
        *self.shared.rule.lock() = Arc::new(move |request| rule(request).into());
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", if self.shared.tls.is_some() { "https" } else { "http" }, self.address)
    }

    pub fn requests(&self) -> Vec<Received> {
        self.shared.requests.lock().clone()
    }

    pub fn count(&self) -> usize {
        self.shared.requests.lock().len()
    }

    /// How many connections it has accepted in all.
    pub fn connections(&self) -> usize {
        self.shared.connections.load(SeqCst)
    }

    /// All requests so far, once there are at least `count`.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Received> {
        wait_until(&format!("{count} requests have arrived"), || self.count() >= count);
        self.requests()
    }

    /// Closes its connections and refuses new ones.
    pub fn go_down(&self) {
        let Some(acceptor) = self.acceptor.lock().take() else { return };
        self.shared.down.store(true, SeqCst);
        let _wake = TcpStream::connect(self.address);
        acceptor.join().unwrap();
        self.close_connections();
    }

    /// Listens again, on the same port.
    pub fn come_up(&self) {
        let listener = wait_for("the port is free", || TcpListener::bind(self.address).ok());
        self.shared.down.store(false, SeqCst);
        *self.acceptor.lock() = Some(accept(listener, &self.shared));
    }

    pub fn close_connections(&self) {
        for socket in self.shared.sockets.lock().drain(..).filter_map(|socket| socket.upgrade()) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.go_down();
    }
}

fn accept(listener: TcpListener, shared: &Arc<Shared>) -> JoinHandle<()> {
    let shared = Arc::clone(shared);
    thread::spawn(move || {
        for socket in listener.incoming().flatten().take_while(|_| !shared.down.load(SeqCst)) {
            let (socket, shared) = (Arc::new(socket), Arc::clone(&shared));
            let _ = socket.set_nodelay(true);
            shared.connections.fetch_add(1, SeqCst);
            shared.sockets.lock().push(Arc::downgrade(&socket));
            thread::spawn(move || match shared.tls.clone() {
                Some(tls) => serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), &*socket), &shared),
                None => serve(&*socket, &shared),
            });
        }
    })
}

fn serve(stream: impl Read + Write, shared: &Shared) {
    let mut stream = BufReader::new(stream);
    while let Some(request) = Received::read(&mut stream) {
        shared.requests.lock().push(request.clone());
        let rule = Arc::clone(&shared.rule.lock());
        if rule(&request).write(stream.get_mut()).is_err() {
            return;
        }
    }
}
