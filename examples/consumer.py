"""Records each Stripe payment once, with nothing but sqlite3. Run it beside `sealpost serve`, as often as you like.

Usage: python3 consumer.py shop.db
"""

import json
import sqlite3
import sys


def record_payment(db: sqlite3.Connection, body: str) -> None:
    payment = json.loads(body)["data"]["object"]
    db.execute("INSERT INTO payments (id, cents) VALUES (?, ?)", (payment["id"], payment["amount"]))


def consume_one(db: sqlite3.Connection) -> bool:
    """Handles the next message, if there is one."""
    with db:
        # With the write lock taken first, no other consumer can take the same message.
        db.execute("BEGIN IMMEDIATE")
        message = db.execute(
            "SELECT id, type, body FROM sealpost_inbox WHERE source = 'stripe' AND status = 'pending' LIMIT 1"
        ).fetchone()
        if message is None:
            return False
        message_id, message_type, body = message
        status, reason = "done", None
        db.execute("SAVEPOINT message")
        try:
            if message_type == "payment_intent.succeeded":
                record_payment(db, body)
        except Exception as error:
            db.execute("ROLLBACK TO message")
            status, reason = "failed", repr(error)
        db.execute(
            "UPDATE sealpost_inbox SET status = ?, reason = ? WHERE source = 'stripe' AND id = ?",
            (status, reason, message_id),
        )
        return True


def main() -> None:
    db = sqlite3.connect(sys.argv[1], timeout=30, isolation_level=None)
    db.execute("CREATE TABLE IF NOT EXISTS payments (id TEXT NOT NULL, cents INTEGER NOT NULL)")
    while consume_one(db):
        pass


if __name__ == "__main__":
    main()
