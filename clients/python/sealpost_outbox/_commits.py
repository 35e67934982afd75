"""Waits for other programs' commits."""

from __future__ import annotations

import os
import select
import sys
import threading
import time

# A write to the WAL comes before its commit can be seen, so it starts a run of looks at growing intervals.
FIRST_SECONDS = 0.0005
GROWTH = 1.5
# Writes this close together are a rush, in which a look after each would keep a core busy.
RUSH_SECONDS = 0.01
# A thread cannot wait for a descriptor and an event at once.
STOP_SECONDS = 0.1
IN_MODIFY = 2


class Commits:
    """On Linux, inotify cuts a wait short. It opens no descriptor of the file, whose closing would drop our locks."""

    def __init__(self, database: bytes, slowest: float, stop: threading.Event) -> None:
        self._wal, self._slowest, self._stop = database + b"-wal", slowest, stop
        self._pause, self._quiet_from = min(FIRST_SECONDS, slowest), 0.0
        self._events = -1
        if sys.platform == "linux":
            import ctypes

            self._libc = ctypes.CDLL(None)
            self._events = self._libc.inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK)

    def wait(self) -> None:
        """Returns when it is time to look again."""
        # Each time, since the WAL is made anew after the last connection has closed.
        if self._events < 0 or self._libc.inotify_add_watch(self._events, self._wal, IN_MODIFY) < 0:
            self._stop.wait(self._slowest)
        elif self._is_written_within(self._pause):
            self._pause = min(RUSH_SECONDS if time.monotonic() < self._quiet_from else FIRST_SECONDS, self._slowest)
            self._stop.wait(self._pause)
            os.read(self._events, 4096)
            self._quiet_from = time.monotonic() + RUSH_SECONDS
        else:
            self._pause = min(self._pause * GROWTH, self._slowest)

    def close(self) -> None:
        if self._events >= 0:
            os.close(self._events)

    def _is_written_within(self, seconds: float) -> bool:
        events = select.poll()
        events.register(self._events, select.POLLIN)
        while seconds > 0 and not self._stop.is_set():
            if events.poll(1000 * min(seconds, STOP_SECONDS)):
                return True
            seconds -= STOP_SECONDS
        return False
