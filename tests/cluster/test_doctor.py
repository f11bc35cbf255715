"""`moot doctor` on PostgreSQL."""

import pytest

from tests.support.waiting import eventually

from .postgres import PASSWORD, Postgres


def examine(moot, url=None, code=0):
    """The findings that are not `ok`, and those about the database that are."""
    if url:
        moot.configure(f'[storage]\nurl = "{url}"\n')
        moot.home.chmod(0o700)
    result = moot("doctor", code=code)
    assert PASSWORD not in result.out + result.err
    return "\n".join(
        f"{finding['status']}: {finding['detail']}"
        for finding in result.json["findings"]
        if finding["status"] != "ok" or finding["check"] == "database"
    )


def test_it_makes_nothing_in_an_empty_database(moot, postgres, database):
    said = examine(moot, postgres.url(database))
    assert "holds no fleet yet" in said
    assert "no replica" in said
    assert postgres.sql("SELECT to_regnamespace('moot')", database=database) == [(None,)]


def test_it_inspects_the_fleet_with_or_without_a_daemon(moot, database_url):
    examine(moot, database_url)
    operator = moot.client()
    operator.new_session("whole", command=["true"], env=["KEY=value"])
    operator.new_session("broken", command=["./gone"], cwd=str(moot.folder))
    moot.session("asker").client().request("operator", "May I?")
    for _ in range(2):
        said = examine(moot, code=1)
        assert "holds the fleet" in said
        assert "fault: broken cannot start" in said
        assert "warning: asker: " in said
        assert "whole" not in said
        moot("daemon", "stop")


@pytest.mark.parametrize(
    ("setting", "code", "finding"),
    [
        ("fsync", 1, "fault: fsync is off, so a power cut can lose confirmed writes"),
        ("full_page_writes", 0, "warning: full_page_writes is off, so a power cut can lose"),
        ("synchronous_commit", 0, "ok: synchronous_commit is off, and moot turns it on"),
    ],
)
def test_it_names_a_setting_that_is_off(moot, postgres, database_url, setting, code, finding):
    assert setting not in examine(moot, database_url)
    postgres.configure(**{setting: "off"})
    try:
        assert finding in examine(moot, code=code)
    finally:
        postgres.configure(**{setting: "on"})


def test_it_says_whether_a_failover_can_lose_confirmed_writes(moot):
    with Postgres() as primary, Postgres(replica_of=primary) as replica:
        database = primary.new_database()
        # A commit waits for the replica to store it, but not to apply it.
        eventually(lambda: (database,) in replica.sql("SELECT datname FROM pg_database"))
        assert "is read-only" in examine(moot, replica.url(database), code=1)
        safe = examine(moot, primary.url(database))
        assert "ok: Each commit waits for 1 synchronous replica." in safe
        assert "warning" not in safe
        for level in ("local", "remote_write"):
            primary.configure(synchronous_commit=level)
            assert f"warning: With synchronous_commit = {level}" in examine(moot)
        primary.configure(synchronous_commit="on", synchronous_standby_names="")
        assert "warning: No replica is synchronous" in examine(moot)
        primary.configure(synchronous_standby_names="ANY 2 (*)")
        assert "fault: Each commit waits for 2 replicas, and the server has 1" in examine(
            moot, code=1
        )
        with Postgres(replica_of=primary):
            assert "warning: Each commit waits for 1 of 2 replicas" in examine(moot)


def test_it_names_why_it_cannot_connect(moot, database_url):
    said = examine(moot, database_url.replace(PASSWORD, f"not-{PASSWORD}"), code=1)
    assert "password authentication failed" in said
