"""A program with only sqlite3 and the official standardwebhooks package, beside `sealpost serve`."""

import json
import os
import queue
import sqlite3
import threading
import urllib.request
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

ORDERS = 50
webhook = Webhook(os.environ["SECRET"])
deliveries = queue.Queue()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        deliveries.put((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
        self.send_response(204)
        self.end_headers()


class Server(ThreadingHTTPServer):
    request_queue_size = 64


def commit_orders():
    db = sqlite3.connect("shop.db", isolation_level=None, timeout=60)
    for order in range(ORDERS):
        db.execute("BEGIN IMMEDIATE")
        db.execute(
            "INSERT INTO sealpost_outbox (type, aggregate_type, aggregate_id, payload)"
            " VALUES ('order.created', 'order', ?, ?)",
            (order, json.dumps({"id": order, "name": "Zoë ☃"}, ensure_ascii=False)),
        )
        db.execute("ROLLBACK" if order % 10 == 0 else "COMMIT")
    db.close()
    return [order for order in range(ORDERS) if order % 10]


def post_twice(url):
    body, now = '{"type": "stock.low", "data": "☃"}', datetime.now(timezone.utc)
    headers = {
        "content-type": "application/json",
        "webhook-id": "msg_1",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": webhook.sign("msg_1", now, body),
    }
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(2):
        assert opener.open(urllib.request.Request(url, body.encode(), headers)).status == 200


server = Server(("127.0.0.1", 0), Receiver)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(f"http://127.0.0.1:{server.server_port}/hooks", flush=True)
inbox_url = input()

committed = commit_orders()
verified = [webhook.verify(*deliveries.get(timeout=60))["data"] for _ in committed]
assert sorted(verified, key=lambda data: data["id"]) == [{"id": order, "name": "Zoë ☃"} for order in committed]
post_twice(inbox_url)
print(f"verified {len(verified)}")
