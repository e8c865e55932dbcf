"""A real Mosquitto and a mock webhook, each on a free port of this computer.

Without Mosquitto the calling test is skipped, unless ``CI`` is set.
"""

import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

HOST = "127.0.0.1"


def until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.02)


def _program(name: str) -> str:
    if found := shutil.which(name) or shutil.which(name, path="/usr/sbin:/usr/local/sbin"):
        return found
    reason = f"No {name} found: install Mosquitto."
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


class Mosquitto:
    """It keeps its sessions on disk, so it can be stopped and started again."""

    def __init__(
        self, folder: Path, login: tuple[str, str] | None = None, queue: int = 0, more: str = ""
    ) -> None:
        """``queue`` is the most messages that may wait for a client; 0 sets no limit.

        ``more`` has further lines for its settings.
        """
        with socket.create_server((HOST, 0)) as probe:
            self.port = probe.getsockname()[1]
        self.login, self._settings, self._log = login, folder / "broker.conf", folder / "broker.log"
        lines = [f"listener {self.port} {HOST}", f"allow_anonymous {str(not login).lower()}"]
        lines += ["persistence true", f"persistence_location {folder}/"]
        lines += [f"max_queued_messages {queue}", more]
        lines += [
            "user root"
        ]  # or root would become a user who cannot write here; others ignore it
        if login:
            command = [_program("mosquitto_passwd"), "-c", "-b", folder / "passwords", *login]
            subprocess.run(command, check=True, capture_output=True)
            lines += [f"password_file {folder / 'passwords'}"]
        self._settings.write_text("\n".join(lines) + "\n")

    def start(self) -> None:
        with self._log.open("w") as log:
            command = [_program("mosquitto"), "-c", self._settings]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        until(lambda: " running" in self._log.read_text() or self._process.poll() is not None)
        assert self._process.poll() is None, self._log.read_text()

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()

    def __enter__(self) -> "Mosquitto":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def address(self, topic: str, login: str = "") -> str:
        return f"mqtt://{login}{'@' * bool(login)}{HOST}:{self.port}/{topic}"

    @contextmanager
    def client(self) -> Iterator[Client]:
        client = Client(CallbackAPIVersion.VERSION2)
        if self.login:
            client.username_pw_set(*self.login)
        client.reconnect_delay_set(1, 1)
        client.connect(HOST, self.port)
        client.loop_start()
        try:
            until(client.is_connected)
            yield client
        finally:
            client.disconnect()
            client.loop_stop()

    def publish(self, messages: list[tuple[str, str | bytes]]) -> None:
        """Return once the broker has acknowledged them all."""
        with self.client() as client:
            sent = [client.publish(topic, payload, qos=1) for topic, payload in messages]
            until(lambda: all(each.is_published() for each in sent))


class Hook(HTTPServer):
    """Answers with each of ``statuses`` in turn, and then with 200. ``tls`` is a PEM file."""

    def __init__(self, *statuses: int, retry_after: str = "", tls: Path | None = None) -> None:
        super().__init__((HOST, 0), _Handler)
        self.statuses, self.requests, self.accepted = list(statuses), [], []
        self.url = f"http{'s' * bool(tls)}://{HOST}:{self.server_port}"
        self.retry_after = retry_after
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self) -> "Hook":
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """A sender that is killed leaves half a request."""


class _Handler(BaseHTTPRequestHandler):
    server: Hook

    def do_POST(self) -> None:
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        self.server.requests.append((self.path, self.headers))
        self.server.accepted += [alert] * (status == 200)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        if self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass
