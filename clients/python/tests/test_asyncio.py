"""The asyncio calls on each kind of connection, with the testing helpers and so with no binary."""

import asyncio
import sqlite3
import tempfile
import unittest
from contextlib import closing

import aiosqlite
from sealpost_outbox import NoTransaction, Permanent, Refused, aio, testing
from sqlalchemy import Column, Text, event, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import declarative_base

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


class Payment(declarative_base()):
    __tablename__ = "payments"
    id = Column(Text, primary_key=True)


class Cases:
    async def asyncSetUp(self):
        self.path = self.enterContext(tempfile.TemporaryDirectory()) + "/shop.db"
        self.other = self.enterContext(closing(sqlite3.connect(self.path, timeout=0, isolation_level=None)))
        self.other.execute("PRAGMA journal_mode = WAL")
        testing.create_tables(self.other)
        self.other.execute("CREATE TABLE payments (id TEXT)")
        self.db = await self.open()
        self.in_handler = asyncio.Event()

    def saved(self):
        """Fails if the write lock is held."""
        self.other.execute("BEGIN IMMEDIATE")
        self.other.execute("ROLLBACK")
        payments = [id for (id,) in self.other.execute("SELECT id FROM payments")]
        return payments, [it.payload for it in testing.emitted(self.other)]

    def inbox(self):
        return self.other.execute("SELECT id, status, reason FROM sealpost_inbox ORDER BY position").fetchall()

    def receive(self, *ids):
        for id in ids:
            testing.receive(self.other, "bank", {"id": id}, type="paid", id=id)

    async def pay(self, id):
        await self.run_sql(f"INSERT INTO payments VALUES ('{id}')")

    async def pay_and_emit(self, message):
        await self.pay(message.id)
        await aio.emit(self.db, "order.paid", message.json()["id"])

    async def hang_on_b(self, message):
        await self.pay_and_emit(message)
        if message.id == "b":
            self.in_handler.set()
            await asyncio.Event().wait()

    async def test_calls_share_the_transaction(self):
        await self.pay("lost")
        await aio.emit(self.db, "order.paid", "lost")
        await self.db.rollback()
        await self.pay("a")
        self.assertEqual(await aio.emit(self.db, "order.paid", "a", id="e1", key="k", delay=60), "e1")
        self.assertEqual([await aio.once(self.db, "mail", 1) for _ in range(2)], [True, False])
        await self.db.commit()
        self.assertEqual(self.saved(), (["a"], ["a"]))
        self.assertTrue(await aio.cancel(self.db, "k", standalone=True))

    async def test_an_emit_needs_a_transaction(self):
        with self.assertRaises(NoTransaction):
            await aio.emit(self.db, "order.paid", 1)
        await asyncio.gather(*(aio.emit(self.db, "order.paid", n, standalone=True) for n in range(3)))
        self.assertEqual(self.saved(), ([], [0, 1, 2]))

    async def fails_to_commit(self):
        with self.assertRaisesRegex(Exception, "FOREIGN KEY"):
            await self.db.commit()
        await self.db.rollback()
        self.assertEqual(self.saved(), ([], []))

    async def test_no_order_is_saved_after_a_refusal(self):
        await self.pay("a")
        with self.assertRaises(Refused):
            await aio.emit(self.db, "", 1)
        await self.fails_to_commit()

    async def test_no_order_is_saved_after_a_mistyped_option(self):
        await self.pay("a")
        with self.assertRaisesRegex(TypeError, "agregate"):
            await aio.emit(self.db, "order.paid", 1, agregate=("order", 1))
        await self.fails_to_commit()

    async def test_no_order_is_saved_after_an_emit_is_cancelled_at_any_step(self):
        for steps in range(1, 12):
            await self.pay("a")
            emitting = asyncio.create_task(aio.emit(self.db, "order.paid", 1))
            for _ in range(steps):
                await asyncio.sleep(0)
            if not emitting.cancel():
                self.assertGreater(steps, 1)
                break
            await asyncio.wait([emitting])
            await self.fails_to_commit()

    async def test_a_statement_with_no_end_is_interrupted(self):
        async def handler(message):
            await self.pay_and_emit(message)
            await self.run_sql("WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n")

        self.receive("a")
        with self.assertLogs("sealpost"):
            await aio.consume(self.db, "bank", handler, until_idle=True, timeout=0.5)
        self.assertEqual((self.saved(), self.inbox()[0][1]), (([], []), "retrying"))

    async def test_a_second_task_fails_the_transaction(self):
        await self.pay("a")
        await aio.emit(self.db, "order.paid", "a")
        with self.assertRaisesRegex(TypeError, "another task"):
            await asyncio.create_task(aio.emit(self.db, "order.paid", "b"))
        await self.fails_to_commit()

    async def test_a_standalone_event_joins_no_transaction(self):
        await self.pay("a")
        with self.assertRaisesRegex(TypeError, "another task"):
            await asyncio.create_task(aio.emit(self.db, "order.paid", "b", standalone=True))
        await self.fails_to_commit()

    async def test_tasks_may_take_turns(self):
        async def checkout(id):
            await self.pay(id)
            await aio.emit(self.db, "order.paid", id)
            await self.db.commit()

        await checkout("a")
        await asyncio.create_task(checkout("b"))
        await checkout("c")
        self.assertEqual(self.saved(), (list("abc"), list("abc")))

    async def test_each_outcome(self):
        async def handler(message):
            await self.pay_and_emit(message)
            if message.id in "bc":
                raise {"b": ValueError, "c": Permanent}[message.id]("no")

        self.receive(*"abcda")
        with self.assertLogs("sealpost"):
            self.assertEqual(await aio.consume(self.db, "bank", {"paid": handler}, until_idle=True), 4)
        self.assertEqual(self.saved(), (list("ad"), list("ad")))
        self.assertEqual([status for _, status, _ in self.inbox()], ["done", "retrying", "quarantined", "done"])

    async def test_a_late_handler_fails_even_if_it_ignores_its_cancellation(self):
        async def handler(message):
            try:
                await self.hang_on_b(message)
            except asyncio.CancelledError:
                await self.pay("late")

        self.receive(*"abc")
        with self.assertLogs("sealpost"):
            await aio.consume(self.db, "bank", handler, until_idle=True, timeout=1)
        self.assertEqual(self.saved(), (list("ac"), list("ac")))
        self.assertEqual(self.inbox()[1], ("b", "retrying", "the handler ran past its timeout of 1 s"))

    async def test_a_handler_that_is_late_inside_a_statement(self):
        async def handler(message):
            await self.pay_and_emit(message)
            while True:
                await self.pay("more")

        self.receive("a")
        with self.assertLogs("sealpost"):
            await aio.consume(self.db, "bank", handler, until_idle=True, timeout=0.05)
        self.assertEqual(self.saved(), ([], []))
        self.assertEqual(self.inbox()[0][1], "retrying")

    async def test_a_cancelled_consumer_leaves_its_message_pending(self):
        self.receive(*"ab")
        consumer = asyncio.create_task(aio.consume(self.db, "bank", self.hang_on_b, timeout=600))
        await self.in_handler.wait()
        consumer.cancel()
        with self.assertRaises(asyncio.CancelledError):
            await consumer
        self.assertEqual(self.saved(), (["a"], ["a"]))
        self.assertEqual(self.inbox()[1], ("b", "pending", None))
        await aio.consume(self.db, "bank", self.pay_and_emit, until_idle=True)
        self.assertEqual(self.saved(), (list("ab"), list("ab")))

    async def test_no_other_task_gets_into_a_handlers_transaction(self):
        self.receive("b")
        consumer = asyncio.create_task(aio.consume(self.db, "bank", self.hang_on_b, timeout=600))
        await self.in_handler.wait()
        with self.assertRaisesRegex(TypeError, "already"):
            await aio.consume(self.db, "bank", self.pay_and_emit)
        for call in [self.pay("stranger"), aio.emit(self.db, "order.paid", "stranger"), self.db.commit()]:
            with self.assertRaisesRegex(TypeError, "is using this connection"):
                await call
        consumer.cancel()
        await asyncio.wait([consumer])
        self.assertEqual(self.saved(), ([], []))

    async def test_a_task_that_outlives_its_handler_stays_out_of_the_next_transaction(self):
        tasks = []

        async def late(write):
            await self.in_handler.wait()
            await write

        async def handler(message):
            if message.id == "a":
                tasks.extend(asyncio.create_task(late(it)) for it in [self.pay("a"), aio.emit(self.db, "late", "a")])
                raise ValueError
            await self.pay_and_emit(message)
            self.in_handler.set()
            await asyncio.wait(tasks)

        self.receive(*"ab")
        with self.assertLogs("sealpost"):
            await aio.consume(self.db, "bank", handler, until_idle=True)
        self.assertEqual(self.saved(), (["b"], ["b"]))
        self.assertEqual(["wait for the tasks" in str(task.exception()) for task in tasks], [True, True])

    async def test_a_statement_that_is_under_way_when_its_handler_fails_is_undone(self):
        async def fail():
            raise ValueError

        async def handler(message):
            writes = [self.pay("a"), aio.emit(self.db, "order.paid", "a"), *(self.pay("a") for _ in range(5))]
            tasks.extend(map(asyncio.create_task, writes))
            await asyncio.gather(*tasks, fail())

        tasks = []
        self.receive("a")
        with self.assertLogs("sealpost"):
            await aio.consume(self.db, "bank", handler, until_idle=True)
        await asyncio.gather(*tasks, return_exceptions=True)
        self.assertEqual((self.saved(), self.inbox()[0][1]), (([], []), "retrying"))

    async def test_an_emit_that_has_begun_is_saved_with_its_handler(self):
        async def handler(message):
            self.emitting = asyncio.create_task(aio.emit(self.db, "order.paid", "a"))
            await asyncio.sleep(0)

        self.receive("a")
        await aio.consume(self.db, "bank", handler, until_idle=True)
        self.assertEqual(self.saved(), ([], ["a"]))

    async def test_a_task_that_its_handler_waits_for_shares_the_transaction(self):
        self.receive("a")
        await aio.consume(self.db, "bank", lambda it: asyncio.create_task(self.pay_and_emit(it)), until_idle=True)
        self.assertEqual(self.saved(), (["a"], ["a"]))

    async def test_a_handlers_events_inherit_the_trace_and_correlation_id(self):
        for id, correlation in [("a", "cart\u00a07"), ("b", "a line\nbreak")]:
            body = {"id": id, "correlation_id": correlation}
            testing.receive(self.other, "bank", body, id=id, headers={"Traceparent": TRACE})
        await aio.consume(self.db, "bank", self.pay_and_emit, until_idle=True)
        await aio.emit(self.db, "order.paid", 1, standalone=True)
        rows = self.other.execute("SELECT traceparent, correlation_id FROM sealpost_outbox").fetchall()
        self.assertEqual(rows, [(TRACE, "cart\u00a07"), (TRACE, None), (None, None)])


class Aiosqlite(Cases, unittest.IsolatedAsyncioTestCase):
    async def open(self):
        return await self.enterAsyncContext(aiosqlite.connect(self.path))

    async def run_sql(self, sql):
        await self.db.execute(sql)

    async def test_a_cursor_that_is_left_open_does_not_outlast_an_interrupt(self):
        async def handler(message):
            self.cursor = await self.db.execute("SELECT * FROM sqlite_master")
            await self.run_sql("WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n")

        self.receive("a")
        with self.assertLogs("sealpost"):
            await aio.consume(self.db, "bank", handler, until_idle=True, timeout=0.5)
        self.assertEqual((self.saved(), self.inbox()[0][1]), (([], []), "retrying"))


class SQLAlchemyConnection(Cases, unittest.IsolatedAsyncioTestCase):
    def engine(self, **options):
        engine = create_async_engine(f"sqlite+aiosqlite:///{self.path}", **options)
        self.addAsyncCleanup(engine.dispose)
        return engine

    async def open(self):
        return await self.enterAsyncContext(self.engine().connect())

    async def run_sql(self, sql):
        await self.db.execute(text(sql))


class SQLAlchemySession(SQLAlchemyConnection):
    async def open(self):
        return await self.enterAsyncContext(AsyncSession(self.engine()))

    async def test_a_failed_handlers_objects_are_not_saved_by_the_next(self):
        loaded = []

        async def handler(message):
            if message.id == "a":
                loaded.append(await self.db.get(Payment, "old"))
                raise ValueError
            loaded[0].id = "changed late"

        self.other.execute("INSERT INTO payments VALUES ('old')")
        self.receive(*"ab")
        with self.assertLogs("sealpost"):
            await aio.consume(self.db, "bank", handler, until_idle=True)
        self.assertEqual((self.saved(), self.inbox()[1][1]), ((["old"], []), "done"))


class SQLAlchemySessionAsInTheManual(SQLAlchemySession):
    def engine(self):
        engine = super().engine(connect_args={"isolation_level": None})
        event.listen(engine.sync_engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))
        return engine
