import pytest

from .contract import Contract


class TestOnSqlite(Contract):
    @pytest.fixture
    def place(self, tmp_path):
        return str(tmp_path / "moot.db")
