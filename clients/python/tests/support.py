"""A real `sealpost serve` on a new file, and each kind of connection to it."""

import asyncio
import http.client
import re
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import django
import sqlalchemy
from django.conf import settings
from django.db import connection, transaction
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import scoped_session, sessionmaker

settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "OPTIONS": {"timeout": 30}}})
django.setup()

CONFIG = """
database = "shop.db"
[server]
listen = "127.0.0.1:0"
[sources.bank]
provider = "token"
secret = "a-token-for-these-tests"
id = "body.id"
type = "body.type"
retry = ["1h"]
[endpoints.timers]
local = true
types = ["cart.*"]
"""


class Shop:
    def __init__(self, test):
        folder = Path(test.enterContext(tempfile.TemporaryDirectory()))
        (folder / "sealpost.toml").write_text(CONFIG)
        self.path = str(folder / "shop.db")
        subprocess.run(["sealpost", "init"], cwd=folder, check=True, capture_output=True)
        self.rows("CREATE TABLE payments (id TEXT)")
        serve = test.enterContext(
            subprocess.Popen(["sealpost", "serve"], cwd=folder, stderr=subprocess.PIPE, text=True)
        )
        test.addCleanup(serve.kill)
        line = next(line for line in serve.stderr if "receiving webhooks" in line)
        self.http = test.enterContext(closing(http.client.HTTPConnection(re.search(r"http://([\d.:]+)", line)[1])))

    def receive(self, id, type="paid", data="null"):
        body = f'{{"id": "{id}", "type": "{type}", "data": {data}}}'
        self.http.request("POST", "/hooks/bank", body.encode(), {"Authorization": "a-token-for-these-tests"})
        response = self.http.getresponse()
        assert response.status == 200, response.read()
        response.read()

    def rows(self, sql):
        with closing(sqlite3.connect(self.path, timeout=30, isolation_level=None)) as db:
            return db.execute(sql).fetchall()

    def is_locked(self):
        with closing(sqlite3.connect(self.path, timeout=0)) as db:
            try:
                db.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return True
        return False

    def payments(self):
        return [id for (id,) in self.rows("SELECT id FROM payments")]

    def inbox(self):
        return self.rows("SELECT id, status, reason FROM sealpost_inbox ORDER BY position")


class Sqlite3:
    """Each kind has `db`, `transaction()`, and `pay(id)`, which writes a row in the framework's own way."""

    options = {}
    shares_commits = True

    def open(self, path):
        self.db = self.enterContext(closing(sqlite3.connect(path, timeout=30, **self.options)))
        self.db.row_factory = lambda cursor, row: {"row": row}
        self.db.text_factory = bytes

    @contextmanager
    def transaction(self):
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def pay(self, id):
        self.db.execute("INSERT INTO payments VALUES (?)", [id])


class Sqlite3WithNoIsolationLevel(Sqlite3):
    options = {"isolation_level": None}


class Sqlite3WithForeignKeys(Sqlite3):
    def open(self, path):
        super().open(path)
        self.db.execute("PRAGMA foreign_keys = ON")


class Django:
    shares_commits = True

    def open(self, path):
        connection.settings_dict["NAME"] = path
        self.db = connection
        self.addCleanup(connection.close)

    def transaction(self):
        return transaction.atomic()

    def pay(self, id):
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("INSERT INTO payments VALUES (%s)", [id])


class SQLAlchemyConnection:
    shares_commits = True

    def engine(self, path):
        engine = sqlalchemy.create_engine(f"sqlite:///{path}", connect_args={"timeout": 30})
        self.addCleanup(engine.dispose)
        return engine

    def open(self, path):
        self.db = self.enterContext(self.engine(path).connect())

    def transaction(self):
        return self.db.begin()

    def pay(self, id):
        self.db.execute(sqlalchemy.text("INSERT INTO payments VALUES (:id)"), {"id": id})


class SQLAlchemyScopedSession(SQLAlchemyConnection):
    shares_commits = False

    def open(self, path):
        self.db = scoped_session(sessionmaker(self.engine(path)))
        self.addCleanup(self.db.remove)


class SQLAlchemySessionThatBeginsImmediate(SQLAlchemyConnection):
    shares_commits = False

    def open(self, path):
        engine = self.engine(path)
        sqlalchemy.event.listen(engine, "connect", lambda driver, _: setattr(driver, "isolation_level", None))
        sqlalchemy.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))
        self.db = self.enterContext(sessionmaker(engine)())


class SQLAlchemyOverAiosqlite(SQLAlchemyConnection):
    """Each test runs inside `run_sync`."""

    shares_commits = False

    def run(self, result=None):
        async def in_session():
            async with AsyncSession() as session:
                await session.run_sync(lambda _: super(SQLAlchemyOverAiosqlite, self).run(result))

        asyncio.run(in_session())

    def open(self, path):
        engine = create_async_engine(f"sqlite+aiosqlite:///{path}", connect_args={"timeout": 30})
        self.addCleanup(engine.sync_engine.dispose)
        self.db = self.enterContext(AsyncSession(engine).sync_session)


KINDS = [
    Sqlite3,
    Sqlite3WithNoIsolationLevel,
    Sqlite3WithForeignKeys,
    Django,
    SQLAlchemyConnection,
    SQLAlchemyScopedSession,
    SQLAlchemySessionThatBeginsImmediate,
    SQLAlchemyOverAiosqlite,
]
