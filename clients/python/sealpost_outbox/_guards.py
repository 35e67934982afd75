"""Keeps other tasks off the connection of consume(), and a handler's own tasks inside its transaction."""

from __future__ import annotations

import asyncio
import importlib
import sqlite3
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from ._connections import adapt
from ._driver import Driver
from ._threads import result_of, run_with

T = TypeVar("T")

# Set for the loop of consume() and for each handler, and so for the tasks that a handler starts.
TURN: ContextVar[object] = ContextVar("sealpost_turn", default=None)
ADVICE = "give each task a connection or session of its own"


class Turn:
    """Who may use a connection."""

    def __init__(self) -> None:
        # The TURN of consume() while it runs, and that of its handler while one does.
        self.consumer: object = None
        self.handler: object = None
        # Those of the handler's that have used it.
        self.tasks: set[asyncio.Task[Any] | None] = set()

    def is_mine(self) -> bool:
        turn = TURN.get()
        return self.consumer is None or (turn is not None and turn in (self.consumer, self.handler))

    def check(self) -> None:
        if not self.is_mine():
            raise TypeError(
                f"consume() is using this connection; {ADVICE}, and have a handler wait for the tasks that it starts"
            )

    def admit(self, *_: object) -> None:
        """As `check`, for a task that is about to start a statement."""
        self.check()
        if self.handler is not None:
            self.tasks.add(asyncio.current_task())


class AiosqliteGuard:
    def __init__(self, db: Any, turn: Turn) -> None:
        self._db, self._turn, self._loop = db, turn, asyncio.get_running_loop()
        self._queued: SimpleQueue[Callable[[], None] | None] | None = None
        self._cursors: list[sqlite3.Cursor] = []

    def install(self, undo: ExitStack) -> None:
        execute = self._db._execute

        # Every call of a connection and its cursors goes through this.
        def guarded(call: Callable[..., object], *args: object, **options: object) -> Any:
            if getattr(call, "__name__", None) != "close":
                self._turn.admit()
            if (queued := self._queued) is None or not self._turn.is_mine():
                return execute(call, *args, **options)
            return run_with(queued.put, lambda: self._keep_cursor(call(*args, **options)))

        self._db._execute = guarded
        undo.callback(delattr, self._db, "_execute")

    def underneath(self) -> sqlite3.Connection:
        return Driver(self._db).underneath()

    def wait(self, handling: Coroutine[Any, Any, T]) -> T:
        """The loop has aiosqlite's one thread, so it must run the handler's statements while it waits."""
        queued: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._queued = queued
        handled = asyncio.run_coroutine_threadsafe(handling, self._loop)
        handled.add_done_callback(lambda _: queued.put(None))
        for call in iter(queued.get, None):
            call()
        self._queued = None
        # One that is left open keeps its snapshot, and after an interrupt makes even the rollback fail.
        while self._cursors:
            with suppress(sqlite3.ProgrammingError):
                self._cursors.pop().close()
        return result_of(handled)

    async def catch_up(self) -> None:
        """Waits for the statements that are under way."""
        await self._db._execute(lambda: None)

    def _keep_cursor(self, result: T) -> T:
        if isinstance(result, sqlite3.Cursor):
            self._cursors.append(result)
        return result


class SQLAlchemyGuard:
    def __init__(self, db: Any, turn: Turn) -> None:
        self._session = getattr(db, "sync_session", None)
        self._db, self._turn = self._session or db.sync_connection, turn
        self._event, self._util = map(importlib.import_module, ["sqlalchemy.event", "sqlalchemy.util"])
        self._connection: Any = None

    def install(self, undo: ExitStack) -> None:
        def guarded(method: Callable[..., T], *args: object, **options: object) -> T:
            self._turn.check()
            return method(*args, **options)

        # Their events come too late: an error there leaves the transaction half ended.
        for name in ["commit", "rollback", *(["connection"] if self._session else [])]:
            setattr(self._db, name, partial(guarded, getattr(self._db, name)))
            undo.callback(delattr, self._db, name)
        for name in ["do_orm_execute", "before_attach", "before_flush"] if self._session else ["before_cursor_execute"]:
            self._event.listen(self._db, name, self._turn.admit)
            undo.callback(self._event.remove, self._db, name, self._turn.admit)

    def underneath(self) -> sqlite3.Connection:
        return adapt(self._db).driver().underneath()

    def wait(self, handling: Coroutine[Any, Any, T]) -> T:
        self._connection = self._db.connection() if self._session else self._db
        # A session has a new one for each transaction.
        listener = (self._connection, "before_cursor_execute", self._turn.admit)
        if self._session and not self._event.contains(*listener):
            self._event.listen(*listener)
        try:
            result: T = self._util.await_only(handling)
        except Exception:
            # The next handler would save what a late task changes in them.
            if self._session:
                self._session.expunge_all()
            raise
        return result

    async def catch_up(self) -> None:
        """Waits for the statements that are under way. Each takes several steps, and this one's follow theirs."""
        await self._util.greenlet_spawn(lambda: self._connection.exec_driver_sql("SELECT 1").close())
