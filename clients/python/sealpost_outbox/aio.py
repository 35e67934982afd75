"""The library's calls for asyncio: aiosqlite, and SQLAlchemy's `AsyncSession` and `AsyncConnection`.

A connection belongs to one task at a time. A call that finds another task in its transaction fails that transaction.
"""

from __future__ import annotations

import asyncio
import inspect
import sqlite3
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import copy_context
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict
from uuid import UUID

from . import _consume, _emit
from ._consume import Handler
from ._guards import TURN, AiosqliteGuard, SQLAlchemyGuard
from ._message import HANDLING, Message
from ._tasks import AsyncDatabase, Users
from ._threads import Cancelled, finish, run_with

if TYPE_CHECKING:
    from typing_extensions import Unpack

    class EmitOptions(TypedDict, total=False):
        id: str | UUID | None
        aggregate: tuple[str, object] | None
        key: str | int | UUID | None
        restart: bool
        delay: float | Decimal | timedelta | None
        at: datetime | None
        only_to: str | None
        version: int
        correlation_id: str | int | UUID | None
        traceparent: str | bytes | None
        standalone: bool


__all__ = ["cancel", "consume", "emit", "once"]

# How long the statement of a cancelled handler may run on.
INTERRUPT_SECONDS = 0.5


async def emit(db: Any, type: str, payload: object, **options: Unpack[EmitOptions]) -> str:
    """As `sealpost_outbox.emit`."""
    work = partial(_emit.emit, type=type, payload=payload, **options)
    return await AsyncDatabase(db).write(work, options.get("standalone", False))


async def cancel(db: Any, key: str | int | UUID, *, standalone: bool = False) -> bool:
    """As `sealpost_outbox.cancel`."""
    return await AsyncDatabase(db).write(partial(_emit.cancel, key=key, standalone=standalone), standalone)


async def once(db: Any, scope: str, id: str | int | UUID, *, standalone: bool = False) -> bool:
    """As `sealpost_outbox.once`."""
    return await AsyncDatabase(db).write(partial(_emit.once, scope=scope, id=id, standalone=standalone), standalone)


async def consume(
    db: Any,
    source: str,
    handlers: Handler | Mapping[str, Handler],
    *,
    until_idle: bool = False,
    timeout: float = 2,
    poll_seconds: float = 0.1,
) -> int:
    """As `sealpost_outbox.consume`, with async handlers, until it is cancelled. Other tasks are refused `db` meanwhile.

    A handler holds the write lock, so after `timeout` seconds it is cancelled, and its message has failed. If
    `consume` itself is cancelled, the message stays pending. Either way the handler's writes are undone.
    """
    if not timeout > 0:
        raise ValueError("timeout must be a number of seconds above 0")
    database, patterns = AsyncDatabase(db), _consume.patterns_of(handlers)
    consumer = object()

    def loop(turns: _Turns) -> int:
        TURN.set(consumer)
        if database.call_from_thread(lambda connection: connection.holds_transaction()):
            raise TypeError(_consume.OPEN_TRANSACTION)
        as_tasks: _consume.Patterns = [(pattern, partial(turns.run, handler)) for pattern, handler in patterns]
        return _consume.loop(database.call_from_thread, source, as_tasks, turns.stop, until_idle, poll_seconds)

    with database.taken_by(consumer) as guard:
        turns = _Turns(guard, database.users, timeout)
        running = run_with(_start_thread, partial(loop, turns))
        try:
            await asyncio.wait([running])
            return running.result()
        finally:
            turns.cancel()
            await finish(running)


def _start_thread(work: Callable[[], None]) -> None:
    """An executor has few threads, which the application needs, and would keep the process from ending."""
    threading.Thread(target=copy_context().run, args=[work], name="sealpost", daemon=True).start()


class _Turns:
    """Runs each handler as a task of its own, which can be cancelled without cutting a rollback short."""

    def __init__(self, guard: AiosqliteGuard | SQLAlchemyGuard, users: Users, timeout: float) -> None:
        self.stop = threading.Event()
        self._guard, self._turn, self._calls, self._timeout = guard, users.turn, users.calls, timeout
        self._stopped: asyncio.Future[object] = asyncio.get_running_loop().create_future()

    def cancel(self) -> None:
        self.stop.set()
        if not self._stopped.done():
            self._stopped.set_result(None)

    def run(self, handler: Handler, message: Message) -> object:
        return self._guard.wait(self._within_deadline(handler, message, self._guard.underneath()))

    async def _within_deadline(self, handler: Handler, message: Message, raw: sqlite3.Connection) -> object:
        if self.stop.is_set():
            raise Cancelled
        task = asyncio.create_task(self._handle(handler, message))
        try:
            in_time, _ = await asyncio.wait([task, self._stopped], timeout=self._timeout, return_when="FIRST_COMPLETED")
        finally:
            if task.cancel() or task.cancelled() or any(it is not task for it in self._turn.tasks):
                await self._end(task, raw)
            self._turn.handler = None
            self._turn.tasks.clear()
        if self.stop.is_set():
            raise Cancelled
        if not in_time:
            raise TimeoutError(f"the handler ran past its timeout of {self._timeout:g} s")
        if task.cancelled():
            raise RuntimeError("the handler was cancelled")
        return task.result()

    async def _end(self, task: asyncio.Task[object], raw: sqlite3.Connection) -> None:
        """Waits for the handler, and for what its tasks have begun. A write after the rollback would be saved."""

        def interrupt() -> None:
            with suppress(sqlite3.ProgrammingError):
                raw.interrupt()

        async def catch_up() -> None:
            # An emit that has begun finishes first, so a handler that did not await it still has its event.
            async with self._calls:
                self._turn.handler = None
                await self._guard.catch_up()

        # Only if it is needed, since an interrupt fails the whole transaction.
        timer = asyncio.get_running_loop().call_later(INTERRUPT_SECONDS, interrupt)
        await finish(task)
        await finish(asyncio.create_task(catch_up()))
        timer.cancel()

    async def _handle(self, handler: Handler, message: Message) -> object:
        self._turn.handler = turn = object()
        TURN.set(turn)
        HANDLING.set(message)
        result = handler(message)
        return await result if inspect.isawaitable(result) else result
