"""The checked-in schemas of the two engines describe the same tables."""

import inspect
import re
from contextlib import closing

import apsw
import attrs
import psycopg
import pytest

from moot.storage.record_table import Queries, Table
from moot.storage.schema import MIGRATIONS
from moot.storage.store import Store

# The search index is each engine's own, and SQLite has no leader and keeps secrets in files.
NOT_SHARED = "^(words|sqlite_|(format|leader|encrypted_secrets)$)"
SQLITE_TYPES = {
    "bigint": "INTEGER",
    "boolean": "INTEGER",
    "double precision": "REAL",
    "text C": "TEXT",
    "bytea": "BLOB",
}


@pytest.fixture
def on_sqlite():
    with closing(apsw.Connection(":memory:")) as connection:
        connection.execute("".join(MIGRATIONS)).fetchall()
        yield lambda sql: shared(connection.execute(sql))


@pytest.fixture
def on_postgres(database_url):
    Store.for_writing(database_url).close()
    with psycopg.connect(database_url, options="-c search_path=moot") as connection:
        yield lambda sql: shared(connection.execute(sql))


def shared(rows):
    return [row for row in rows if not re.search(NOT_SHARED, row[0])]


def bare(sql):
    """SQL without the casts, brackets and spellings that PostgreSQL adds when it prints some."""
    sql = re.sub(r"::(text|double precision)|USING btree|moot\.|[()\"\s]", "", sql or "")
    return sql.replace("<>", "!=").replace("false", "0")


def test_the_columns_have_the_same_order_types_and_defaults(on_sqlite, on_postgres):
    expected = on_sqlite(
        """SELECT t.name, c.name, c.type, "notnull" OR pk, dflt_value, hidden > 0
           FROM pragma_table_list AS t, pragma_table_xinfo(t.name) AS c ORDER BY t.name, cid"""
    )
    found = on_postgres(
        """SELECT table_name, column_name, concat_ws(' ', data_type, collation_name),
               is_nullable = 'NO', column_default, is_generated = 'ALWAYS'
           FROM information_schema.columns WHERE table_schema = 'moot' AND column_name != 'rowid'
           ORDER BY table_name, ordinal_position"""
    )
    assert ("sessions", "title", "TEXT", True, None, False) in expected
    assert [
        (table, name, SQLITE_TYPES[kind], is_required, bare(default), is_generated)
        for table, name, kind, is_required, default, is_generated in found
    ] == [(*row[:4], bare(row[4]), row[5]) for row in expected]


def test_the_same_tables_number_their_rows(on_sqlite, on_postgres):
    assert on_postgres(
        """SELECT table_name FROM information_schema.columns
           WHERE table_schema = 'moot' AND is_identity = 'YES' ORDER BY 1"""
    ) == on_sqlite("SELECT name FROM pragma_table_list WHERE NOT wr ORDER BY 1")


def test_the_keys_and_triggers_are_the_same(on_sqlite, on_postgres):
    keys = on_sqlite(
        """SELECT t.name, (SELECT group_concat(name, ', ') FROM pragma_index_info(i.name))
           FROM pragma_table_list AS t, pragma_index_list(t.name) AS i WHERE origin != 'c'
           UNION SELECT t.name, group_concat(c.name, ', ' ORDER BY pk)
           FROM pragma_table_list AS t, pragma_table_info(t.name) AS c WHERE pk GROUP BY t.name"""
    )
    found = on_postgres(
        r"""SELECT conrelid::regclass::text, substring(pg_get_constraintdef(oid), '\((.*)\)')
            FROM pg_constraint
            WHERE connamespace = 'moot'::regnamespace AND contype IN ('p', 'u')"""
    )
    assert {(table, key) for table, key in found if key != "rowid"} == set(keys)
    assert on_postgres("SELECT tgname FROM pg_trigger ORDER BY 1") == on_sqlite(
        "SELECT name FROM sqlite_schema WHERE type = 'trigger' ORDER BY 1"
    )


def test_the_indexes_are_the_same(on_sqlite, on_postgres):
    expected = on_sqlite("SELECT tbl_name, sql FROM sqlite_schema WHERE sql GLOB 'CREATE*INDEX *'")
    found = on_postgres(
        """SELECT tablename, indexdef FROM pg_indexes
           WHERE schemaname = 'moot' AND indexname NOT IN (SELECT conname FROM pg_constraint)"""
    )
    assert len(expected) > 50
    assert {bare(sql) for _, sql in found} == {bare(sql) for _, sql in expected}


def test_the_flags_of_records_are_booleans_and_no_other_field_is(on_postgres, tmp_path):
    with closing(Store.for_writing(str(tmp_path / "moot.db"))) as store:
        groups = [group for group in vars(store).values() if isinstance(group, Queries)]
        members = [member for group in groups for _, member in inspect.getmembers(group)]
    is_flag = {
        (table._name, field.name): field.type is bool
        for table in members
        if isinstance(table, Table)
        for field in attrs.fields(table._record)
    }
    booleans = on_postgres(
        """SELECT table_name, column_name FROM information_schema.columns
           WHERE table_schema = 'moot' AND data_type = 'boolean'"""
    )
    assert is_flag["sessions", "is_awaiting_more"]
    assert is_flag == {column: column in booleans for column in is_flag}
