//! webhooksmith's SQLite engine. It has one connection and sends one request at a time, and neither is a setting.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use kit::{Backlog, Contestant, Order};
use tokio::runtime::Runtime;
use webhooksmith::SqliteEngine;

struct Webhooksmith {
    engine: Arc<SqliteEngine>,
    endpoint: uuid::Uuid,
    runtime: Runtime,
}

impl Contestant for Webhooksmith {
    fn open(file: &Path, url: &str, _variant: &str) -> Result<Self> {
        let runtime = Runtime::new()?;
        let (engine, endpoint) = runtime.block_on(async {
            let database = format!("sqlite://{}?mode=rwc", file.display());
            let engine = SqliteEngine::builder().database_url(database).allow_insecure_urls().build().await?;
            engine.migrate().await?;
            sqlx::query(kit::CREATE_ORDERS).execute(engine.pool()).await?;
            let level: i64 = sqlx::query_scalar("PRAGMA synchronous").fetch_one(engine.pool()).await?;
            ensure!(level == 2, "commits are not synced");
            let endpoint = engine.register(url, kit::SECRET).await?.id;
            Ok((engine, endpoint))
        })?;
        Ok(Self { engine: Arc::new(engine), endpoint, runtime })
    }

    fn commit(&self, order: Order) -> Result<()> {
        self.save([order])
    }

    fn fill(&self, backlog: &Backlog) -> Result<()> {
        self.save(backlog.orders().map(|(order, _)| order))
    }

    fn deliver(&mut self) -> Result<()> {
        let engine = Arc::clone(&self.engine);
        self.runtime.spawn(async move { engine.run().await });
        Ok(())
    }
}

impl Webhooksmith {
    fn save(&self, orders: impl IntoIterator<Item = Order>) -> Result<()> {
        self.runtime.block_on(async {
            let mut tx = self.engine.pool().begin().await?;
            for order in orders {
                sqlx::query(kit::INSERT_ORDER).execute(&mut *tx).await?;
                self.engine.send_in_tx("order.created", serde_json::to_value(order)?, self.endpoint, &mut tx).await?;
            }
            Ok(tx.commit().await?)
        })
    }
}

fn main() -> Result<()> {
    kit::compete::<Webhooksmith>()
}
