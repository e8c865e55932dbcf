"""Alert delivery. An alert counts as undelivered until its destination takes it."""

import base64
import json
import os
import sqlite3
import threading
import time
import urllib.error
import urllib.request
from collections import Counter
from contextlib import closing
from email.utils import mktime_tz, parsedate_tz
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
_LONGEST_PAUSE = 3600.0  # seconds, whatever a Retry-After asks for
_PASSING_STATUSES = (408, 425)  # request timeout, too early
_PASSING_CODES = (128, 145, 151)  # of a PUBACK: unspecified, packet number in use, over the quota


class _AlertRefusedError(ConnectionError):
    """The destination will not take this alert, so trying on is of no use."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"it was refused ({cause}). Put that right and start the watch again")


class _BusyError(ConnectionError):
    """The destination wants no alert at all for some seconds."""

    def __init__(self, cause: str, seconds: float) -> None:
        super().__init__(f"{cause}, and asks for a pause")
        self.seconds = min(seconds, _LONGEST_PAUSE)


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
            raise _error_for(error.code, error.headers.get("Retry-After", "").strip()) from None
        except urllib.error.URLError as error:
            raise ConnectionError(error_text(error.reason)) from None
        except HTTPException:
            raise ConnectionError("its answer was not HTTP") from None

    def rest(self) -> None:
        """No connection is kept."""


def _error_for(status: int, retry_after: str) -> ConnectionError:
    """``retry_after`` is a number of seconds or a date."""
    cause = f"it answered with status {status}"
    if retry_after.isdecimal():
        return _BusyError(cause, float(retry_after))
    if date := parsedate_tz(retry_after):
        return _BusyError(cause, mktime_tz(date) - time.time())
    if status == 429:
        return _BusyError(cause, 0)
    if 400 <= status < 500 and status not in _PASSING_STATUSES:
        return _AlertRefusedError(f"status {status}")
    return ConnectionError(cause)


class MqttPublisher:
    kind = "mqtt"

    def __init__(self, address: str) -> None:
        self._broker = Broker.at(address, "--publish")
        self.name, self._client = str(self._broker), None
        if {*self._broker.topic} & {*"+#"}:
            raise InputError("The topic of --publish cannot hold + or #.")

    def send(self, alert: dict[str, Any]) -> None:
        client, self._client = self._client or self._broker.connected()[0], None
        codes: list[Any] = []
        client.on_publish = lambda _client, _data, _packet, code, _more: codes.append(code)
        client.publish(self._broker.topic, json.dumps(alert), qos=1)
        wait_for(client, lambda: bool(codes))
        self._client, code = client, codes[0]
        if code.is_failure:
            self.rest()  # Mosquitto closes the connection after a refusal
        if code.value in _PASSING_CODES:
            raise ConnectionError(f"it answered '{code}'")
        if code.is_failure:
            raise _AlertRefusedError(f"code {code.value}, {code}")

    def rest(self) -> None:
        if self._client:
            self._client.disconnect()
        self._client = None


class AlertSender:
    """A thread that delivers the alerts in the state file to one destination."""

    def __init__(self, path: Path, destination: Destination, notify: Notify) -> None:
        self._path, self._destination, self._notify = path, destination, notify
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._refusals = Counter[int]()  # by alert, in this run
        self._set_aside = frozenset[int]()
        self._wait = self._retry_at = self._paused_until = 0.0
        self._told = ""
        self._thread = threading.Thread(target=self._deliver, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping.set()
        self.wake()
        self._thread.join(2)

    def has_work(self, database: sqlite3.Connection) -> bool:
        """Whether an alert waits that this run will still try."""
        return self._next(database, only_new=False) is not None

    def _next(self, database: sqlite3.Connection, *, only_new: bool) -> int | None:
        """The alert with the fewest tries, so that one that always fails blocks no other."""
        query = (
            "SELECT alert FROM deliveries WHERE destination = ? AND delivered_at IS NULL "
            f"{'AND tries = 0' * only_new} AND alert NOT IN (SELECT value FROM json_each(?)) "
            "ORDER BY tries, alert LIMIT 1"
        )
        values = [self._destination.kind, json.dumps([*self._set_aside])]
        row = database.execute(query, values).fetchone()
        return row[0] if row else None

    def _deliver(self) -> None:
        with closing(connect(self._path)) as database:
            while not self._stopping.wait(max(self._paused_until - time.monotonic(), 0)):
                self._woken.clear()
                try:
                    number = self._next(database, only_new=time.monotonic() < self._retry_at)
                    if number is None:
                        self._destination.rest()
                        self._woken.wait(FIRST_WAIT)
                    else:
                        self._send(database, number)
                except sqlite3.Error as error:
                    self._note_failure(error)
                    self._paused_until = self._retry_at

    def _send(self, database: sqlite3.Connection, number: int) -> None:
        outcome: tuple[str | None, str | None]
        try:
            self._destination.send(query_alerts(database, "WHERE number = ?", [number])[0])
        except (OSError, ValueError, AccessDeniedError) as error:
            outcome = self._note_failure(error), None
            if isinstance(error, _AlertRefusedError):
                self._refusals[number] += 1
                self._set_aside |= {number}
        else:
            outcome = None, utc_timestamp()
            if self._told:
                self._notify(f"{self._destination.name} takes alerts again.")
            self._wait, self._retry_at, self._told = 0.0, 0.0, ""
            # The cause of a refusal may have been put right, so each gets one more try.
            self._set_aside = frozenset(n for n in self._set_aside if self._refusals[n] > 1)
        database.execute(
            "UPDATE deliveries SET tries = tries + 1, error = ?, delivered_at = ? "
            "WHERE alert = ? AND destination = ?",
            [*outcome, number, self._destination.kind],
        )

    def _note_failure(self, error: Exception) -> str:
        """Put off the next try, tell of a new cause, and return the cause."""
        cause, is_final = error_text(error).rstrip("."), isinstance(error, _AlertRefusedError)
        if not is_final:
            self._wait = min(max(2 * self._wait, FIRST_WAIT), _LONGEST_WAIT)
            self._retry_at = time.monotonic() + self._wait
        if isinstance(error, _BusyError):
            pause = max(error.seconds, FIRST_WAIT) if error.seconds > 0 else self._wait
            self._paused_until = self._retry_at = time.monotonic() + pause
        if cause != self._told:
            then = "" if is_final else " Trying on."
            self._notify(f"An alert did not reach {self._destination.name}: {cause}.{then}")
        self._told = cause
        return cause
