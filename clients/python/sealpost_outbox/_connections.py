"""One interface over the connections of sqlite3, Django and SQLAlchemy.

Statements go to the driver underneath. Transactions go through the framework, which keeps its own record of them.
"""

from __future__ import annotations

import importlib
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from ._driver import AiosqliteDriver, Driver


class Connection:
    """A plain sqlite3 connection, and the base of the others."""

    def __init__(self, db: Any) -> None:
        self.db = db

    def driver(self) -> Driver:
        return Driver(self.db)

    def in_transaction(self) -> bool:
        return self.driver().in_transaction()

    def holds_transaction(self) -> bool:
        """Whether the application has a transaction open that a new one would wrongly end."""
        return self.in_transaction() and not self._always_in_transaction()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        # As SQL, since what commit() and rollback() do depends on the connection's mode.
        driver = self.driver()
        if not driver.in_transaction():
            driver.run("BEGIN")
        try:
            yield
            driver.run("COMMIT")
        finally:
            if driver.in_transaction():
                driver.run("ROLLBACK")
            if self._always_in_transaction():
                driver.run("BEGIN")

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Inside a transaction. An error undoes only what was done in the block."""
        driver = self.driver()
        driver.run("SAVEPOINT sealpost_message")
        try:
            yield
        except Exception:
            driver.run("ROLLBACK TO sealpost_message")
            raise
        driver.run("RELEASE sealpost_message")

    def must_commit(self) -> bool:
        """Whether no other message may join this transaction."""
        return False

    def read(self, sql: str, parameters: Sequence[object]) -> list[Any]:
        """Runs a query that takes no write lock, and leaves no snapshot open."""
        with self.transaction():
            return self.driver().run(sql, parameters)

    def abort(self) -> None:
        """Undoes the application's transaction, and makes its commit fail."""
        self.driver().abort()

    def fail_transaction(self) -> None:
        """If one is open. The caller's own writes may be in there, and must not be saved without their event."""
        if self.in_transaction():
            self.abort()

    def _always_in_transaction(self) -> bool:
        return getattr(self.db, "autocommit", None) is False


class Django(Connection):
    def driver(self) -> Driver:
        self.db.ensure_connection()
        return _driver(self.db.connection)

    def holds_transaction(self) -> bool:
        # atomic() nests, so a test case's own transaction is no obstacle.
        return False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with importlib.import_module("django.db.transaction").atomic(using=self.db.alias):
            yield
            if self.db.get_rollback():
                # atomic() would roll back and raise nothing, which would look like a commit.
                raise RuntimeError("a database error was caught inside the transaction, so Django rolled it back")

    savepoint = transaction

    def must_commit(self) -> bool:
        # A hook expects to see the database as its own message left it.
        return bool(self.db.run_on_commit)

    def read(self, sql: str, parameters: Sequence[object]) -> list[Any]:
        return self.driver().run(sql, parameters)

    def abort(self) -> None:
        super().abort()
        # An inner atomic() that misses its savepoint has the outer one roll back in silence, not try to commit.
        for name in filter(None, self.db.savepoint_ids):
            self.driver().run(self.db.ops.savepoint_create_sql(name))


class SQLAlchemy(Connection):
    def driver(self) -> Driver:
        return _pooled_driver(self._connection().connection)

    def in_transaction(self) -> bool:
        if not self.db.in_transaction():
            return False
        # By default the driver puts BEGIN off until the first write. In autocommit mode it never sends one.
        driver = self.driver()
        if not driver.in_transaction():
            driver.take_write_lock()
        return driver.in_transaction()

    def holds_transaction(self) -> bool:
        return bool(self.db.in_transaction())

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with self.db.begin():
                yield
        except BaseException:
            # SQLAlchemy takes a failed COMMIT to have ended the transaction, which SQLite leaves open.
            if not self._is_session() and not self.db.invalidated:
                self.db.connection.rollback()
            raise

    def must_commit(self) -> bool:
        # A session's objects follow only its own savepoints, and those call its commit listeners before any commit.
        return self._is_session()

    def read(self, sql: str, parameters: Sequence[object]) -> list[Any]:
        # Not through the session, whose every query starts a transaction, and perhaps an immediate one.
        if self._is_session():
            with closing(self.db.get_bind().engine.raw_connection()) as pooled:
                return _pooled_driver(pooled).run(sql, parameters)
        raw = self.db.connection.driver_connection
        if isinstance(raw, sqlite3.Connection):
            return Connection(raw).read(sql, parameters)
        return self.driver().run(sql, parameters)

    def abort(self) -> None:
        super().abort()
        connection, event = self._connection(), importlib.import_module("sqlalchemy.event")
        transaction, driver = connection.get_transaction(), self.driver()

        # SQLAlchemy takes a failed COMMIT to have ended the transaction, and would hand it to the pool's next user.
        def fail_and_roll_back(_: object) -> None:
            if connection.get_transaction() is transaction:
                try:
                    driver.run("COMMIT")
                finally:
                    driver.run("ROLLBACK")

        event.listen(connection, "commit", fail_and_roll_back, once=True)

    def _connection(self) -> Any:
        return self.db.connection() if self._is_session() else self.db

    def _is_session(self) -> bool:
        return is_a(self.db, "sqlalchemy.orm", "Session")


def adapt(db: Any) -> Connection:
    if isinstance(db, Connection):
        return db
    if isinstance(db, sqlite3.Connection):
        return Connection(db)
    if getattr(db, "vendor", None) == "sqlite":
        return Django(db)
    if is_a(db, "sqlalchemy.orm", "scoped_session"):
        # As Flask-SQLAlchemy has. It gives the real session when it is called.
        return SQLAlchemy(db())
    if is_a(db, "sqlalchemy.orm", "Session") or is_a(db, "sqlalchemy.engine", "Connection"):
        return SQLAlchemy(db)
    raise _unknown(db)


def _pooled_driver(pooled: Any) -> Driver:
    raw = pooled.driver_connection
    if is_a(raw, "aiosqlite", "Connection"):
        # Its calls do nothing until they are awaited, which SQLAlchemy can do for code inside run_sync().
        return AiosqliteDriver(raw, lambda call: pooled.dbapi_connection.run_async(lambda _: call))
    return _driver(raw)


def _driver(raw: object) -> Driver:
    if not isinstance(raw, sqlite3.Connection):
        raise _unknown(raw)
    return Driver(raw)


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance`, with no import of a library that the application does not use."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _unknown(db: object) -> TypeError:
    return TypeError(
        f"sealpost cannot use a {type(db).__module__}.{type(db).__name__}; pass a sqlite3 connection, Django's "
        "connection to SQLite, or a SQLAlchemy session or connection, and for an async one "
        "use sealpost_outbox.aio or its run_sync()"
    )
