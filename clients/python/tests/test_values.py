"""A value is stored and read as it was meant, or the call raises."""

import copy
import math
import sqlite3
import unittest
from concurrent.futures import Future
from contextlib import closing
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import partial
from uuid import UUID

from sealpost_outbox import cancel, consume, emit, once
from sealpost_outbox.testing import emitted
from support import Shop


class Values(unittest.TestCase):
    def setUp(self):
        self.shop = Shop(self)
        self.db = self.enterContext(closing(sqlite3.connect(self.shop.path, timeout=30)))
        self.emit = partial(emit, self.db, "a", standalone=True)

    def test_number_keeps_its_digits_from_a_message_to_an_event(self):
        def handle(message):
            data = copy.deepcopy(message.json()["data"])
            self.assertEqual((Decimal(str(data["n"][1])), data["n"][1] * 2), (Decimal("1.000000000000000001"), 2))
            self.assertIs(type(data["n"][3]), float)
            self.emit(data)

        data = '{"n":[731982911946154509,1.000000000000000001,-12345678901234567.89,19.99,1e-400],"é":{"1":null}}'
        self.shop.receive("a", data=data)
        consume(self.db, "bank", handle, until_idle=True)
        self.emit(emitted(self.db)[0].payload)
        self.assertEqual(self.shop.rows("SELECT payload FROM sealpost_outbox"), [(data,)] * 2)

    def test_ids_and_keys_may_be_long_numbers_or_uuids(self):
        for id in (2**70, UUID(int=7)):
            first = self.emit(time(9, 30), key=id, correlation_id=id, aggregate=("order", id), delay=Decimal(3600))
            self.assertEqual(self.emit(None, key=str(id)), first)
            self.assertEqual([once(self.db, "s", it, standalone=True) for it in (id, str(id))], [True, False])
            cancel(self.db, id, standalone=True)
        self.assertEqual([event.payload for event in emitted(self.db)], ["09:30:00"] * 2)
        self.assertEqual(self.shop.rows("SELECT count(*) FROM sealpost_cancel"), [(2,)])

    def test_time_is_the_same_in_any_zone(self):
        year = datetime.now(timezone.utc).year + 1
        self.emit({}, at=datetime(year, 4, 1, 9, 0, 0, 250_000, timezone(timedelta(hours=5, minutes=30))))
        self.assertEqual(self.shop.rows("SELECT send_at FROM sealpost_outbox"), [(f"{year}-04-01T03:30:00.250Z",)])

    def test_value_that_would_be_stored_as_something_else_raises(self):
        for options in (
            {"payload": Decimal("NaN")},
            {"payload": [math.inf]},
            {"payload": b"bytes"},
            {"aggregate": "42"},
            {"aggregate": {"type": "order", "id": 42}},
            {"aggregate": ("order", object())},
            {"aggregate": ("order", bytearray(b"42"))},
            {"delay": math.nan},
            {"at": datetime.fromisoformat("2027-04-01T09:00")},
            {"at": date(2027, 4, 1)},
            {"version": math.nan},
            {"only_to": math.nan},
            {"key": 7.0},
        ):
            with self.subTest(options), self.assertRaises((TypeError, ValueError)):
                self.emit(**{"payload": {}, **options})
        self.assertRaises(TypeError, once, self.db, "s", 7.0, standalone=True)
        self.assertRaises(TypeError, cancel, self.db, None, standalone=True)
        self.assertEqual(emitted(self.db), [])

    def test_malformed_traceparent_of_any_type_is_left_out(self):
        good = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
        for traceparent in ("", "00-x", "\udcff", b"\xff", 2**70, math.nan, [good], object(), good, good.encode()):
            self.emit({}, traceparent=traceparent)
        self.assertEqual(self.shop.rows("SELECT traceparent FROM sealpost_outbox"), [(None,)] * 8 + [(good,)] * 2)

    def test_handler_that_would_do_its_work_later_or_never_leaves_the_message_pending(self):
        self.shop.receive("a")
        for handlers in (lambda message: Future(), lambda message: (yield), {"paid": None}, {}):
            with self.subTest(handlers):
                self.assertRaises(TypeError, consume, self.db, "bank", handlers, until_idle=True)
        self.assertEqual(self.shop.inbox(), [("a", "pending", None)])
