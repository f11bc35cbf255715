"""Databases that are emptied and used again, which is far quicker than making one for each test."""

from collections import defaultdict

import psycopg

from moot.storage.postgres.database import PostgresDatabase
from moot.storage.postgres.leadership import LOCK
from moot.storage.postgres.opening import connection_to
from moot.storage.store import Store


class Databases:
    def __init__(self, server):
        self._server = server
        self._free = []
        self._emptiers = {}
        self._readers = defaultdict(list)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for connection, _ in self._emptiers.values():
            connection.close()
        for readers in self._readers.values():
            for reader in readers:
                PostgresDatabase.close(reader)

    def take(self):
        """The URL of a database with moot's tables, and nothing in them."""
        if self._free:
            return self._free.pop()
        server, name = self._server, self._server.new_database()
        url = f"postgresql://moot@/{name}?host={server.folder}&port={server.port}"
        Store.for_writing(url).close()
        connection = psycopg.connect(url, autocommit=True)
        tables = connection.execute(
            """SELECT tablename FROM pg_tables
               WHERE schemaname = 'moot' AND tablename NOT IN ('format', 'counters')"""
        )
        deletions = "".join(f"DELETE FROM moot.{table};" for (table,) in tables)
        self._emptiers[url] = connection, deletions + "UPDATE moot.counters SET value = 0"
        return url

    def await_a_vacancy(self, url):
        """The server frees the last leader's lock a moment after it has gone."""
        connection, _ = self._emptiers[url]
        connection.execute(f"SET lock_timeout = '60s'; SELECT pg_advisory_xact_lock({LOCK})")

    def reader_beside(self, writer):
        """Return a reader that stays connected when closed, to keep its prepared statements."""
        idle = self._readers[writer.address.name]
        reader = idle.pop() if idle else connection_to(writer.address)
        reader.close, reader.abort_calls = lambda: idle.append(reader), lambda: None
        return reader

    def give_back(self, url):
        connection, emptying = self._emptiers[url]
        connection.execute(emptying)
        self._free.append(url)
