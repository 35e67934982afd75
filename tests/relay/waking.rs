//! Other programs' commits.

use sealpost::internals::PLANTED;
use sealpost::rusqlite::Connection;
use sealpost::{Endpoint, Relay, Store};

use crate::PATIENCE;
use crate::support::{Receiver, SECRET, wait_until};

#[test]
fn they_all_arrive_whether_or_not_their_writes_are_reported() {
    for bug in [None, Some("MissWrites")] {
        PLANTED.set(bug);
        let (folder, receiver) = (tempfile::tempdir().unwrap(), Receiver::ok());
        let store = Store::open(folder.path().join("shop.db")).unwrap();
        store.add_endpoint(Endpoint::new("erp", receiver.url("/hooks"), SECRET)).unwrap();
        let (relay, other) = (Relay::start(&store).unwrap(), Connection::open(store.path()).unwrap());
        for (count, delay) in [(1, None), (2, Some(0.2))] {
            let is_at_rest = "SELECT lease_token IS NULL FROM sealpost_endpoints";
            wait_until("the relay is at rest", || other.query_row(is_at_rest, [], |row| row.get(0)).unwrap());
            other
                .execute("INSERT INTO sealpost_outbox (type, payload, delay_seconds) VALUES ('a', 1, ?1)", [delay])
                .unwrap();
            receiver.wait_for(count);
        }
        relay.shutdown(PATIENCE).unwrap();
        drop((store, other));
        wait_until("no thread has the file open", || !folder.path().join("shop.db-wal").exists());
    }
}
