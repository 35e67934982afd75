"""A received webhook, and what the events of its handler take from it."""

from __future__ import annotations

import re
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from ._json import loads


@dataclass(frozen=True)
class Message:
    """A received webhook. `attempts` counts its earlier failures, and only a reply has an `http_status`."""

    source: str
    id: str
    type: str
    version: int
    origin: str | None
    aggregate_type: str | None
    aggregate_id: str | None
    sequence: int | None
    attempts: int
    received_at: str
    content_type: str | None
    http_status: int | None
    headers: dict[str, str] = field(repr=False)
    body: bytes = field(repr=False)

    def json(self) -> Any:
        """The body. A fraction with more digits than a float holds has them all in its `str`, and in an emit."""
        return loads(self.body)


HANDLING: ContextVar[Message | None] = ContextVar("sealpost_handling", default=None)
# No control character, and no half of a surrogate pair.
PLAIN = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]+")


def correlation_id_of(message: Message) -> str | None:
    """The body's own, where sealpost's envelope has it."""
    if b'"correlation_id"' not in message.body:
        return None
    try:
        found = message.json().get("correlation_id")
    except (ValueError, AttributeError, RecursionError):
        return None
    # Another sender's field of that name must not get an emit refused.
    return found if isinstance(found, str) and PLAIN.fullmatch(found) and len(found.encode()) <= 255 else None
