import pytest


@pytest.fixture
def project(new_project):
    """Drawing takes longer than these solves, so runs stop before the report unless a test asks for it."""
    return new_project(report=False)
