import signal

import pytest

from .machines import Network
from .postgres import Postgres


@pytest.fixture(scope="session", autouse=True)
def _clean_up_when_terminated():
    """SIGTERM then closes the fixtures, as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session")
def postgres():
    """A server that the tests share. A test that harms one starts its own `Postgres`."""
    with Postgres() as server:
        yield server


@pytest.fixture
def database(postgres):
    """The name of an empty database on the shared server."""
    name = postgres.new_database()
    yield name
    postgres.drop_database(name)


@pytest.fixture
def database_url(postgres, database):
    return postgres.url(database)


@pytest.fixture
def network():
    with Network() as made:
        yield made
