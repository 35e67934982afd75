"""Consumers as processes and threads, and a database with no `serve` at all."""

import sqlite3
import subprocess
import sys
import threading
import unittest
from contextlib import closing
from unittest.mock import patch

from sealpost_outbox import consume, emit
from sealpost_outbox._commits import Commits
from sealpost_outbox.testing import create_tables, emitted
from support import Shop

CONSUMER = """
import os, sqlite3, sys
from sealpost_outbox import consume

def handle(message):
    db.execute("INSERT INTO payments VALUES (?)", [message.id])
    if sys.argv[2] == "hang":
        print(message.id, flush=True)
        sys.stdin.read()

db = sqlite3.connect(sys.argv[1], timeout=30)
consume(db, "bank", handle, until_idle=True)
"""


class Consumers(unittest.TestCase):
    def test_two_race_and_one_is_killed_inside_its_handler(self):
        shop = Shop(self)
        ids = [f"{number:03}" for number in range(200)]
        for id in ids:
            shop.receive(id)

        def start(mode):
            command = [sys.executable, "-c", CONSUMER, shop.path, mode]
            return self.enterContext(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))

        hung = start("hang")
        self.assertEqual(hung.stdout.readline(), b"000\n")
        racers = [start("go"), start("go")]
        hung.kill()
        self.assertEqual([racer.wait() for racer in racers], [0, 0])
        self.assertEqual(sorted(shop.payments()), ids)
        self.assertEqual({status for _, status, _ in shop.inbox()}, {"done"})

    def test_idle_consumer_takes_no_lock(self):
        def looked(statement):
            looks.extend([statement] * ("sealpost_inbox" in statement))
            if len(looks) == 3:
                stop.set()

        shop, looks, stop = Shop(self), [], threading.Event()
        holder = self.enterContext(closing(sqlite3.connect(shop.path, timeout=30)))
        holder.execute("BEGIN IMMEDIATE")
        db = self.enterContext(closing(sqlite3.connect(shop.path, timeout=0)))
        db.set_trace_callback(looked)
        with self.assertNoLogs("sealpost"):
            self.assertEqual(consume(db, "bank", print, stop=stop), 0)

    def test_a_write_ends_a_wait_of_an_hour_and_so_does_a_stop(self):
        shop, stop = Shop(self), threading.Event()
        commits = self.enterContext(closing(Commits(shop.path.encode(), 3600, stop)))
        commits.wait()
        shop.receive("a")
        commits._pause = 3600
        commits.wait()
        commits._pause = 3600
        threading.Timer(0, stop.set).start()
        commits.wait()

    def test_message_arrives_though_no_write_is_reported(self):
        def receive_once(commits, seconds):
            if not shop.inbox():
                shop.receive("a")
            return False

        shop, stop = Shop(self), threading.Event()
        db = self.enterContext(closing(sqlite3.connect(shop.path, timeout=30)))
        with patch.object(Commits, "_is_written_within", receive_once):
            self.assertEqual(consume(db, "bank", lambda _: stop.set(), stop=stop), 1)

    def test_locked_database_costs_the_message_no_attempt(self):
        class Stop(threading.Event):
            def wait(self, seconds):
                holder.rollback()

        shop, seen = Shop(self), []
        shop.receive("a")
        holder = self.enterContext(closing(sqlite3.connect(shop.path, timeout=30)))
        holder.execute("BEGIN IMMEDIATE")
        db = self.enterContext(closing(sqlite3.connect(shop.path, timeout=0)))
        with self.assertLogs("sealpost"):
            consume(db, "bank", lambda message: seen.append(message.attempts), stop=Stop(), until_idle=True)
        self.assertEqual(seen, [0])

    def test_tables_in_memory(self):
        db = self.enterContext(closing(sqlite3.connect(":memory:")))
        create_tables(db)
        create_tables(db)
        for type in ("order.paid", "cart.expired", "order.created"):
            emit(db, type, {}, standalone=True)
        self.assertEqual([event.type for event in emitted(db, "order.*")], ["order.paid", "order.created"])
