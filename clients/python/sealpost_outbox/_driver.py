"""Statements on the driver's own connection, so that rows and errors are the same under every framework."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


class Driver:
    """A connection of sqlite3, or of aiosqlite with a `wait` that gives the result of each of its calls."""

    def __init__(self, raw: Any, wait: Callable[[Any], Any] = lambda result: result) -> None:
        self._raw = raw
        self._wait = wait

    def in_transaction(self) -> bool:
        return bool(self._raw.in_transaction)

    def underneath(self) -> sqlite3.Connection:
        connection: sqlite3.Connection = getattr(self._raw, "_conn", self._raw)
        return connection

    def run(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """Gives rows as tuples and text as str, whatever factories the application has set."""
        text_factory, self._raw.text_factory = self._raw.text_factory, str
        try:
            with self._cursor() as cursor:
                cursor.row_factory = None
                self._wait(cursor.execute(sql, parameters))
                return list(self._wait(cursor.fetchall()))
        finally:
            self._raw.text_factory = text_factory

    def changes(self, sql: str, parameters: Sequence[object]) -> bool:
        """Runs a statement on a view, and says whether it changed a row. A view's own count is always 0."""
        before: int = self._raw.total_changes
        self.run(sql, parameters)
        return bool(self._raw.total_changes > before)

    def take_write_lock(self) -> None:
        """With a write that changes nothing. The driver first sends BEGIN, if it has been putting that off."""
        self.run("UPDATE sealpost_inbox SET status = 'done' WHERE 0")

    def abort(self) -> None:
        """Rolls back, and begins a transaction that holds no lock and cannot commit, since it breaks a foreign key.

        Without it the application's later writes would be saved, though the earlier ones and their event were not.
        """
        [(enforces_keys,)] = self.run("PRAGMA foreign_keys")
        if self.in_transaction():
            self.run("ROLLBACK")
        self.run(
            "CREATE TEMP TABLE IF NOT EXISTS sealpost_failed_call "
            "(id INTEGER PRIMARY KEY, never REFERENCES sealpost_failed_call DEFERRABLE INITIALLY DEFERRED)"
        )

        # Foreign keys may be off, and cannot be switched after BEGIN. So they are on only while the insert is compiled,
        # by a first run that adds nothing.
        def runs() -> Iterator[tuple[bool]]:
            yield (False,)
            # aiosqlite asks from its own thread, where the connection underneath is the one to use.
            connection = self.underneath()
            # With EXPLAIN the setting changes, and what is compiled already is not compiled again.
            connection.execute(f"EXPLAIN PRAGMA foreign_keys = {enforces_keys}").close()
            connection.execute("BEGIN")
            yield (True,)

        self.run("PRAGMA foreign_keys = ON")
        # WITH keeps the driver from sending a BEGIN of its own.
        insert = "WITH bad AS (SELECT -1 WHERE ?) INSERT INTO sealpost_failed_call (never) SELECT * FROM bad"
        with self._cursor() as cursor:
            self._wait(cursor.executemany(insert, runs()))

    def is_aborted(self) -> bool:
        has_table = self.run("SELECT 1 FROM sqlite_temp_master WHERE name = 'sealpost_failed_call'")
        return bool(has_table and self.run("SELECT 1 FROM sealpost_failed_call"))

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        cursor = self._wait(self._raw.cursor())
        try:
            yield cursor
        finally:
            self._wait(cursor.close())


class AiosqliteDriver(Driver):
    """Runs a statement in one trip to aiosqlite's thread, where its cursor would make four."""

    def run(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        rows: list[Any] = self._wait(self._raw._execute(Driver(self.underneath()).run, sql, parameters))
        return rows
