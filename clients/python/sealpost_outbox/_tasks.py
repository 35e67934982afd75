"""Runs the synchronous code on asyncio's connections, and keeps tasks out of each other's transactions."""

from __future__ import annotations

import asyncio
import importlib
import sqlite3
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from ._connections import Connection, adapt, is_a
from ._driver import Driver

T = TypeVar("T")

# Set for the loop of consume() and for each handler, and so for the tasks that a handler starts.
TURN: ContextVar[object] = ContextVar("sealpost_turn", default=None)
ADVICE = "give each task a connection or session of its own"


class Cancelled(BaseException):
    """Unwinds the loop's transaction, and charges no message."""


@dataclass(eq=False)
class Users:
    """Who is using one connection."""

    calls: asyncio.Lock = field(default_factory=asyncio.Lock)
    # The TURN of consume() while it runs, and that of its handler while one does.
    consumer: object = None
    handler: object = None
    writer: asyncio.Task[Any] | None = None

    def has_turn(self) -> bool:
        turn = TURN.get()
        return self.consumer is None or (turn is not None and turn in (self.consumer, self.handler))

    def check_turn(self, *_: object) -> None:
        if not self.has_turn():
            raise TypeError(
                f"consume() is using this connection; {ADVICE}, and have a handler wait for the tasks that it starts"
            )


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
        self._queued: SimpleQueue[Callable[[], None] | None] | None = None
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
        users.check_turn()

        def checked(connection: Connection) -> T:
            if users.consumer is not None:
                users.check_turn()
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
            users.check_turn()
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
    def taken_by(self, consumer: object) -> Iterator[None]:
        """Refuses the statements of other tasks, such as one that outlives its handler and would join the next."""
        if self.users.consumer is not None:
            raise TypeError(f"consume() is using this connection already; {ADVICE}")
        with ExitStack() as undo:
            (self._guard_aiosqlite if self._is_bare else self._guard_sqlalchemy)(undo)
            self.users.consumer = consumer
            undo.callback(setattr, self.users, "consumer", None)
            yield

    def _guard_aiosqlite(self, undo: ExitStack) -> None:
        execute = self._db._execute

        # Every call of a connection and its cursors goes through this.
        def guarded(call: Callable[..., object], *args: object, **options: object) -> Any:
            if getattr(call, "__name__", None) != "close":
                self.users.check_turn()
            if (queued := self._queued) is None or not self.users.has_turn():
                return execute(call, *args, **options)
            return run_with(queued.put, partial(call, *args, **options))

        self._db._execute = guarded
        undo.callback(delattr, self._db, "_execute")

    def _guard_sqlalchemy(self, undo: ExitStack) -> None:
        event, session = importlib.import_module("sqlalchemy.event"), getattr(self._db, "sync_session", None)
        names = ["do_orm_execute", "before_attach", "before_flush", "before_commit"]
        for name in names if session else ["before_cursor_execute"]:
            listener = (session or self._db.sync_connection, name, self.users.check_turn)
            event.listen(*listener)
            undo.callback(event.remove, *listener)

    async def _in_turn(self, work: Callable[[Connection], T]) -> T:
        async with self.users.calls:
            return await self.call(work)

    def call_from_thread(self, work: Callable[[Connection], T]) -> T:
        """As `call`, for work that may `wait`."""
        return self.from_thread(self.call(work))

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Awaits from inside the work of `call_from_thread`."""
        if not self._is_bare:
            result: T = importlib.import_module("sqlalchemy.util").await_only(coroutine)
            return result
        # The work has aiosqlite's one thread, so it must run the coroutine's statements while it waits.
        queued: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._queued = queued
        awaited = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        awaited.add_done_callback(lambda _: queued.put(None))
        for call in iter(queued.get, None):
            call()
        self._queued = None
        return _result(awaited)

    def from_thread(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return _result(asyncio.run_coroutine_threadsafe(coroutine, self._loop))

    def underneath(self) -> sqlite3.Connection:
        """For the work of `call_from_thread`."""
        db = self._db
        if self._is_bare:
            return Driver(db).underneath()
        return adapt(getattr(db, "sync_session", None) or db.sync_connection).driver().underneath()

    async def catch_up(self) -> None:
        """Waits for a statement whose task was cancelled. SQLAlchemy does so before the task ends."""
        if self._is_bare:
            await self.call(lambda _: None)


def run_with(start: Callable[[Callable[[], None]], object], work: Callable[[], T]) -> asyncio.Future[T]:
    """Has `start` run the work on another thread."""
    result: Future[T] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

    start(run)
    return asyncio.wrap_future(result)


def _result(future: Future[T]) -> T:
    try:
        return future.result()
    except CancelledError:
        # The event loop is ending, and has cancelled every task.
        raise Cancelled from None


async def finish(future: asyncio.Future[Any]) -> None:
    """Waits for its end, however often the waiter is cancelled."""
    while not future.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([future])
    if not future.cancelled():
        future.exception()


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
