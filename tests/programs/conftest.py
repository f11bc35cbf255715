import shutil

import pytest

from tests.agents.install import ROOT, install_from_npm

from .tools import NODE_PACKAGES


@pytest.fixture(scope="session")
def node_modules():
    prefix = ROOT / ".cache" / "programs"
    install_from_npm(prefix, NODE_PACKAGES)
    return prefix / "node_modules"


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """moot as a wheel lays it out. A type checker cannot follow an editable install."""
    site = tmp_path_factory.mktemp("site")
    for layer in ("storage", "actors", "gateway", "cli"):
        shutil.copytree(ROOT / layer, site / "moot" / layer)
    return site
