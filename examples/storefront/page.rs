//! The shop's one page, which also shows its outbox and inbox.

use askama::Template;
use sealpost::ops::{EventReport, EventSearch, EventState};
use sealpost::{Result, Store};
use uuid::Uuid;

use crate::orders::{self, Order, PRODUCTS};

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
{% if is_changing() %}<meta http-equiv="refresh" content="1">{% endif %}
<title>The tea shop</title>
<style>
  :root { color-scheme: light dark }
  body { font: 1rem/1.5 system-ui, sans-serif; max-width: 42rem; margin: 2rem auto; padding: 0 1rem }
  table { width: 100%; border-collapse: collapse }
  td, th { text-align: left; padding: .35rem .75rem .35rem 0; border-bottom: 1px solid #8884 }
  .inbox td { overflow-wrap: anywhere }
  form { display: inline }
  button { font: inherit; padding: .25rem .75rem }
</style>
<h1>The tea shop</h1>
<p>Its owner has a <a href="/ops/">dashboard</a>. The link that signs in is in the terminal.</p>
{% for (name, price) in PRODUCTS %}
<form method="post" action="/checkout/{{ name }}?{{ visit }}"><button>Buy {{ name }}, {{ Self::euros(*price) }}</button></form>
{% endfor %}

<h2>Orders</h2>
<table>
  <tr><th>Order<th>Product<th>Total<th>Payment
  {% for order in orders %}
  <tr><td>{{ order.id }}<td>{{ order.product }}<td>{{ Self::euros(*order.total) }}<td>
    {%- if order.is_paid %}paid
    {%- else if can_pay %}<form method="post" action="/pay/{{ order.id }}"><button>Pay</button></form>
    {%- else %}waiting for Stripe{% endif %}
  {% endfor %}
</table>

<h2>Outbox</h2>
<table>
  <tr><th>Event<th>Order<th>Warehouse
  {% for event in outbox %}
  <tr><td>{{ event.event_type }}<td>{% if let Some(order) = event.aggregate %}{{ order.id }}{% endif %}<td>{{ event.state }}
  {% endfor %}
</table>

<h2>Inbox</h2>
<table class="inbox">
  <tr><th>Message<th>Status<th>Duplicates absorbed
  {% for (kind, status, duplicates) in inbox %}
  <tr><td>{{ kind }}<td>{{ status }}<td>{{ duplicates }}
  {% endfor %}
</table>
"#
)]
pub struct Page {
    orders: Vec<Order>,
    outbox: Vec<EventReport>,
    inbox: Vec<(String, String, i64)>,
    can_pay: bool,
    /// New each time the page is shown, so that a form that is sent twice is known.
    visit: Uuid,
}

impl Page {
    pub fn read(store: &Store, can_pay: bool) -> Result<Self> {
        // The view's `dispatched_at` would not do: it is also set for an event that was skipped.
        let mut latest = EventSearch::default();
        latest.limit = Some(20);
        let outbox = store.events(&latest)?.items;
        store.read(|connection| {
            let mut inbox = connection.prepare(
                "SELECT type, status || coalesce(': ' || reason, ''), duplicates FROM sealpost_inbox
                 ORDER BY position DESC LIMIT 20",
            )?;
            let inbox = inbox.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
            Ok(Self { orders: orders::latest(connection)?, outbox, inbox, can_pay, visit: Uuid::now_v7() })
        })
    }

    fn is_changing(&self) -> bool {
        self.outbox.iter().any(|event| event.state == EventState::Pending)
            || self.inbox.iter().any(|(_, status, _)| status == "pending")
    }

    fn euros(cents: i64) -> String {
        format!("€{}.{:02}", cents / 100, cents % 100)
    }
}
