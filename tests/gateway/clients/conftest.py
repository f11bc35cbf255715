import pytest

from tests.support.shell import Shell


@pytest.fixture(scope="package")
def daemon(tmp_path_factory):
    """The operator's shell, with a daemon that these tests share."""
    shell = Shell(tmp_path_factory.mktemp("clients"))
    shell("daemon", "start")
    yield shell
    shell.close()
