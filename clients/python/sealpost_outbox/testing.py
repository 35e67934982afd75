"""For an application's own tests and migrations."""

from __future__ import annotations

import json
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from ._connections import adapt
from ._emit import new_id
from ._json import dumps, loads

__all__ = ["Emitted", "create_tables", "emitted", "receive"]


@dataclass(frozen=True)
class Emitted:
    """An event in the outbox."""

    id: str
    type: str
    payload: Any
    aggregate: tuple[str, str] | None
    key: str | None
    delay: float | None
    only_to: str | None
    version: int


def create_tables(db: Any) -> None:
    """Puts sealpost's tables and views in a database, which may be in memory. Those that are there stay as they are."""
    driver = adapt(db).driver()
    for statement in _statements()["schema"]:
        driver.run(statement)


def emitted(db: Any, type: str | None = None) -> list[Emitted]:
    """The events in the outbox, oldest first: all of them, or those of one type, in which `*` matches any text."""
    driver = adapt(db).driver()
    rows = driver.run(
        "SELECT id, type, payload, aggregate_type, aggregate_id, key, delay_seconds, only_to, version "
        "FROM sealpost_outbox WHERE type GLOB ?",
        [type or "*"],
    )
    return [
        Emitted(id, name, loads(payload or "null"), (kind, which) if kind else None, *rest)
        for id, name, payload, kind, which, *rest in rows
    ]


def receive(
    db: Any, source: str, body: object, *, type: str = "", id: str | None = None, headers: dict[str, str] | None = None
) -> str:
    """Puts a pending message in the inbox, and returns its id. A `body` that is not text or bytes is written as JSON.

    An id that the source has had is a duplicate, and adds nothing. It commits, unless a transaction is open.
    """
    connection, id = adapt(db), id or new_id()
    message = dumps(
        {
            "source": source,
            "id": id,
            "type": type,
            "headers": {name.lower(): value for name, value in (headers or {}).items()},
        }
    )
    stored = body if isinstance(body, (str, bytes)) else dumps(body)
    with nullcontext() if connection.holds_transaction() else connection.transaction():
        for statement in _statements()["receive"]:
            connection.driver().run(statement, [message, stored][: statement.count("?")])
    return id


@cache
def _statements() -> dict[str, list[str]]:
    statements: dict[str, list[str]] = json.loads(files(__package__).joinpath("statements.json").read_bytes())
    return statements
