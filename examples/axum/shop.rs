//! The inbox inside an axum application, which records each Stripe payment once.
//!
//! ```sh
//! STRIPE_SECRET=whsec_test cargo run --manifest-path examples/axum/Cargo.toml --example shop
//!
//! echo '{"id":"evt_1","type":"payment_intent.succeeded","data":{"object":{"id":"pi_1","amount":4200}}}' |
//!     sealpost inbox send stripe - --secret whsec_test --to http://127.0.0.1:3000/hooks/stripe
//! curl http://127.0.0.1:3000/takings
//! ```

use std::error::Error;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, post};
use sealpost::{HandlerError, Inbox, Message, Receiver, Source, Store, Tx};
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;

const SCHEMA: &str = "CREATE TABLE payments (id TEXT PRIMARY KEY, cents INTEGER NOT NULL)";

#[derive(Deserialize)]
struct Data {
    object: Payment,
}

#[derive(Deserialize)]
struct Payment {
    id: String,
    amount: i64,
}

/// Runs on the inbox's own thread, not the runtime's.
fn record_payment(tx: &Tx<'_>, message: &Message) -> Result<(), HandlerError> {
    let payment = message.data::<Data>()?.object;
    tx.execute("INSERT INTO payments VALUES (?1, ?2)", (payment.id, payment.amount))?;
    Ok(())
}

fn start_inbox(store: &Store, stripe: Source) -> sealpost::Result<Inbox> {
    let stripe = stripe.types(["payment_intent.succeeded"]);
    Inbox::builder(store).source(stripe).on("stripe", "*", record_payment).start()
}

fn routes(store: &Store, inbox: &Inbox) -> Router {
    Router::new()
        .route("/hooks/{source}", post(webhook).with_state(inbox.receiver()))
        .route("/takings", get(takings).with_state(store.clone()))
}

async fn webhook(State(receiver): State<Receiver>, request: Request) -> Result<Response, StatusCode> {
    let limit = receiver.body_limit(request.uri()).ok_or(StatusCode::NOT_FOUND)?;
    let (head, body) = request.into_parts();
    // The signature covers the raw bytes, so no extractor may parse them first.
    let body = to_bytes(body, limit).await.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
    // Storing waits for the disk, which a thread of the runtime must never do.
    let response = spawn_blocking(move || receiver.route(&Request::from_parts(head, body))).await;
    Ok(response.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?.map(Body::from))
}

async fn takings(State(store): State<Store>) -> Result<String, StatusCode> {
    let sum = "SELECT coalesce(sum(cents), 0) FROM payments";
    let cents = spawn_blocking(move || store.read(|db| Ok(db.query_row(sum, [], |row| row.get::<_, i64>(0))?)));
    match cents.await {
        Ok(Ok(cents)) => Ok(format!("{cents} cents\n")),
        _ => Err(StatusCode::INTERNAL_SERVER_ERROR),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let store = Store::builder("axum-shop.db").migrations([SCHEMA]).open()?;
    let inbox = start_inbox(&store, Source::stripe("stripe", "env:STRIPE_SECRET"))?;
    let listener = TcpListener::bind("127.0.0.1:3000").await?;
    println!("taking webhooks at http://{}/hooks/stripe", listener.local_addr()?);
    let interrupted = async { drop(tokio::signal::ctrl_c().await) };
    axum::serve(listener, routes(&store, &inbox)).with_graceful_shutdown(interrupted).await?;
    Ok(inbox.shutdown(Duration::from_secs(5))?)
}

#[cfg(test)]
mod tests;
