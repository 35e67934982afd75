//! A NATS source goes on from the position that its file keeps.

use crate::binary::Folder;
use crate::broker::{Broker, STREAM};
use crate::helpers::{count, emit};
use crate::support::wait_until;

#[test]
fn a_restored_file_reads_only_what_it_lacks_and_a_new_stream_from_its_start() {
    let broker = Broker::with_stream();
    let url = broker.url();
    let publisher = Folder::with(&format!("[endpoints.broker]\nurl = \"{url}\"\n"));
    let shop = Folder::with(&format!(
        "[sources.bus]\nprovider = \"nats\"\nstream = {{ url = \"{url}\", name = \"{STREAM}\" }}\n"
    ));
    let _publishing = publisher.serve();
    let publish = |orders: &[&str]| orders.iter().for_each(|order| drop(emit(&publisher, "order.paid", order)));
    let reaches = |sequence: i64| {
        wait_until("the position is stored", || {
            count(&shop, &format!("sealpost_sources WHERE stream_sequence = {sequence}")) == 1
        });
    };
    let serve = shop.serve();
    publish(&["1", "2", "3"]);
    reaches(3);
    // As pruning does in time. Reading these again would handle them again.
    shop.connect().execute("DELETE FROM sealpost_messages", []).unwrap();
    shop.run(&["backup", "backup.db"]).ok();
    publish(&["4"]);
    reaches(4);
    serve.stop("TERM").ok();

    shop.run(&["restore", "backup.db", "--yes"]).ok();
    let serve = shop.serve();
    reaches(4);
    assert_eq!(shop.query::<String>("SELECT group_concat(aggregate_id) FROM sealpost_inbox"), "4");
    serve.stop("TERM").ok();

    broker.ask(async |jetstream| jetstream.delete_stream(STREAM).await.unwrap());
    broker.create_stream(Default::default());
    publish(&["5"]);
    let _serve = shop.serve();
    reaches(1);
    assert_eq!(count(&shop, "sealpost_inbox"), 2);
}
