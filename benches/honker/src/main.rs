//! honker, with a ureq worker: `plain` claims and acknowledges each job, `batched` does both in batches.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use honker::{Database, EnqueueOpts, Job, Queue, QueueOpts};
use kit::{Backlog, Contestant, IN_FLIGHT, Order, Poster};

const CLAIM: i64 = 512;
const WORKER: &str = "worker";

struct Honker {
    database: Database,
    queue: Queue,
    url: String,
    batched: bool,
}

impl Contestant for Honker {
    fn open(file: &Path, url: &str, variant: &str) -> Result<Self> {
        let database = Database::open(file)?;
        let level: i64 = database.with_conn(|connection| {
            connection.execute_batch(&format!("PRAGMA synchronous = FULL; {}", kit::CREATE_ORDERS))?;
            connection.query_row("PRAGMA synchronous", [], |row| row.get(0))
        })?;
        ensure!(level == 2, "commits are not synced");
        let queue = database.queue("orders", QueueOpts::default());
        Ok(Self { database, queue, url: url.to_owned(), batched: variant == "batched" })
    }

    fn commit(&self, order: Order) -> Result<()> {
        let tx = self.database.transaction()?;
        tx.conn().prepare_cached(kit::INSERT_ORDER)?.execute([])?;
        self.queue.enqueue_tx(&tx, &order, EnqueueOpts::default())?;
        Ok(tx.commit()?)
    }

    fn fill(&self, backlog: &Backlog) -> Result<()> {
        let tx = self.database.transaction()?;
        for (order, _) in backlog.orders() {
            self.queue.enqueue_tx(&tx, &order, EnqueueOpts::default())?;
        }
        Ok(tx.commit()?)
    }

    fn deliver(&mut self) -> Result<()> {
        if self.batched { self.deliver_in_batches() } else { self.deliver_singly() }
    }
}

impl Honker {
    fn deliver_singly(&self) -> Result<()> {
        for _ in 0..IN_FLIGHT {
            let (poster, jobs) = (Poster::new(&self.url)?, self.queue.claim_waker());
            kit::spawn(move || {
                while let Some(job) = jobs.next(WORKER)? {
                    poster.post(job.id, &job.payload)?;
                    job.ack()?;
                }
                Ok(())
            });
        }
        Ok(())
    }

    /// One thread claims ahead of the senders and another acknowledges behind them, so no sender waits for a sync.
    fn deliver_in_batches(&self) -> Result<()> {
        let (claimed, to_send) = crossbeam_channel::bounded::<Job>(CLAIM as usize);
        let (sent, to_acknowledge) = crossbeam_channel::unbounded();
        for _ in 0..IN_FLIGHT {
            let (poster, to_send, sent) = (Poster::new(&self.url)?, to_send.clone(), sent.clone());
            kit::spawn(move || {
                to_send.iter().try_for_each(|job| {
                    poster.post(job.id, &job.payload)?;
                    Ok(sent.send(job.id)?)
                })
            });
        }
        let (queue, updates) = (self.queue.clone(), self.database.update_events());
        kit::spawn(move || {
            loop {
                let jobs = queue.claim_batch(WORKER, CLAIM)?;
                if jobs.is_empty() {
                    updates.recv_timeout(Duration::from_secs(1))?;
                }
                for job in jobs {
                    ensure!(claimed.send(job).is_ok(), "the senders have ended");
                }
            }
        });
        let queue = self.queue.clone();
        kit::spawn(move || {
            for first in &to_acknowledge {
                // Without the pause, each batch would be a handful.
                std::thread::sleep(Duration::from_millis(5));
                queue.ack_batch(&[first].into_iter().chain(to_acknowledge.try_iter()).collect::<Vec<_>>(), WORKER)?;
            }
            Ok(())
        });
        Ok(())
    }
}

fn main() -> Result<()> {
    kit::compete::<Honker>()
}
