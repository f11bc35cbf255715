import os

import pytest
import trio
from trio.testing import MockClock

from moot.actors.base.home import Home
from tests.support.alerts import services_on_loopback
from tests.support.shell import Shell
from tests.support.virtual import Agents, empty_database, open_virtual


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="keep runtimes' stores in PostgreSQL")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes long, so `make test-slow` runs it")
    config.addinivalue_line("markers", "slow_after_first: slow, but for the first case or test")
    if config.getoption("--postgres"):
        config.pluginmanager.import_plugin("tests.cluster.switch")


def pytest_collection_modifyitems(items):
    seen = set()
    for item in items:
        for node, _ in list(item.iter_markers_with_node("slow_after_first")):
            group = node.nodeid.partition("[")[0]  # a module, or all the cases of one test
            if group in seen:
                item.add_marker(pytest.mark.slow)
            if not item.get_closest_marker("slow"):
                seen.add(group)
        if {"chromium", "firefox"} & set(item.fixturenames):
            item.add_marker(pytest.mark.browser)
        # pytest-trio uses a clock only if the test itself names it, not if a fixture does.
        if "runtime" in item.fixturenames:
            item.add_marker(pytest.mark.trio(run=run_on_virtual_clock), append=False)


def run_on_virtual_clock(test, clock, instruments):
    return trio.run(test, clock=clock or MockClock(autojump_threshold=0), instruments=instruments)


@pytest.fixture
def moot(tmp_path):
    """The operator's shell. Whatever it starts is gone when the test ends."""
    shell = Shell(tmp_path)
    yield shell
    shell.close()


@pytest.fixture
def serve():
    """`serve()` starts a server that takes alerts."""
    with services_on_loopback() as start:
        yield start


@pytest.fixture
def agents():
    return Agents()


@pytest.fixture
async def runtime(tmp_path, agents):
    """The operator's handle on an embedded runtime, on the virtual clock."""
    (home := Home(tmp_path / "home")).create()
    with open(os.open(home.database, os.O_CREAT | os.O_WRONLY, 0o600), "wb") as file:
        file.write(empty_database())
    async with open_virtual(home.path, agents) as agents.runtime:
        yield agents.runtime
