import sys

from tests.docs.pages import DOCS

from .tools import output_of


def test_the_asyncio_fleet_gets_its_long_request_across_whole_each_time(moot):
    moot("daemon", "start")
    for _ in range(2):
        output = output_of(sys.executable, DOCS / "examples" / "fleet.py", env=moot.env)
        assert output.splitlines() == [
            "reviewer: All 700 new lines are fine.",
            "tester: All 700 new lines are fine.",
        ]
    assert moot.client().requests(all=True).requests == ()
    assert moot.client("lead").read("inbox:").messages == ()
