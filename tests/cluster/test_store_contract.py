import pytest

from tests.storage.contract import Contract

from .recycling import Databases


@pytest.fixture(scope="module")
def databases(postgres):
    with Databases(postgres) as databases:
        yield databases


class TestOnBothEngines(Contract):
    @pytest.fixture(params=["sqlite", "postgres"])
    def place(self, request, tmp_path, databases):
        if request.param == "sqlite":
            yield str(tmp_path / "moot.db")
        else:
            yield (url := databases.take())
            databases.give_back(url)
