"""Python's side of the loads that every language runs. `Job` in benches/kit describes them."""

from __future__ import annotations

import asyncio
import http.client
import importlib
import json
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

from sealpost_outbox import Message, consume, emit

WAY, FILE = sys.argv[1:3]
INSERT_ORDER = "INSERT INTO orders (total) VALUES (4200)"
EMIT = (
    "INSERT INTO sealpost_outbox (type, aggregate_type, aggregate_id, payload) VALUES ('order.created', 'order', ?, ?)"
)


def connect() -> Any:
    if WAY == "honker":
        peer = importlib.import_module("honker").open(FILE)
        return peer, peer.queue("orders")
    return sqlite3.connect(FILE, timeout=30, isolation_level=None)


def commit(db: Any, numbers: Iterable[int], size: int) -> None:
    orders = [{"n": n, "begun": time.time_ns(), "note": "x" * (size - 48)} for n in numbers]
    if WAY == "honker":
        with db[0].transaction() as tx:
            for order in orders:
                tx.execute(INSERT_ORDER)
                db[1].enqueue(order, tx=tx)
        return
    db.execute("BEGIN IMMEDIATE")
    for order in orders:
        id = db.execute(INSERT_ORDER).lastrowid
        if WAY == "client":
            emit(db, "order.created", order, aggregate=("order", id))
        elif WAY == "sql":
            db.execute(EMIT, [id, json.dumps(order, separators=(",", ":"))])
        else:
            db.execute("INSERT INTO payloads VALUES (?)", [json.dumps(order, separators=(",", ":"))])
    db.execute("COMMIT")


def timed(work: Callable[..., object], *arguments: object, pause_ms: int = 0) -> float:
    if pause_ms:
        time.sleep(pause_ms / 1000)
    started = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - started) * 1000


def request(n: int, emits: bool) -> None:
    with closing(connect()) as own:
        if emits:
            commit(own, [n], 500)
        else:
            own.execute("SELECT total FROM orders WHERE id = 1").fetchall()


def handle(source: str, count: int) -> list[float]:
    stop, times = threading.Event(), []

    def handler(message: Message) -> None:
        times.append((time.time_ns() - message.json()["data"]["begun"]) / 1e6)
        db.execute(INSERT_ORDER)
        if len(times) == count:
            stop.set()

    consume(db, source, handler, stop=stop)
    return times


async def deliver(url: str) -> None:
    receiver = http.client.HTTPConnection(urlsplit(url).netloc)
    async for claimed in db[1].claim("worker"):
        receiver.request("POST", urlsplit(url).path, json.dumps(claimed.payload, separators=(",", ":")).encode())
        receiver.getresponse().read()
        claimed.ack()


def run(job: dict[str, Any]) -> list[float]:
    if job["job"] == "emit":
        if WAY == "honker":
            # Its default does not sync a commit, and the setting can change only between transactions.
            with db[0].transaction() as tx:
                for statement in ("COMMIT", "PRAGMA synchronous = FULL", "BEGIN"):
                    tx.execute(statement)
        step, size, pause_ms = job["per_commit"], job["bytes"], job["pause_ms"]
        return [timed(commit, db, range(n, n + step), size, pause_ms=pause_ms) for n in range(0, job["count"], step)]
    if job["job"] == "connect":
        return [timed(request, n, job["emits"]) for n in range(job["count"])]
    if job["job"] == "consume":
        return handle(job["source"], job["count"])
    asyncio.run(deliver(job["url"]))
    return []


db = connect()
if WAY != "honker":
    db.execute("PRAGMA synchronous = FULL")
print("{}", flush=True)
for line in sys.stdin:
    started = time.perf_counter()
    times = run(json.loads(line))
    print(json.dumps({"seconds": time.perf_counter() - started, "times_ms": times}), flush=True)
