import os

import pytest

from tests.support.user import User


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test here sees the real home, the lab's variables or the network."""
    for name in [name for name in os.environ if name.startswith(("TESTBED_", "PULUMI_", "HF_TOKEN"))]:
        monkeypatch.delenv(name)
    (tmp_path / "mirror").mkdir()
    monkeypatch.setenv("TESTBED_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TESTBED_MIRROR", str(tmp_path / "mirror"))
    monkeypatch.setenv("PATH", os.environ["PATH"])  # testbed extends it
    return tmp_path / "home"


@pytest.fixture
def user(tmp_path):
    return User.at(tmp_path / "machine", offline=True)
