"""What an application adds to its own transaction: events, cancellations and once-only keys."""

from __future__ import annotations

import math
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from functools import wraps
from typing import Any, TypeVar, cast
from uuid import UUID

from ._connections import adapt
from ._driver import Driver
from ._json import dumps
from ._message import HANDLING, correlation_id_of

Call = TypeVar("Call", bound=Callable[..., object])


class Refused(Exception):
    """The event or key breaks a rule. The transaction's writes are undone and its commit will fail, so roll it back."""


class NoTransaction(Exception):
    """No transaction is open, so the call would not commit together with the application's own writes."""


def _fails_with_its_arguments(call: Call) -> Call:
    """Python refuses a mistyped argument before the function starts, and that too must fail the transaction."""

    @wraps(call)
    def guarded(db: Any, *args: object, **options: object) -> object:
        try:
            return call(db, *args, **options)
        except TypeError as error:
            if error.__traceback__ and not error.__traceback__.tb_next:
                adapt(db).fail_transaction()
            raise

    return cast(Call, guarded)


@_fails_with_its_arguments
def emit(
    db: Any,
    type: str,
    payload: object,
    *,
    id: str | UUID | None = None,
    aggregate: tuple[str, object] | None = None,
    key: str | int | UUID | None = None,
    restart: bool = False,
    delay: float | Decimal | timedelta | None = None,
    at: datetime | None = None,
    only_to: str | None = None,
    version: int = 1,
    correlation_id: str | int | UUID | None = None,
    traceparent: str | bytes | None = None,
    standalone: bool = False,
) -> str:
    """Adds an event to the open transaction, and returns its id.

    One `aggregate`'s events, such as those of `("order", 42)`, arrive in order. If `key` was used before, nothing is
    added, and the id is the earlier event's; but with `restart` that event is cancelled if it still waits, and this one
    is added. It is sent no sooner than `delay` seconds from now, or than the time `at`, which must have a zone. With
    `standalone`, and no transaction open, the event commits by itself. In a handler, the message's trace and
    correlation id are the defaults.
    """
    if message := HANDLING.get():
        traceparent = traceparent or message.headers.get("traceparent")
        correlation_id = correlation_id_of(message) if correlation_id is None else correlation_id
    with _writing(db, standalone) as driver:
        if aggregate and not (isinstance(aggregate, (tuple, list)) and len(aggregate) == 2):
            raise TypeError('aggregate is not a pair of a type and an id, such as ("order", 42)')
        aggregate_type, aggregate_id = aggregate or (None, None)
        event_id = new_id() if id is None else _text("id", id)
        row = {
            "id": event_id,
            "type": type,
            "payload": dumps(payload),
            "aggregate_type": aggregate_type,
            "aggregate_id": _id("the aggregate's id", aggregate_id),
            "key": None if key is None else _text("key", key),
            "delay_seconds": _seconds(delay),
            "only_to": only_to,
            "version": version,
            "correlation_id": _id("correlation_id", correlation_id),
            # The view leaves out a malformed one, but the driver would raise for one that it cannot bind.
            "traceparent": traceparent if isinstance(traceparent, (str, bytes)) and traceparent.isascii() else None,
        }
        # Only when they are asked for, so that emits work on a file that `serve` has yet to migrate.
        if restart:
            row["restart"] = restart
        if at is not None:
            row["send_at"] = _time(at)
        for column, value in row.items():
            if isinstance(value, float) and math.isnan(value):
                raise ValueError(f"{column} is NaN, which SQLite would take for none; give a value or None")
        driver.run(
            f"INSERT INTO sealpost_outbox ({', '.join(row)}) VALUES (?{', ?' * (len(row) - 1)})", [*row.values()]
        )
        if key is not None:
            [(event_id,)] = driver.run("SELECT event_id FROM sealpost_event_keys WHERE key = ?", [row["key"]])
    return event_id


@_fails_with_its_arguments
def cancel(db: Any, key: str | int | UUID, *, standalone: bool = False) -> bool:
    """Calls off the delayed event with this key. False if it is too late, or there is none: then nothing changes."""
    with _writing(db, standalone) as driver:
        return driver.changes("INSERT INTO sealpost_cancel (key) VALUES (?)", [_text("key", key)])


@_fails_with_its_arguments
def once(db: Any, scope: str, id: str | int | UUID, *, standalone: bool = False) -> bool:
    """Whether this is the first time that `id` is seen in `scope`. It is remembered if the transaction commits."""
    with _writing(db, standalone) as driver:
        # One statement, so that the look happens under the write lock.
        return driver.changes(
            "INSERT INTO sealpost_once (scope, id) SELECT ?, ? "
            "WHERE NOT EXISTS (SELECT 1 FROM sealpost_once WHERE scope = +? AND id = +?)",
            [_text("scope", scope), _text("id", id)] * 2,
        )


@contextmanager
def _writing(db: Any, standalone: bool) -> Iterator[Driver]:
    connection = adapt(db)
    try:
        try:
            if connection.in_transaction():
                # This caller may never commit, which is where the others learn of it.
                if standalone and connection.driver().is_aborted():
                    raise Refused("an earlier call has failed this transaction; roll back first")
                yield connection.driver()
                return
        except BaseException:
            # Whatever went wrong, the application's writes must not be saved without what it asked for here.
            connection.abort()
            raise
        if not standalone:
            raise NoTransaction(
                "no transaction is open; call this after your own writes and before their commit, "
                "or pass standalone=True to commit it by itself"
            )
        with connection.transaction():
            yield connection.driver()
    except sqlite3.IntegrityError as error:
        raise Refused(str(error)) from None


def _id(name: str, value: object) -> object:
    """The view spells bytes and floats itself."""
    return value if value is None or isinstance(value, (bytes, float)) else _text(name, value)


def _text(name: str, value: object) -> str:
    """An id or key as text, since a UUID or a 128-bit number cannot be bound as it is."""
    if isinstance(value, str):
        return value
    if isinstance(value, int):
        return str(int(value))
    # An object with no __str__ of its own would give its address in memory.
    if isinstance(value, (bytes, bytearray, float)) or type(value).__str__ is object.__str__:
        raise TypeError(f"{name} is a {type(value).__name__}; give text, a whole number or a UUID")
    return str(value)


def _seconds(delay: float | Decimal | timedelta | None) -> float | None:
    if isinstance(delay, timedelta):
        return delay.total_seconds()
    return None if delay is None else float(delay)


def _time(at: datetime) -> str:
    if not isinstance(at, datetime):
        raise TypeError(f"at is a {type(at).__name__}; give a datetime with a zone")
    if at.utcoffset() is None:
        raise ValueError('at has no zone; give it one, such as tzinfo=ZoneInfo("Europe/London")')
    return at.astimezone(timezone.utc).isoformat()


def new_id() -> str:
    """A UUIDv7, which sorts by time."""
    milliseconds = time.time_ns() // 1_000_000
    return str(UUID(int=milliseconds << 80 | 7 << 76 | secrets.randbits(12) << 64 | 2 << 62 | secrets.randbits(62)))
