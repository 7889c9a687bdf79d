import pytest

from headwater.project import unsupported


@pytest.fixture
def all_supported(monkeypatch):
    monkeypatch.setattr(unsupported, "NOT_YET", set())
