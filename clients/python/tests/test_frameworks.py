"""What only one framework or driver can do to a transaction."""

import asyncio
import sqlite3
import unittest
from contextlib import closing, suppress
from types import SimpleNamespace
from unittest.mock import patch

import aiosqlite
import sqlalchemy
from django.db import IntegrityError, transaction
from sealpost_outbox import NoTransaction, Refused, consume, emit, once
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column
from support import Django, Shop, SQLAlchemyConnection


class Base(DeclarativeBase):
    pass


class Payment(Base):
    __tablename__ = "payments"
    id: Mapped[str] = mapped_column(primary_key=True)


def one_long_batch():
    return patch("sealpost_outbox._consume.WORK_SECONDS", 3600)


def refused(db):
    emit(db, "a", {"password": "x"})


class InDjango(Django, unittest.TestCase):
    def test_refusal_that_is_caught_outside_an_inner_block_fails_the_outer_one(self):
        shop, committed = Shop(self), []
        self.open(shop.path)
        with self.assertRaises(IntegrityError), transaction.atomic():
            transaction.on_commit(lambda: committed.append(True))
            self.pay("a")
            with self.assertRaises(Refused), transaction.atomic():
                refused(self.db)
        self.assertEqual((shop.payments(), committed), ([], []))

    def test_hook_runs_once_its_own_message_is_committed(self):
        def handle(message):
            self.pay(message.id)
            transaction.on_commit(lambda: seen.append(shop.payments()))

        shop, seen = Shop(self), []
        self.open(shop.path)
        for id in "abc":
            shop.receive(id)
        with one_long_batch():
            consume(self.db, "bank", handle, until_idle=True)
        self.assertEqual(seen, [["a"], ["a", "b"], ["a", "b", "c"]])

    def test_hook_that_raises_after_a_shared_commit_is_logged_and_counted(self):
        def handle(message):
            self.pay(message.id)
            if message.id == "c":
                transaction.on_commit(lambda: {}["missing"])

        shop = Shop(self)
        self.open(shop.path)
        for id in "abc":
            shop.receive(id)
        with one_long_batch(), self.assertLogs("sealpost") as logs:
            self.assertEqual(consume(self.db, "bank", handle, until_idle=True), 3)
        self.assertIn("'c' of 'bank' is no longer pending, so it is not charged with KeyError", logs.output[0])
        self.assertEqual((shop.payments(), {status for _, status, _ in shop.inbox()}), (list("abc"), {"done"}))


class InSQLAlchemy(SQLAlchemyConnection, unittest.TestCase):
    def setUp(self):
        self.shop = Shop(self)

    def test_pending_object_is_not_saved_after_a_refusal(self):
        engine = self.engine(self.shop.path)
        with Session(engine) as session:
            session.add(Payment(id="a"))
            with suppress(Refused):
                refused(session)
            self.assertRaises(sqlite3.IntegrityError, session.commit)
        with Session(engine) as session, session.begin():
            session.add(Payment(id="b"))
        self.assertEqual(self.shop.payments(), ["b"])

    def test_session_commits_each_message_with_its_own_objects_and_listeners(self):
        def handle(message):
            session.add(Payment(id=message.id))
            if message.id == "c":
                raise LookupError
            sqlalchemy.event.listen(session, "after_commit", lambda _: seen.append(self.shop.payments()), once=True)

        session, seen = self.enterContext(Session(self.engine(self.shop.path))), []
        for id in "abcd":
            self.shop.receive(id)
        with one_long_batch(), self.assertLogs("sealpost"):
            consume(session, "bank", handle, until_idle=True)
        self.assertEqual(seen, [["a"], ["a", "b"], ["a", "b", "d"]])
        self.assertEqual([status for _, status, _ in self.shop.inbox()], ["done", "done", "retrying", "done"])

    def test_commit_that_fails_is_charged_to_its_own_message(self):
        self.shop.rows("CREATE TABLE refunds (id PRIMARY KEY, of REFERENCES refunds DEFERRABLE INITIALLY DEFERRED)")
        engine = self.engine(self.shop.path)
        sqlalchemy.event.listen(engine, "connect", lambda driver, _: driver.execute("PRAGMA foreign_keys = ON"))
        refund = sqlalchemy.text("INSERT INTO refunds VALUES (:id, replace(:id, 'orphan', 'nobody'))")
        for name, db in (("connection", engine.connect()), ("session", Session(engine))):
            for id in ("a", "b", "orphan", "c"):
                self.shop.receive(f"{name} {id}")
            with db, one_long_batch(), self.assertLogs("sealpost"):
                consume(db, "bank", lambda message, db=db: db.execute(refund, {"id": message.id}), until_idle=True)
        self.assertEqual([status for _, status, _ in self.shop.inbox()], ["done", "done", "retrying", "done"] * 2)
        self.assertEqual(self.shop.rows("SELECT count(*) FROM refunds"), [(6,)])

    def test_pool_gets_a_working_connection_back_after_the_failed_commit(self):
        engine = self.engine(self.shop.path)
        with self.assertRaises(sqlite3.IntegrityError), engine.connect() as self.db:
            self.pay("a")
            with suppress(Refused):
                refused(self.db)
            self.pay("b")
            self.db.commit()
        with engine.begin() as self.db:
            self.pay("c")
        self.assertEqual(self.shop.payments(), ["c"])

    def test_run_sync_commits_the_event_with_the_order(self):
        async def checkout():
            engine = create_async_engine(f"sqlite+aiosqlite:///{self.shop.path}")
            async with AsyncSession(engine) as session, session.begin():
                session.add(Payment(id="a"))
                id = await session.run_sync(lambda sync: emit(sync, "order.paid", {}))
                firsts = [await session.run_sync(once, "welcome", "7") for _ in range(2)]
            await engine.dispose()
            return id, firsts

        id, firsts = asyncio.run(checkout())
        self.assertEqual(firsts, [True, False])
        self.assertEqual((self.shop.payments(), self.shop.rows("SELECT id FROM sealpost_outbox")), (["a"], [(id,)]))

    def test_autocommit_is_no_transaction(self):
        with Session(self.engine(self.shop.path).execution_options(isolation_level="AUTOCOMMIT")) as session:
            session.add(Payment(id="a"))
            self.assertRaises(NoTransaction, emit, session, "a", {})

    def test_connection_that_is_not_known_is_refused(self):
        class OtherDriver:
            def __init__(self, db):
                self.db = db

            def __getattr__(self, name):
                return getattr(self.db, name)

        db = self.enterContext(closing(sqlite3.connect(self.shop.path)))
        other = self.enterContext(sqlalchemy.create_engine("sqlite://", creator=lambda: OtherDriver(db)).begin())
        lookalike = SimpleNamespace(begin=None, in_transaction=lambda: True)
        async_session = type("Subclass", (AsyncSession,), {})()
        for unknown in (other, lookalike, async_session, aiosqlite.connect(":memory:"), db.cursor(), other.engine):
            with self.subTest(unknown):
                self.assertRaisesRegex(TypeError, "sealpost cannot use", emit, unknown, "a", {}, standalone=True)


class InSqlite3(unittest.TestCase):
    def test_refusal_leaves_foreign_keys_as_they_were(self):
        db = self.enterContext(closing(sqlite3.connect(Shop(self).path)))
        for setting in (0, 1):
            db.execute(f"PRAGMA foreign_keys = {setting}")
            db.execute("BEGIN")
            self.assertRaises(Refused, refused, db)
            self.assertRaises(sqlite3.IntegrityError, db.commit)
            db.rollback()
            self.assertEqual(db.execute("PRAGMA foreign_keys").fetchall(), [(setting,)])

    def test_lost_commit_is_not_charged_to_its_last_message_when_another_consumer_goes_on(self):
        def other_consumer_takes_a_turn(sql):
            if statements[-1:] == ["ROLLBACK"]:
                db.set_trace_callback(None)
                shop.rows("UPDATE sealpost_inbox SET status = 'failed' WHERE id = 'orphan'")
            statements.append(sql)

        shop, statements = Shop(self), []
        db = self.enterContext(closing(sqlite3.connect(shop.path, timeout=30)))
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("CREATE TABLE refunds (id PRIMARY KEY, of REFERENCES refunds DEFERRABLE INITIALLY DEFERRED)")
        for id in ("first", "orphan", "last"):
            shop.receive(id)
        db.set_trace_callback(other_consumer_takes_a_turn)
        refund = "INSERT INTO refunds VALUES (:id, replace(:id, 'orphan', 'nobody'))"
        with one_long_batch():
            consume(db, "bank", lambda message: db.execute(refund, {"id": message.id}), until_idle=True)
        self.assertEqual([status for _, status, _ in shop.inbox()], ["done", "retrying", "done"])
