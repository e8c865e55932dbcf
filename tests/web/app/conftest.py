import time
from contextlib import contextmanager
from threading import Thread

import httpx
import pytest

from runout.web.app import MOST_UPLOAD_BYTES, Workspace, workbench
from runout.web.listening import Listener


@contextmanager
def _serving(folder):
    listener, workspace = Listener.open(), Workspace(folder)
    server = listener.server(workbench(workspace), MOST_UPLOAD_BYTES)
    thread = Thread(target=server.run, args=([listener.bound],))
    thread.start()
    try:
        while not server.started and thread.is_alive():
            time.sleep(0.01)
        address = f"{listener.url}/{workspace.key}/"
        with httpx.Client(base_url=address, timeout=90, trust_env=False) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="session")
def serving():
    """Starts the workbench on a folder, for a test that restarts it."""
    return _serving


@pytest.fixture
def client(tmp_path):
    with _serving(tmp_path / "studies") as client:
        yield client


@pytest.fixture
def slow_start(monkeypatch):
    """The next job gets a new process, whose imports leave time to cancel it."""
    monkeypatch.setattr("runout.web.app._jobs._idle", [])
