import pytest


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    """Commands read ./config.toml and ./data, so each test has its own."""
    monkeypatch.chdir(tmp_path)
