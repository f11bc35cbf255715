import pytest

from tests.support.shell import Shell

from .wire import Daemon


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """One for each file, whose tests use names of their own."""
    shell = Shell(tmp_path_factory.mktemp("access"))
    yield Daemon(shell)
    shell.close()
