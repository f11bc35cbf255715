import pytest

from tests.support.database_files import editing

from .fleet import soak
from .history import Entry, History, check

ONE, TWO, THREE = (Entry("plans", seq, f"msg_{seq}", f"body {seq}") for seq in (1, 2, 3))
ALL = [ONE, TWO, THREE]
STRANGER = Entry("plans", 4, "msg_4", "nobody wrote this")


def verdict(sent=ALL, log=ALL, read=None):
    reader = History("reader", read=log if read is None else read, follows=["plans"])
    return {fault.kind for fault in check([History("writer", sent=sent), reader], log)}


def test_the_checker_passes_a_true_history():
    assert verdict() == set()


@pytest.mark.parametrize(
    ("kind", "history"),
    [
        ("loss", {"log": [ONE, TWO]}),
        ("loss", {"sent": [ONE, TWO, THREE._replace(id="msg_9")]}),
        ("loss", {"read": [ONE, THREE]}),
        ("loss", {"read": [ONE, TWO]}),
        ("double", {"log": [*ALL, STRANGER._replace(body=THREE.body)]}),
        ("double", dict.fromkeys(("sent", "log"), (ONE, TWO._replace(id=ONE.id)))),
        ("double", {"read": [ONE, TWO, TWO, THREE]}),
        ("invention", {"log": [*ALL, STRANGER]}),
        ("invention", {"read": [*ALL, STRANGER]}),
        ("invention", {"read": [*ALL, ONE._replace(stream="inbox:another")]}),
        ("order", {"sent": [TWO, ONE, THREE]}),
        ("order", {"read": [ONE, THREE, TWO]}),
        ("order", {"sent": [ONE, THREE], "log": [ONE, THREE]}),
    ],
)
def test_the_checker_finds_each_kind_of_fault(kind, history):
    assert verdict(**history) == {kind}


@pytest.mark.slow
def test_kill_9_under_load_loses_doubles_invents_and_reorders_nothing(moot):
    report = soak(moot, clients=3, kills=3)
    assert report.faults == []
    assert report.writes >= 9
    assert report.reads


@pytest.mark.slow
def test_the_soak_notices_a_daemon_that_forgets_what_it_confirmed(moot):
    def forget_the_newest(_):
        with editing(moot.home / "moot.db") as database:
            database.set_busy_timeout(60_000)  # the last thread of the daemon may still be dying
            database.execute(
                """DELETE FROM messages WHERE serial IN (
                   SELECT serial FROM messages WHERE sender != 'system' ORDER BY 1 DESC LIMIT 2)"""
            )

    report = soak(moot, clients=2, kills=1, on_kill=forget_the_newest)
    assert "loss" in {fault.kind for fault in report.faults}
