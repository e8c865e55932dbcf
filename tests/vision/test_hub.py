"""Fetching a backbone's files, against a mock on this computer that is both hub and proxy."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

FETCH = """
from runout import InputError
from runout.vision._loading import _settings
try:
    print([_settings("plant/model", file) for file in ("config.json", "absent.json")])
except InputError as error:
    print(error)
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        is_there = self.path.endswith("config.json")
        self.send_response(200 if is_there else 404)
        headers = {"ETag": "a1"} if is_there else {"X-Error-Code": "EntryNotFound"}
        for header in (headers | {"X-Repo-Commit": "c" * 40, "Content-Length": "8"}).items():
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b'{"a": 1}')

    def do_CONNECT(self):
        self.send_error(407)

    def log_message(self, *_):
        pass


@pytest.fixture
def fetch(tmp_path):
    """The library reads its settings on import, so each fetch has a process of its own."""

    def run(**settings):
        own = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        own |= {name: text.format(hub.server_port) for name, text in settings.items()}
        own |= {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}
        done = subprocess.run(
            [sys.executable, "-c", FETCH], env=own, capture_output=True, text=True
        )
        assert not done.returncode, done.stderr
        return done.stdout

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.02], daemon=True).start()
        yield run
        hub.shutdown()


def test_a_file_that_a_backbone_lacks_is_no_error(fetch):
    assert fetch(HF_ENDPOINT="http://127.0.0.1:{}") == "[{'a': 1}, {}]\n"


def test_a_proxy_that_refuses_is_named_without_its_password(fetch):
    said = fetch(HF_ENDPOINT="https://127.0.0.1:{}", https_proxy="http://me:pa55@127.0.0.1:{}")
    assert "ProxyError" in said and "HTTPS_PROXY" in said and "pa55" not in said
