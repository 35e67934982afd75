"""Books each till's sales, beside `sealpost serve`."""

import sqlite3

from sealpost_outbox import Message, consume

db = sqlite3.connect("shop.db", timeout=30, isolation_level="IMMEDIATE")


def book(message: Message) -> None:
    # The source is the name that the till's key has here, so no till can book a sale as another.
    db.execute("INSERT INTO sales VALUES (?, ?)", [message.source, message.json()["data"]["cents"]])


consume(db, "*", {"sale.made": book})
