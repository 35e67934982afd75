"""Runs the synchronous code on asyncio's connections, and keeps tasks out of each other's transactions."""

from __future__ import annotations

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from ._connections import Connection, adapt, is_a
from ._guards import ADVICE, AiosqliteGuard, SQLAlchemyGuard, Turn
from ._threads import finish, result_of

T = TypeVar("T")


@dataclass
class Users:
    """Who is using one connection."""

    calls: asyncio.Lock = field(default_factory=asyncio.Lock)
    turn: Turn = field(default_factory=Turn)
    writer: asyncio.Task[Any] | None = None


_users: WeakKeyDictionary[Any, Users] = WeakKeyDictionary()


class AsyncDatabase:
    """A connection of aiosqlite, or SQLAlchemy's AsyncSession or AsyncConnection."""

    def __init__(self, db: Any) -> None:
        self._db = db = db() if is_a(db, "sqlalchemy.ext.asyncio", "async_scoped_session") else db
        self._is_bare = is_a(db, "aiosqlite", "Connection")
        if not self._is_bare and not hasattr(db, "run_sync"):
            raise TypeError(
                f"sealpost_outbox.aio cannot use a {type(db).__module__}.{type(db).__name__}; "
                "pass a connection of aiosqlite, or SQLAlchemy's AsyncSession or AsyncConnection"
            )
        self._loop = asyncio.get_running_loop()
        self.users = _users.get(db) or _users.setdefault(db, Users())

    async def call(self, work: Callable[[Connection], T]) -> T:
        """Runs `work` whole, where the connection may be used."""
        if self._is_bare:
            # aiosqlite has no public way to run a function on its thread.
            result: T = await self._db._execute(copy_context().run, work, Connection(self._db._conn))
        else:
            result = await self._db.run_sync(lambda db: work(adapt(db)))
        return result

    async def write(self, work: Callable[[Connection], T], standalone: bool) -> T:
        """As `call`, but fails the open transaction if it may be another task's."""
        task, users = asyncio.current_task(), self.users
        users.turn.admit()

        def checked(connection: Connection) -> T:
            if users.turn.consumer is not None:
                users.turn.check()
            elif standalone:
                if connection.holds_transaction():
                    _refuse(connection, "a transaction is open, perhaps another task's; end it, or drop standalone")
            elif users.writer is not task and connection.in_transaction():
                if users.writer and not users.writer.done() and _take_mark(connection):
                    _refuse(connection, f"another task is writing in this transaction; {ADVICE}")
                connection.driver().run("SAVEPOINT sealpost_task")
                users.writer = task
            return work(connection)

        def fail(connection: Connection) -> None:
            users.turn.check()
            connection.fail_transaction()

        # Whole or not at all, or a cancel could come before the code that fails the transaction.
        running = asyncio.create_task(self._in_turn(checked))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            await finish(asyncio.create_task(self._in_turn(fail)))
            await finish(running)
            raise

    @contextmanager
    def taken_by(self, consumer: object) -> Iterator[AiosqliteGuard | SQLAlchemyGuard]:
        """Refuses the statements of other tasks, such as one that outlives its handler and would join the next."""
        turn = self.users.turn
        if turn.consumer is not None:
            raise TypeError(f"consume() is using this connection already; {ADVICE}")
        guard = AiosqliteGuard(self._db, turn) if self._is_bare else SQLAlchemyGuard(self._db, turn)
        with ExitStack() as undo:
            guard.install(undo)
            turn.consumer = consumer
            undo.callback(setattr, turn, "consumer", None)
            yield guard

    async def _in_turn(self, work: Callable[[Connection], T]) -> T:
        async with self.users.calls:
            return await self.call(work)

    def call_from_thread(self, work: Callable[[Connection], T]) -> T:
        return result_of(asyncio.run_coroutine_threadsafe(self.call(work), self._loop))


def _take_mark(connection: Connection) -> bool:
    """Whether the last writer's transaction is still open. Its savepoint ends with it, which nothing else shows."""
    try:
        connection.driver().run("RELEASE sealpost_task")
    except sqlite3.OperationalError:
        return False
    return True


def _refuse(connection: Connection, reason: str) -> None:
    connection.fail_transaction()
    raise TypeError(reason)
