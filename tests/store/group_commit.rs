use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicI64, Ordering};
use std::thread;

use sealpost::rusqlite::Connection;
use sealpost::{Error, Result, Store, Tx};

use crate::{created, number, orders_and_events, shop};

fn checkout(tx: &Tx<'_>) -> Result<()> {
    tx.execute("INSERT INTO orders DEFAULT VALUES", [])?;
    tx.emit(created()).map(drop)
}

/// Runs `trouble` again and again among seven threads of good checkouts, and returns the errors that those got.
/// Whatever happens, the file must hold exactly the checkouts that were told `Ok`.
fn among_neighbours(store: &Store, trouble: impl Fn() + Sync) -> Vec<Error> {
    let saved = AtomicI64::new(0);
    let errors = thread::scope(|scope| {
        let neighbours: Vec<_> = (0..7)
            .map(|_| {
                scope.spawn(|| {
                    let errors: Vec<_> = (0..60).filter_map(|_| store.write(checkout).err()).collect();
                    saved.fetch_add(60 - errors.len() as i64, Ordering::SeqCst);
                    errors
                })
            })
            .collect();
        (0..60).for_each(|_| trouble());
        neighbours.into_iter().flat_map(|neighbour| neighbour.join().unwrap()).collect()
    });
    let saved = saved.into_inner();
    assert_eq!(orders_and_events(store), (saved, saved));
    errors
}

#[test]
fn sixteen_threads_of_increments_lose_none_and_share_commits() {
    let (_folder, store) = shop();
    store.write(checkout).unwrap();
    let joined_open_batch = AtomicI64::new(0);
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                for _ in 0..500 {
                    let increment = |tx: &Tx<'_>| {
                        let total: i64 = tx.query_row("SELECT total FROM orders", [], |row| row.get(0))?;
                        if total > number(&store, "SELECT total FROM orders") {
                            joined_open_batch.fetch_add(1, Ordering::SeqCst);
                        }
                        tx.execute("UPDATE orders SET total = ?1", [total + 1])?;
                        Ok(total + 1)
                    };
                    let mine = store.write(increment).unwrap();
                    assert!(number(&store, "SELECT total FROM orders") >= mine, "write returned before its commit");
                }
            });
        }
    });
    assert_eq!(number(&store, "SELECT total FROM orders"), 8000);
    assert!(joined_open_batch.into_inner() > 0);
}

#[test]
fn an_error_fails_only_its_caller_and_keeps_its_type() {
    #[derive(Debug, PartialEq)]
    enum ShopError {
        OutOfStock,
        Store,
    }
    impl From<Error> for ShopError {
        fn from(_: Error) -> Self {
            Self::Store
        }
    }
    let (_folder, store) = shop();
    let errors = among_neighbours(&store, || {
        let result = store.try_write(|tx| {
            checkout(tx)?;
            Err::<(), _>(ShopError::OutOfStock)
        });
        assert_eq!(result, Err(ShopError::OutOfStock));
    });
    assert!(errors.is_empty(), "{errors:?}");
}

#[test]
fn a_panic_is_rolled_back_and_the_next_write_works() {
    let (_folder, store) = shop();
    let errors = among_neighbours(&store, || {
        let write = || store.write(|tx| checkout(tx).map(|()| panic::resume_unwind(Box::new("bug"))));
        let panic = panic::catch_unwind(AssertUnwindSafe(write)).map(|_: Result<()>| ()).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"bug"));
    });
    assert!(errors.is_empty(), "{errors:?}");
}

#[test]
fn a_deferred_foreign_key_fails_only_its_caller() {
    let (_folder, store) = shop();
    let lines = "CREATE TABLE lines (order_id REFERENCES orders DEFERRABLE INITIALLY DEFERRED)";
    store.write(|tx| Ok(tx.execute(lines, [])?)).unwrap();
    let errors = among_neighbours(&store, || {
        let error = store.write(|tx| Ok(tx.execute("INSERT INTO lines VALUES (-1)", [])?)).unwrap_err();
        assert!(error.to_string().contains("FOREIGN KEY"), "{error}");
    });
    assert!(errors.is_empty(), "{errors:?}");
}

#[test]
fn a_swallowed_failed_emit_saves_nothing_and_says_so() {
    let (_folder, store) = shop();
    let errors = among_neighbours(&store, || {
        let result = store.write(|tx| {
            checkout(tx)?;
            assert!(tx.emit(sealpost::Event::from_json("order.paid", "{")).is_err());
            Ok(())
        });
        assert!(result.unwrap_err().to_string().contains("nothing was saved: the payload is not JSON"));
    });
    assert!(errors.is_empty(), "{errors:?}");
}

#[test]
fn a_swallowed_rollback_saves_nothing_and_every_caller_is_told() {
    let (_folder, store) = shop();
    for afterwards in ["", "SAVEPOINT mine"] {
        let errors = among_neighbours(&store, || {
            let result = store.write(|tx| {
                checkout(tx)?;
                assert!(tx.execute("INSERT OR ROLLBACK INTO orders (total) VALUES (NULL)", []).is_err());
                tx.execute_batch(afterwards)?;
                let _ = tx.execute("INSERT INTO orders DEFAULT VALUES", []);
                let _ = tx.emit(created());
                Ok(())
            });
            assert!(matches!(result, Err(Error::NotSaved { .. })), "{result:?}");
        });
        assert!(errors.iter().all(|error| error.to_string().starts_with("nothing was saved")), "{errors:?}");
        store.write(|tx| Ok(tx.execute_batch("DELETE FROM orders; DELETE FROM sealpost_events")?)).unwrap();
    }
}

#[test]
fn a_closure_cannot_end_the_transaction() {
    let (_folder, store) = shop();
    let errors = among_neighbours(&store, || {
        for statement in ["COMMIT", "END", "ROLLBACK", "BEGIN", "RELEASE sealpost_caller"] {
            let error = store.write(|tx| checkout(tx).and(Ok(tx.prepare_cached(statement)?.execute([])?)));
            assert!(error.unwrap_err().to_string().contains("refused inside a write"), "{statement}");
        }
    });
    assert!(errors.is_empty(), "{errors:?}");
}

#[test]
fn a_closure_may_use_savepoints_of_its_own() {
    let (_folder, store) = shop();
    let partly = |tx: &Tx<'_>| {
        checkout(tx)?;
        tx.execute_batch("SAVEPOINT extra")?;
        checkout(tx)?;
        Ok(tx.execute_batch("ROLLBACK TO extra; RELEASE extra")?)
    };
    store.write(partly).unwrap();
    assert_eq!(orders_and_events(&store), (1, 1));
}

#[test]
fn a_write_inside_a_write_is_an_error_even_through_a_second_store() {
    let (_folder, store) = shop();
    for inner in [store.clone(), Store::open(store.path()).unwrap()] {
        assert!(matches!(store.write(|_| inner.write(checkout)), Err(Error::NestedWrite)));
    }
    let (_other_folder, other) = shop();
    store.write(|_| other.write(checkout)).unwrap();
}

#[test]
fn a_full_disk_is_a_typed_error_and_writes_resume_without_a_restart() {
    let (_folder, store) = shop();
    let cap = |pages: i64| store.write(|tx| Ok(tx.pragma_update(None, "max_page_count", pages)?)).unwrap();
    cap(1);
    let saved = (0..).take_while(|_| store.write(checkout).is_ok()).count() as i64;
    assert!(matches!(store.write(checkout), Err(Error::DiskFull)));
    cap(1 << 20);
    store.write(checkout).unwrap();
    assert_eq!(orders_and_events(&store), (saved + 1, saved + 1));
}

#[test]
fn another_programs_long_lock_is_a_typed_error() {
    let (_folder, store) = shop();
    let impatient = Store::builder(store.path()).busy_timeout(std::time::Duration::from_millis(20)).open().unwrap();
    let other = Connection::open(store.path()).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert!(matches!(impatient.write(checkout), Err(Error::Busy)));
    other.execute_batch("COMMIT").unwrap();
    impatient.write(checkout).unwrap();
}

#[test]
fn a_read_sees_one_snapshot_and_cannot_write() {
    let (_folder, store) = shop();
    let count = |db: &Connection| db.query_row("SELECT count(*) FROM orders", [], |row| row.get::<_, i64>(0));
    let seen = store.read(|db| {
        let before = count(db)?;
        store.write(checkout)?;
        assert!(db.execute("DELETE FROM orders", []).is_err());
        Ok((before, count(db)?))
    });
    assert_eq!(seen.unwrap(), (0, 0));
    assert_eq!(orders_and_events(&store), (1, 1));
}
