import pytest

from tests.support.coding import Project


@pytest.fixture
def project(moot):
    return Project(moot)
