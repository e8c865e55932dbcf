"""Alert delivery. Each alert is retried until it arrives, also after a restart."""

import base64
import json
import os
import sqlite3
import threading
import urllib.error
import urllib.request
from contextlib import closing
from http.client import HTTPException
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

from runout.data.errors import InputError
from runout.live._broker import PATIENCE, AccessDeniedError, Broker, error_text, wait_for
from runout.live._overview import query_alerts
from runout.live._source import Notify
from runout.live._state import connect, utc_timestamp

TOKEN_VARIABLE = "RUNOUT_WEBHOOK_TOKEN"
FIRST_WAIT, _LONGEST_WAIT = 0.5, 60.0  # seconds between tries


class Destination(Protocol):
    kind: str  # its name in the state file
    name: str  # for people, without any secret

    def send(self, alert: dict[str, Any]) -> None:
        """Return once the alert has arrived, or raise ``OSError``."""

    def rest(self) -> None:
        """Called when no alert is waiting; close any connection."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Refuses redirects, which would turn the POST into a GET and leak the token."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Webhook:
    kind = "webhook"

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if not is_valid or not all("!" <= letter <= "~" for letter in url + token):
            raise InputError(
                "--webhook must be an address such as https://example.org/alerts. Neither it nor "
                f"{TOKEN_VARIABLE} may hold spaces or letters outside ASCII."
            )
        host = parts.netloc.rpartition("@")[2]
        # Chat services keep their secret in the path.
        self.name, self._url = f"{parts.scheme}://{host}", parts._replace(netloc=host).geturl()
        self._headers = {"Content-Type": "application/json"}
        if parts.username:
            login = unquote(f"{parts.username}:{parts.password or ''}").encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        elif token:
            self._headers["Authorization"] = f"Bearer {token}"

    def send(self, alert: dict[str, Any]) -> None:
        headers = self._headers | {"Idempotency-Key": alert["id"]}
        request = urllib.request.Request(self._url, json.dumps(alert).encode(), headers)
        try:
            urllib.request.build_opener(_NoRedirects).open(request, timeout=PATIENCE).close()
        except urllib.error.HTTPError as error:
            error.close()
            raise ConnectionError(f"it answered with status {error.code}") from None
        except urllib.error.URLError as error:
            raise ConnectionError(error_text(error.reason)) from None
        except HTTPException:
            raise ConnectionError("its answer was not HTTP") from None

    def rest(self) -> None:
        """No connection is kept."""


class MqttPublisher:
    kind = "mqtt"

    def __init__(self, address: str) -> None:
        self._broker = Broker.at(address, "--publish")
        self.name, self._client = str(self._broker), None
        if {*self._broker.topic} & {*"+#"}:
            raise InputError("The topic of --publish cannot hold + or #.")

    def send(self, alert: dict[str, Any]) -> None:
        client, self._client = self._client or self._broker.connected()[0], None
        arrived: list[int] = []
        client.on_publish = lambda _client, _data, packet, *_: arrived.append(packet)
        client.publish(self._broker.topic, json.dumps(alert), qos=1)
        wait_for(client, lambda: bool(arrived))
        self._client = client

    def rest(self) -> None:
        if self._client:
            self._client.disconnect()
        self._client = None


class AlertSender:
    """A thread that delivers the alerts in the state file to one destination."""

    def __init__(self, path: Path, destination: Destination, notify: Notify) -> None:
        self._path, self._destination, self._notify = path, destination, notify
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._deliver, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping.set()
        self.wake()
        self._thread.join(2)

    def _deliver(self) -> None:
        wait = 0.0
        with closing(connect(self._path)) as database:
            while not self._stopping.wait(wait):
                self._woken.clear()
                try:
                    if not self._send_next(database):
                        self._destination.rest()
                        self._woken.wait()
                    elif wait:
                        self._notify(f"{self._destination.name} takes alerts again.")
                    wait = 0.0
                except (OSError, AccessDeniedError, sqlite3.Error) as error:
                    if not wait:
                        name, cause = self._destination.name, error_text(error).rstrip(".")
                        self._notify(f"An alert did not reach {name}: {cause}. Trying on.")
                    wait = min(max(2 * wait, FIRST_WAIT), _LONGEST_WAIT)

    def _send_next(self, database: sqlite3.Connection) -> bool:
        """Send the alert with the fewest tries, so that one that always fails blocks no other."""
        kind = self._destination.kind
        waiting = "destination = ? AND delivered_at IS NULL ORDER BY tries, alert LIMIT 1"
        row = database.execute(f"SELECT alert FROM deliveries WHERE {waiting}", [kind]).fetchone()
        if row is None:
            return False
        record = (
            "UPDATE deliveries SET tries = tries + 1, error = ?, delivered_at = ? "
            "WHERE alert = ? AND destination = ?"
        )
        try:
            self._destination.send(query_alerts(database, "WHERE number = ?", row)[0])
        except (OSError, AccessDeniedError) as error:
            database.execute(record, [error_text(error), None, *row, kind])
            raise
        database.execute(record, [None, utc_timestamp(), *row, kind])
        return True
