"""The same behaviour through every kind of connection."""

import logging
import threading
import unittest
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from unittest.mock import patch
from uuid import UUID

from sealpost_outbox import NoTransaction, Permanent, Refused, cancel, consume, emit, once
from sealpost_outbox.testing import Emitted, emitted
from support import KINDS, Shop

logging.getLogger("sealpost").addHandler(logging.NullHandler())


class Behaviour:
    def setUp(self):
        self.shop = Shop(self)
        self.open(self.shop.path)

    def test_event_exists_exactly_when_its_transaction_commits(self):
        with self.transaction():
            self.pay("a")
            payload = {"total": Decimal("4.20"), "day": date(2027, 1, 5), "name": "Zoë 100%"}
            id = emit(self.db, "order.paid", payload, aggregate=("order", 2**70), version=2)
        with self.assertRaises(ZeroDivisionError), self.transaction():
            self.pay("b")
            emit(self.db, "order.paid", {}, standalone=True)
            raise ZeroDivisionError
        self.assertEqual(UUID(id).version, 7)
        self.assertEqual(self.shop.payments(), ["a"])
        payload = {"total": "4.20", "day": "2027-01-05", "name": "Zoë 100%"}
        self.assertEqual(
            emitted(self.db), [Emitted(id, "order.paid", payload, ("order", str(2**70)), None, None, None, 2)]
        )

    def test_outside_a_transaction_it_must_be_told_to(self):
        for call in (lambda: emit(self.db, "a", {}), lambda: cancel(self.db, "k"), lambda: once(self.db, "s", "1")):
            self.assertRaises(NoTransaction, call)
        id = emit(self.db, "a", {}, standalone=True)
        self.assertEqual(self.shop.rows("SELECT id FROM sealpost_outbox"), [(id,)])

    def test_repeated_key_gives_the_first_id_and_once_is_true_once(self):
        with self.transaction():
            self.assertEqual(emit(self.db, "a", 1, key="k"), emit(self.db, "a", 2, key="k"))
            self.assertEqual([once(self.db, "s", id) for id in "112"], [True, False, True])
        self.assertEqual([event.payload for event in emitted(self.db)], [1])

    def test_refused_event_takes_the_order_with_it(self):
        with self.assertRaisesRegex(Refused, "deny-list"), self.transaction():
            self.pay("a")
            emit(self.db, "a", {"password": "x"})
        with self.transaction():
            self.pay("b")
        self.assertEqual(self.shop.payments(), ["b"])

    def test_commit_fails_after_a_failed_emit_is_caught_and_the_next_transaction_works(self):
        for payload in ({"password": "x"}, {"not JSON": {1, 2}}):
            with self.assertRaisesRegex(Exception, "FOREIGN KEY"), self.transaction():
                self.pay("before")
                with suppress(Refused, TypeError):
                    emit(self.db, "a", payload)
                self.assertFalse(self.shop.is_locked())
                self.assertRaisesRegex(Refused, "roll back", emit, self.db, "failed", {}, standalone=True)
                self.pay("after")
        with self.transaction():
            self.pay("b")
        self.assertEqual(self.shop.payments(), ["b"])

    def test_timer_fires_unless_it_is_cancelled(self):
        with self.transaction():
            emit(self.db, "cart.expired", "cancelled", key="cart-1", delay=timedelta(milliseconds=1))
            self.assertEqual([cancel(self.db, "cart-1") for _ in range(2)], [True, False])
            emit(self.db, "other", "fired", only_to="timers", delay=0.002)
        stop, seen = threading.Event(), []
        consume(self.db, "tim*", lambda message: (seen.append(message.json()["data"]), stop.set()), stop=stop)
        consume(self.db, "timers", seen.append, until_idle=True)
        self.assertEqual(seen, ["fired"])

    def test_timer_starts_again_whether_it_waits_or_has_fired(self):
        def start(payload, delay):
            return emit(self.db, "cart.expired", payload, key="cart-7", delay=delay, restart=True, standalone=True)

        def fired():
            stop, seen = threading.Event(), []
            consume(self.db, "timers", lambda message: (seen.append(message.json()["id"]), stop.set()), stop=stop)
            return seen

        waiting = start("waits", 3600)
        for delay in (-0.001, timedelta(days=-1)):
            self.assertEqual([start("due", delay)], fired())
            self.assertIs(cancel(self.db, "cart-7", standalone=True), False)
        self.assertEqual(self.shop.rows("SELECT event_id FROM sealpost_cancel"), [(waiting,)])

    def test_each_failure_undoes_its_writes_and_the_next_message_is_handled(self):
        def handle(message):
            self.pay(message.id)
            if message.id == "raises":
                raise LookupError("no such order")
            if message.id == "hopeless":
                raise Permanent("unknown currency")
            if message.id == "refused":
                emit(self.db, "a", {"password": "x"})
            if message.id == "swallows":
                with suppress(Refused):
                    emit(self.db, "a", {"password": "x"})
                self.pay("after the refusal")
            emit(self.db, "order.paid", message.json()["id"])

        for id in ("raises", "hopeless", "refused", "swallows", "good"):
            self.shop.receive(id)
        self.shop.receive("other", "refunded")
        self.assertEqual(consume(self.db, "bank", {"pa*": handle}, until_idle=True), 6)
        inbox = self.shop.inbox()
        statuses = ["retrying", "quarantined", "retrying", "retrying", "done", "unhandled"]
        self.assertEqual([status for _, status, _ in inbox], statuses)
        self.assertEqual([reason for _, _, reason in inbox[:2]], ["no such order", "unknown currency"])
        self.assertIn("deny-list", inbox[2][2])
        self.assertEqual(self.shop.payments(), ["good"])
        self.assertEqual([event.payload for event in emitted(self.db)], ["good"])

    def test_messages_share_a_commit_and_a_failure_among_them_costs_the_others_nothing(self):
        def handle(message):
            calls.append((message.id, len(self.shop.payments())))
            self.pay(message.id)
            if message.id == "raises":
                raise LookupError
            if message.id == "swallows":
                with suppress(Refused):
                    emit(self.db, "a", {"password": "x"})
                self.pay("after the refusal")

        calls = []
        for id in ("a", "b", "c", "raises", "d", "swallows", "e"):
            self.shop.receive(id)
        with patch("sealpost_outbox._consume.WORK_SECONDS", 3600), self.assertLogs("sealpost") as logs:
            self.assertEqual(consume(self.db, "b*", handle, until_idle=True), 7)
        # With the payments that another connection saw. Only a lost transaction has a handler run again.
        shared, lost = [("b", 1), ("c", 1), ("raises", 1)], [("d", 3), ("swallows", 3)]
        if not self.shares_commits:
            shared, lost = [("b", 1), ("c", 2), ("raises", 3)], []
        self.assertEqual(calls, [("a", 0), *shared, *lost, ("d", 3), ("swallows", 4), ("e", 4)])
        self.assertEqual([id for id, status, _ in self.shop.inbox() if status != "done"], ["raises", "swallows"])
        self.assertEqual((self.shop.payments(), len(logs.output)), (list("abcde"), 2))
        self.assertEqual(self.shop.rows("SELECT DISTINCT attempts FROM sealpost_inbox"), [(1,)])

    def test_async_handler_and_interrupt_leave_the_message_pending(self):
        async def later(message):
            pass

        def interrupted(message):
            self.pay(message.id)
            raise KeyboardInterrupt

        self.shop.receive("a")
        self.assertRaisesRegex(TypeError, "async", consume, self.db, "bank", later)
        self.assertRaises(KeyboardInterrupt, consume, self.db, "bank", interrupted)
        self.assertEqual((self.shop.inbox(), self.shop.payments()), ([("a", "pending", None)], []))

    def test_handler_runs_under_the_write_lock(self):
        self.shop.receive("a")
        found = []
        consume(self.db, "bank", lambda message: found.append(self.shop.is_locked()), until_idle=True)
        self.assertEqual(found, [True])


for kind in KINDS:
    globals()[f"Test{kind.__name__}"] = type(f"Test{kind.__name__}", (Behaviour, kind, unittest.TestCase), {})
