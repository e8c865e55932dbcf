import os
from pathlib import Path

import pytest


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file in a fresh folder, and return its path."""

    def write(content, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture(params=["as text", "typed at once"])
def either_path(request, monkeypatch):
    """Run a test on the path of small files and on that of large ones."""
    if request.param == "typed at once":
        monkeypatch.setattr("runout.read.load.TYPED_FROM", 0)


@pytest.fixture
def data():
    folder = Path(os.environ.get("RUNOUT_DATA", Path(__file__).parents[3] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are not here; set RUNOUT_DATA")
    return folder
