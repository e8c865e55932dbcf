"""How the tests are run, and the fixtures that several folders share."""

import json
import os
import threading
from contextlib import contextmanager

import httpx
import pytest
from locations import DATA, SAVED
from plants import line, quick
from threadpoolctl import threadpool_limits

from runout.web.listening import Listener
from runout.web.service import ModelRegistry, build_app


def pytest_configure():
    """The workers take all cores, so the idle threads of linear algebra would only spin."""
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")  # for what loads later
    threadpool_limits(1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests run in one worker, so that its fixtures and kernels are made once."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@contextmanager
def _serving(*models, most_bytes=2_000_000):
    """A real server on a free port of this computer, and a client of it."""
    listener = Listener.open()
    app = build_app(
        ModelRegistry.open([*map(str, models)]), most_bytes, has_token=bool(listener.token)
    )
    server = listener.server(app, most_bytes, public=("/health",))
    thread = threading.Thread(target=server.run, args=([listener.bound],))
    thread.start()
    try:
        with httpx.Client(base_url=listener.url, timeout=120, trust_env=False) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="session")
def serving():
    return _serving


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "line.runout"
    quick(line(400), id="unit").model.save(path)
    return path


@pytest.fixture(scope="session")
def saved_inputs():
    """The files that a saved case scores, by option."""

    def inputs(case):
        names = json.loads((SAVED / case / "scored.json").read_text())
        return {option: [SAVED / case / name for name in own] for option, own in names.items()}

    return inputs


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
def public_data():
    if not DATA.is_dir():
        pytest.skip("the public data sets are not here; set RUNOUT_DATA")
    return DATA
