"""Work that passes between the event loop and other threads."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


class Cancelled(BaseException):
    """Unwinds the loop's transaction, and charges no message."""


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


def result_of(future: Future[T]) -> T:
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
