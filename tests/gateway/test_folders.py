import pytest

from tests.support.source import ROOT, imported_by

MAY_IMPORT = {
    "protocol": set(),
    "client": {"protocol"},
    "access": {"protocol"},
    "web": {"protocol", "access"},
    "server": {"protocol", "access", "web"},
}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_the_two_ends_share_only_the_protocol(folder):
    modules = [m for path in (ROOT / "gateway" / folder).glob("*.py") for m in imported_by(path)]
    assert modules
    used = {module.split(".")[2] for module in modules if module.startswith("moot.gateway.")}
    assert used - {folder} <= MAY_IMPORT[folder]
