"""A shop in plain Python, beside `sealpost serve`. It needs only the standard library.

python3 shop.py checkout 4200    takes an order, and emits order.created
python3 shop.py consume          applies Stripe's payments, and emits order.paid
"""

import argparse
import json
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any


def connect() -> sqlite3.Connection:
    # With no isolation level the module starts no transactions of its own.
    db = sqlite3.connect("shop.db", isolation_level=None, timeout=30)
    db.execute("PRAGMA synchronous = FULL")
    db.execute("CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, total INTEGER, paid INTEGER DEFAULT 0)")
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    # A plain BEGIN that reads first gets "database is locked" when the relay commits in between.
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def emit(db: sqlite3.Connection, event_type: str, order_id: int, payload: dict[str, Any]) -> None:
    db.execute(
        "INSERT INTO sealpost_outbox (type, aggregate_type, aggregate_id, payload) VALUES (?, 'order', ?, ?)",
        (event_type, order_id, json.dumps(payload)),
    )


def checkout(db: sqlite3.Connection, total: int) -> int:
    with transaction(db):
        order_id: int = db.execute("INSERT INTO orders (total) VALUES (?) RETURNING id", (total,)).fetchone()[0]
        emit(db, "order.created", order_id, {"id": order_id, "total": total})
    return order_id


def apply_payment(db: sqlite3.Connection, event: dict[str, Any]) -> None:
    order_id = int(event["data"]["object"]["metadata"]["order_id"])
    order = db.execute("SELECT paid FROM orders WHERE id = ?", (order_id,)).fetchone()
    if order is None:
        raise LookupError(f"there is no order {order_id}")
    if not order[0]:
        db.execute("UPDATE orders SET paid = 1 WHERE id = ?", (order_id,))
        emit(db, "order.paid", order_id, {"id": order_id})


def consume_one(db: sqlite3.Connection) -> bool:
    """Handles one pending message. False if there is none."""
    mark = "UPDATE sealpost_inbox SET status = ?, reason = ? WHERE source = 'stripe' AND id = ?"
    message = None
    try:
        with transaction(db):
            message = db.execute(
                "SELECT id, type, body FROM sealpost_inbox WHERE source = 'stripe' AND status = 'pending' LIMIT 1"
            ).fetchone()
            if message is None:
                return False
            message_id, event_type, body = message
            if event_type == "payment_intent.succeeded":
                apply_payment(db, json.loads(body))
                db.execute(mark, ("done", None, message_id))
            else:
                db.execute(mark, ("unhandled", "the shop has no use for this type", message_id))
    except Exception as error:
        if message is None:
            raise
        # The handler's writes are undone. The message comes back after a wait, and ends in quarantine.
        print(f"{message[0]!r} failed: {error!r}", file=sys.stderr)
        # Marking raises if another consumer has dealt with the message since.
        with suppress(sqlite3.IntegrityError), transaction(db):
            db.execute(mark, ("failed", str(error), message[0]))
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("checkout").add_argument("total", type=int)
    commands.add_parser("consume")
    args = parser.parse_args()
    with closing(connect()) as db:
        if args.command == "checkout":
            print(checkout(db, args.total))
        else:
            while consume_one(db):
                pass


if __name__ == "__main__":
    main()
