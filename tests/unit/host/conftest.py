import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """These tests damage and clear their folders, so each has its own."""
    monkeypatch.setenv("RAYK8S_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("RAYK8S_STATE_DIR", str(tmp_path / "state"))
    return tmp_path / "cache"
