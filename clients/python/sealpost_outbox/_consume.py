"""The consumer's loop."""

from __future__ import annotations

import inspect
import json
import logging
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, closing
from functools import partial
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from ._commits import Commits
from ._connections import Connection, adapt
from ._driver import Driver
from ._message import HANDLING, Message

log = logging.getLogger("sealpost")

# SQLite's write lock is not fair, so a consumer with a backlog rests to let checkouts in. One that waits tries again
# after 1, 3, 8 and 18 ms, so with these times one of those tries falls in a rest.
WORK_SECONDS = 0.014
REST_SECONDS = 0.011
# Queries compare with `+?`, since with a bare parameter some builds of SQLite plan a statement anew at each run.
PENDING = "AND status = 'pending' LIMIT 1"
AS_READ = "source = +? AND id = +? AND status = 'pending' AND attempts = +?"
PATH = "SELECT CAST(file AS BLOB) FROM pragma_database_list LIMIT 1"
OPEN_TRANSACTION = "consume() makes transactions of its own; commit the open one first"


class Permanent(Exception):
    """Raise it from a handler to quarantine the message at once, when trying again cannot help."""


class _Misuse(TypeError):
    """A fault of the program, for which no message is to blame."""


class _Undone(Exception):
    """A transaction with this many messages was lost, and it is not known which of them is to blame."""


Handler = Callable[[Message], object]
Patterns = list[tuple[re.Pattern[str], Handler]]
Run = Callable[[Callable[[Connection], Any]], Any]


def consume(
    db: Any,
    source: str,
    handlers: Handler | Mapping[str, Handler],
    *,
    stop: threading.Event | None = None,
    until_idle: bool = False,
    poll_seconds: float = 0.1,
) -> int:
    """Handles the messages of `source` until `stop` is set, and returns how many attempts it made.

    `handlers` is one function, or one for each type; `*` in a type or in `source` matches any text. A handler writes
    through `db`, and neither commits nor rolls back. Its writes commit with the message's "done". If it
    raises, its writes are undone, and the message is tried again later. With `until_idle`, the loop also ends when
    nothing is pending.
    """
    connection = adapt(db)
    if connection.holds_transaction():
        raise TypeError(OPEN_TRANSACTION)
    patterns = patterns_of(handlers)
    return loop(lambda work: work(connection), source, patterns, stop or threading.Event(), until_idle, poll_seconds)


def patterns_of(handlers: Handler | Mapping[str, Handler]) -> Patterns:
    by_type = {"*": handlers} if callable(handlers) else handlers
    if not by_type or not all(map(callable, by_type.values())):
        raise TypeError("handlers must be a function, or a mapping with one for each type")
    return [(re.compile(".*".join(map(re.escape, key.split("*")))), value) for key, value in by_type.items()]


def loop(
    run: Run, source: str, patterns: Patterns, stop: threading.Event, until_idle: bool, poll_seconds: float
) -> int:
    """All use of the database goes through `run`, so that asyncio can do that elsewhere than the waiting."""
    pending = f"SELECT source FROM sealpost_inbox WHERE source {'GLOB ?' if '*' in source else '= +?'} {PENDING}"
    # How many messages get a commit each. The first does, so that one that ends the process holds no other back.
    attempts, alone, rested_at, commits = 0, 1, time.monotonic(), None
    with ExitStack() as resources:
        while not stop.is_set():
            try:
                if found := run(lambda connection: connection.read(pending, [source])):
                    seconds, alone = 0 if alone else WORK_SECONDS, max(alone - 1, 0)
                    attempts += run(partial(_handle_some, found[0][0], patterns, seconds, stop))
                    if time.monotonic() - rested_at < WORK_SECONDS:
                        continue
                    stop.wait(REST_SECONDS)
                elif until_idle:
                    break
                elif commits:
                    commits.wait()
                else:
                    [(path,)] = run(lambda connection: connection.read(PATH, []))
                    commits = resources.enter_context(closing(Commits(path or b"", poll_seconds, stop)))
            except _Undone as undone:
                alone = undone.args[0]
                continue
            except Exception as error:
                if not _will_pass(error):
                    raise
                log.warning("the consumer cannot write for now, and keeps trying: %s", error)
                stop.wait(max(poll_seconds, 1))
            rested_at = time.monotonic()
    return attempts


def _handle_some(source: str, patterns: Patterns, seconds: float, stop: threading.Event, connection: Connection) -> int:
    """Handles messages in one transaction, until the time is up or one fails. Returns how many it tried."""
    count, failure = 0, None
    try:
        with connection.transaction():
            driver, until = _lock(connection), time.monotonic() + seconds
            driver.run("SAVEPOINT sealpost_batch")
            while next_message := _read(driver, source):
                message, count = next_message, count + 1
                if count == 1:
                    _handle(driver, message, patterns)
                else:
                    try:
                        with connection.savepoint():
                            _handle(driver, message, patterns)
                    except Exception as error:
                        # This fails if the earlier messages were undone too.
                        driver.run("RELEASE sealpost_batch")
                        failure = error
                if failure is not None or stop.is_set() or time.monotonic() >= until or connection.must_commit():
                    break
    except Exception as error:
        if count == 0:
            raise
        # An error can also come after the commit, from a hook or from a handler that wrongly commits.
        if count > 1 and _is_as_read(connection, message):
            raise _Undone(count) from None
        failure = error
    if failure is not None:
        _fail(connection, message, failure)
    return count


def _read(driver: Driver, source: str) -> Message | None:
    for *columns, headers, body in driver.run(
        "SELECT source, id, type, version, origin, aggregate_type, aggregate_id, sequence, attempts, received_at, "
        f"content_type, http_status, headers, CAST(body AS BLOB) FROM sealpost_inbox WHERE source = +? {PENDING}",
        [source],
    ):
        columns += [json.loads(headers or "{}"), body or b""]
        return Message(*columns)
    return None


def _handle(driver: Driver, message: Message, patterns: Patterns) -> None:
    handler = next((handler for pattern, handler in patterns if pattern.fullmatch(message.type)), None)
    if handler is None:
        _mark(driver, message, "unhandled", "no handler takes this type")
    else:
        _run(driver, handler, message)


def _fail(connection: Connection, message: Message, error: Exception) -> None:
    if isinstance(error, _Misuse):
        raise error
    # Only the error's type, since its text may quote the payload. The text is stored with the message.
    name = type(error).__name__
    if not _is_as_read(connection, message):
        log.warning(
            "message %r of %r is no longer pending, so it is not charged with %s; "
            "if its handler has committed, which it must not, all that it did afterwards is lost",
            message.id,
            message.source,
            name,
        )
        return
    log.warning("message %r of %r failed with %s", message.id, message.source, name)
    status = "quarantined" if isinstance(error, Permanent) else "failed"
    with connection.transaction():
        reason = (str(error) or type(error).__name__).encode(errors="replace").decode()
        _mark(_lock(connection), message, status, reason)


def _run(driver: Driver, handler: Handler, message: Message) -> None:
    # Marked first, so that even a handler that wrongly commits cannot take effect twice.
    _mark(driver, message, "done", None)
    driver.run("SAVEPOINT sealpost_handler")
    outer = HANDLING.set(message)
    try:
        result = handler(message)
    finally:
        HANDLING.reset(outer)
    if inspect.isawaitable(result) or isinstance(result, (GeneratorType, AsyncGeneratorType, Future)):
        if inspect.iscoroutine(result):
            result.close()
        raise _Misuse(
            "a handler must finish before it returns, or its transaction would not cover it; "
            "drop async, or use sealpost_outbox.aio.consume"
        )
    try:
        driver.run("RELEASE sealpost_handler")
    except sqlite3.OperationalError:
        raise RuntimeError("the transaction ended inside the handler, as it does when an emit is refused") from None


def _lock(connection: Connection) -> Driver:
    """A framework's own BEGIN may not have taken the write lock."""
    driver = connection.driver()
    driver.take_write_lock()
    if not driver.in_transaction():
        raise _Misuse("this connection commits each statement by itself; turn autocommit off for consume()")
    return driver


def _mark(driver: Driver, message: Message, status: str, reason: str | None) -> None:
    """Changes nothing if another consumer has made an attempt since the message was read."""
    driver.run(
        f"UPDATE sealpost_inbox SET status = ?, reason = ? WHERE {AS_READ}",
        [status, reason, message.source, message.id, message.attempts],
    )


def _is_as_read(connection: Connection, message: Message) -> bool:
    """False once an attempt at it has been committed, by this consumer or another."""
    values = [message.source, message.id, message.attempts]
    return bool(connection.read(f"SELECT 1 FROM sealpost_inbox WHERE {AS_READ}", values))


def _will_pass(error: BaseException | None) -> bool:
    """Whether the database was locked or full. Frameworks wrap the driver's error."""
    while error is not None and not isinstance(error, sqlite3.OperationalError):
        error = error.__cause__
    return str(error) in ("database is locked", "database or disk is full")
