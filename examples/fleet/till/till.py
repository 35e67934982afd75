"""A till, beside `sealpost serve`.

python3 till.py follow      keeps its products the same as its share of the hub's
python3 till.py sell 250    makes a sale, whether or not it has joined yet
"""

import sqlite3
import sys

from sealpost_outbox import Message, consume, emit

db = sqlite3.connect("shop.db", timeout=30, isolation_level="IMMEDIATE")
db.execute("CREATE TABLE IF NOT EXISTS products (id INTEGER PRIMARY KEY, region TEXT, cents INTEGER, stale INTEGER)")
db.execute("CREATE TABLE IF NOT EXISTS sales (cents INTEGER)")


def follow(message: Message) -> None:
    if message.type == "product.snapshot_started":
        db.execute("UPDATE products SET stale = 1")
    elif message.type == "product.snapshot_finished":
        db.execute("DELETE FROM products WHERE stale")
    elif message.type == "product.deleted":
        db.execute("DELETE FROM products WHERE id = :id", message.json()["data"])
    else:
        db.execute("REPLACE INTO products VALUES (:id, :region, :cents, 0)", message.json()["data"])


if sys.argv[1] == "follow":
    consume(db, "hq", {"product.*": follow})
else:
    with db:
        db.execute("INSERT INTO sales VALUES (?)", [int(sys.argv[2])])
        emit(db, "sale.made", {"cents": int(sys.argv[2])})
