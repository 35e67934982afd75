"""These need no `serve`, and no binary: python -m unittest discover tests"""

import sqlite3
import tempfile
import unittest
from contextlib import closing

import httpx
import shop
from sealpost_outbox import testing
from sqlalchemy.ext.asyncio import create_async_engine


class Shop(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        path = self.enterContext(tempfile.TemporaryDirectory()) + "/shop.db"
        self.db = self.enterContext(closing(sqlite3.connect(path)))
        testing.create_tables(self.db)
        self.db.execute(shop.ORDERS.text)
        engine = create_async_engine(f"sqlite+aiosqlite:///{path}")
        self.addAsyncCleanup(engine.dispose)
        shop.sessions.configure(bind=engine)
        client = httpx.AsyncClient(transport=httpx.ASGITransport(shop.app), base_url="http://shop")
        self.client = await self.enterAsyncContext(client)

    async def hear_of_payment(self, order):
        body = {"data": {"object": {"metadata": {"order_id": str(order)}}}}
        testing.receive(self.db, "stripe", body, type="payment_intent.succeeded")
        await shop.apply_payments(until_idle=True)

    async def test_a_payment_is_announced(self):
        order = (await self.client.post("/checkout?total=4200")).json()
        await self.hear_of_payment(order)
        self.assertEqual([event.type for event in testing.emitted(self.db)], ["order.created", "order.paid"])

    async def test_a_payment_for_no_order_is_tried_again(self):
        with self.assertLogs("sealpost"):
            await self.hear_of_payment(7)
        self.assertEqual(self.db.execute("SELECT status FROM sealpost_inbox").fetchall(), [("retrying",)])
        self.assertEqual(testing.emitted(self.db), [])
