//! Refunds an order through a payment API whose first answer gets lost: one refund is made, and recorded once.
//!
//! Run it with `cargo run --example refund`.

use std::error::Error;
use std::thread;
use std::time::{Duration, Instant};

use sealpost::{BodyFormat, Endpoint, Event, Inbox, Relay, Store};
use serde::Deserialize;
use serde_json::json;

const SCHEMA: &str = "
    CREATE TABLE orders (id INTEGER PRIMARY KEY, charge TEXT NOT NULL, total INTEGER NOT NULL, state TEXT NOT NULL);
    CREATE TABLE refunds (id TEXT NOT NULL, order_id INTEGER NOT NULL REFERENCES orders);
    INSERT INTO orders VALUES (42, 'ch_1', 4200, 'paid');";

#[derive(Deserialize)]
struct Refund {
    id: String,
    order: i64,
}

/// Public so that the tests can run it.
pub fn main() -> Result<(), Box<dyn Error>> {
    let api = payment_api::start()?;
    let folder = tempfile::tempdir()?;
    let store = Store::builder(folder.path().join("shop.db")).migrations([SCHEMA]).open()?;

    store.add_endpoint(
        Endpoint::unsigned("payments", format!("http://{}/v1/charges/{{data.charge}}/refunds", api.address))
            .types(["refund.requested"])
            .body(BodyFormat::Form)
            .bearer_auth("sk_test")
            .reply(true)
            // After this the API has forgotten the event's key, and a retry could refund twice.
            .idempotency_window(Duration::from_secs(24 * 3600)),
    )?;
    let relay = Relay::start(&store)?;

    // The API's answer arrives as a message from the endpoint's name, and is handled once.
    let inbox = Inbox::builder(&store)
        .on("payments", "*", |tx, reply| {
            let refund: Refund = reply.json()?;
            tx.execute("INSERT INTO refunds VALUES (?1, ?2)", (&refund.id, refund.order))?;
            tx.execute("UPDATE orders SET state = 'refunded' WHERE id = ?1", [refund.order])?;
            Ok(())
        })
        .start()?;

    // The call to the API is an event, so it happens exactly if the cancellation commits.
    store.write(|tx| {
        let cancel = "UPDATE orders SET state = 'cancelled' WHERE id = 42 RETURNING charge, total";
        let (charge, total): (String, i64) = tx.query_row(cancel, [], |row| row.try_into())?;
        let refund = json!({ "charge": charge, "amount": total, "metadata": { "order": 42 } });
        tx.emit(Event::new("refund.requested", refund).aggregate("order", 42))
    })?;

    relay.drain(Duration::from_secs(60))?;
    wait_until_refunded(&store)?;
    inbox.shutdown(Duration::from_secs(30))?;

    let recorded: usize = store.read(|db| Ok(db.query_row("SELECT count(*) FROM refunds", [], |row| row.get(0))?))?;
    let (requests, made) = api.requests_and_refunds();
    println!("requests: {requests}, refunds made: {made}, refunds recorded: {recorded}");
    assert_eq!((requests, made, recorded), (2, 1, 1));
    Ok(())
}

fn wait_until_refunded(store: &Store) -> Result<(), Box<dyn Error>> {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !store.read(|db| Ok(db.prepare("SELECT 1 FROM orders WHERE state = 'refunded'")?.exists([])?))? {
        if Instant::now() > deadline {
            return Err("the reply was not handled".into());
        }
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// A stand-in for a payment provider. It honours idempotency keys, and hangs up instead of giving its first answer.
mod payment_api {
    use std::collections::HashMap;
    use std::io::{self, BufRead, BufReader, Read, Write};
    use std::net::{SocketAddr, TcpListener, TcpStream};
    use std::sync::Arc;
    use std::thread;

    use parking_lot::Mutex;

    pub struct Api {
        pub address: SocketAddr,
        ledger: Arc<Mutex<Ledger>>,
    }

    #[derive(Default)]
    struct Ledger {
        requests: usize,
        answers_by_key: HashMap<String, String>,
    }

    impl Api {
        pub fn requests_and_refunds(&self) -> (usize, usize) {
            let ledger = self.ledger.lock();
            (ledger.requests, ledger.answers_by_key.len())
        }
    }

    pub fn start() -> io::Result<Api> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let api = Api { address: listener.local_addr()?, ledger: Arc::default() };
        let ledger = Arc::clone(&api.ledger);
        thread::spawn(move || listener.incoming().try_for_each(|socket| serve(&socket?, &mut ledger.lock())));
        Ok(api)
    }

    fn serve(mut socket: &TcpStream, ledger: &mut Ledger) -> io::Result<()> {
        let mut reader = BufReader::new(socket);
        let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let header = |name| head.iter().find_map(|line| line.strip_prefix(name)).ok_or(io::ErrorKind::InvalidData);
        let mut form = vec![0; header("content-length: ")?.parse().map_err(io::Error::other)?];
        reader.read_exact(&mut form)?;
        println!("{} {}", head[0], String::from_utf8_lossy(&form));

        ledger.requests += 1;
        let fields: HashMap<_, _> = form_urlencoded::parse(&form).collect();
        let refund = format!(r#"{{"id":"re_{}","order":{}}}"#, ledger.requests, fields["metadata[order]"]);
        let answer = ledger.answers_by_key.entry(header("idempotency-key: ")?.to_owned()).or_insert(refund);
        if ledger.requests == 1 {
            println!("  refunded, but the answer is lost");
            return Ok(());
        }
        println!("  the key is known: {answer}");
        write!(socket, "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close\r\n\r\n{answer}")
    }
}
