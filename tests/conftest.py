import pytest

from tests.support.shell import Shell
from tests.support.virtual import Agents, open_virtual


@pytest.fixture
def moot(tmp_path):
    """The operator's shell. Whatever it starts is gone when the test ends."""
    shell = Shell(tmp_path)
    yield shell
    shell.close()


@pytest.fixture
def agents():
    return Agents()


@pytest.fixture
async def runtime(tmp_path, agents, autojump_clock):
    """The operator's handle on an embedded runtime, on the virtual clock."""
    async with open_virtual(tmp_path / "home", agents) as agents.runtime:
        yield agents.runtime
