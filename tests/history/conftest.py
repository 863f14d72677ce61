import pytest

from tests.project import git


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch, request):
    """A folder and a cache of the test's own, and a git that has no identity, as on a CI runner."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    if "project" not in request.fixturenames:
        monkeypatch.chdir(tmp_path)


@pytest.fixture
def remote(tmp_path):
    git(tmp_path, "init", "-q", "--bare", "-b", "trunk", "remote.git")
    git(tmp_path / "remote.git", "config", "uploadpack.allowFilter", "true")
    git(tmp_path / "remote.git", "config", "uploadpack.allowAnySHA1InWant", "true")
    return tmp_path / "remote.git"
