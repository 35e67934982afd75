"""Emit events and consume webhooks in your application's own SQLite transactions, beside `sealpost serve`.

Each function takes a `sqlite3` connection, Django's `connection`, or a SQLAlchemy session or connection. `aio` has
the same functions for asyncio.
"""

from ._consume import Permanent, consume
from ._emit import NoTransaction, Refused, cancel, emit, once
from ._message import Message

__all__ = ["Message", "NoTransaction", "Permanent", "Refused", "cancel", "consume", "emit", "once"]
