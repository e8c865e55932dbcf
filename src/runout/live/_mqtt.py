"""Readings from an MQTT topic. A message is acknowledged only once it is in the state file."""

import json
import re
import secrets
import sqlite3
import threading
import time
from contextlib import closing
from typing import Any

from runout.data.errors import InputError
from runout.live._broker import AccessDeniedError, Broker, error_text, wait_for
from runout.live._scorer import StreamScorer
from runout.live._source import BYTES_PER_READING, Notify, SourceBatch
from runout.live._state import WatchState, connect, transaction, write_settings
from runout.schema.fleet import FleetSchema
from runout.schema.fleet.lines import LONGEST_MESSAGE, json_cells

WAIT_FOR_GAPS = 5.0  # seconds
_AT_LEAST_ONCE = 1
_MESSAGES_PER_COMMIT = 1000
_KEPT_AFTER_SCORING = 2000  # messages, to recognise one that is sent again
_LONGEST_WAIT = 10.0  # seconds between two tries to connect
# Messages arrive without this start of a shared subscription. $queue is EMQX's spelling.
_SHARED = re.compile(r"^\$(share/[^/+#]+|queue)/(?=.)")


class MqttSource:
    """A thread stores messages in the inbox table, so that slow scoring never blocks the broker."""

    kind, is_finite = "topic", False

    def __init__(self, address: str) -> None:
        self._broker = Broker.at(address, "--mqtt")
        self.name, self._filter = str(self._broker), _SHARED.sub("", self._broker.topic)
        levels = self._filter.split("/")
        if levels[0] == "$share":
            raise InputError("In --mqtt, write a shared subscription as $share/GROUP/TOPIC.")
        if any(len(level) > 1 and {*level} & {*"+#"} for level in levels) or "#" in levels[:-1]:
            raise InputError(
                "In the topic of --mqtt, + stands for one whole level and # for the rest."
            )
        self._wildcards = [place for place, level in enumerate(levels) if level in ("+", "#")]
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._first_seen: dict[int, float] = {}
        self._error: Exception | None = None

    def attach(
        self, state: WatchState, reading: FleetSchema, scorer: StreamScorer, notify: Notify
    ) -> None:
        self._state, self._reading, self._notify = state, reading, notify
        # Under this name the broker keeps what arrives while nobody is connected.
        self._was_subscribed = state.get("was_subscribed", False)
        self._session = state.get("mqtt_session") or f"runout{secrets.token_hex(8)}"
        self._earlier_topic = state.get("mqtt_topic", self._broker.topic)
        self._has_told_of_others = False
        state.set(mqtt_session=self._session)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(2)

    def fetch(self, position: Any, most: int, *, is_final: bool) -> SourceBatch | None:
        """A position is the number of the last message read, and those left for later."""
        if self._error:
            raise self._error
        (done, left), database = position or (0, []), self._state.database
        query = (
            "SELECT number, topic, payload FROM inbox WHERE number >= ? AND "
            "(number > ? OR number IN (SELECT value FROM json_each(?))) ORDER BY number"
        )
        first, rows, room = min([done + 1, *left]), [], most * BYTES_PER_READING
        with closing(database.execute(query, [first, done, json.dumps(left)])) as found:
            while (row := next(found, None)) and (room > 0 or row[0] <= done):
                rows.append(row)
                room -= max(len(row[2]), BYTES_PER_READING)
        if not rows:
            return None
        database.execute("DELETE FROM inbox WHERE number < ?", [first - _KEPT_AFTER_SCORING])
        numbers, topics, payloads = zip(*rows, strict=True)
        contents = [payload.decode("utf-8-sig", "replace") for payload in payloads]
        cells = json_cells(contents, self._reading, [self._ids_in(topic) for topic in topics])
        now, is_last = time.monotonic(), row is None
        self._first_seen = {number: self._first_seen.get(number, now) for number in numbers}
        may_wait = [is_last and now - seen < WAIT_FOR_GAPS for seen in self._first_seen.values()]

        def after(places: list[int]) -> list:
            return [max(done, numbers[-1]), [numbers[place] for place in places]]

        return SourceBatch(cells, contents, topics.__getitem__, after, is_last, may_wait)

    def _ids_in(self, topic: str) -> list[str]:
        """The parts of a topic that match the first wildcards."""
        levels, count = topic.split("/"), len(self._reading.roles.id)
        return [levels[place] for place in self._wildcards[:count] if place < len(levels)]

    def _listen(self) -> None:
        try:
            with closing(connect(self._state.path)) as database:
                self._stay_connected(database)
        except Exception as error:  # the main thread raises it
            self._error = error

    def _stay_connected(self, database: sqlite3.Connection) -> None:
        wait, was_let_in = 0.0, False
        while not self._stopping.wait(wait):
            arrived: list[Any] = []
            try:
                client, is_resumed = self._subscribed(arrived)
                wait, was_let_in = 0.0, True
                write_settings(
                    database, trouble=None, was_subscribed=True, mqtt_topic=self._broker.topic
                )
                self._receive(client, arrived, database, is_resumed=is_resumed)
            except (OSError, AccessDeniedError) as error:
                if isinstance(error, AccessDeniedError) and not was_let_in:
                    raise
                if not wait:
                    trouble = (
                        f"No connection to {self.name}: {error_text(error).rstrip('.')}. Trying on."
                    )
                    self._notify(trouble)
                    write_settings(database, trouble=trouble)
                wait = min(max(2 * wait, 0.1), _LONGEST_WAIT)

    def _subscribed(self, arrived: list[Any]) -> tuple[Any, bool]:
        def on_message(_client: Any, _data: Any, message: Any) -> None:
            arrived.append(message)

        client, is_resumed = self._broker.connected(self._session, on_message)
        answers: list[Any] = []
        client.on_subscribe = lambda _client, _data, _id, codes, _more: answers.extend(codes)
        if self._earlier_topic != self._broker.topic:  # or it would go on taking a group's share
            client.unsubscribe(self._earlier_topic)
        client.subscribe(self._broker.topic, _AT_LEAST_ONCE)
        wait_for(client, lambda: bool(answers))
        if answers[0].is_failure:
            raise AccessDeniedError(
                f"{self.name} refuses the subscription. Check the user's rights."
            )
        self._notify(f"Subscribed to {self.name}.")
        if self._was_subscribed and not is_resumed:
            self._notify("The broker had forgotten this watch, so what came meanwhile is lost.")
        self._was_subscribed = True
        return client, is_resumed

    def _receive(
        self, client: Any, arrived: list[Any], database: sqlite3.Connection, *, is_resumed: bool
    ) -> None:
        from paho.mqtt.client import topic_matches_sub

        while not self._stopping.is_set():
            trouble, count = client.loop(0 if arrived else 0.2), -1
            while not trouble and count < (count := len(arrived)) < _MESSAGES_PER_COMMIT:
                trouble = client.loop(0)
            # A session may still hold an earlier topic, and has had the retained messages.
            others = {m.topic for m in arrived if not topic_matches_sub(self._filter, m.topic)}
            if others and not self._has_told_of_others:
                self._has_told_of_others = True
                self._notify(f"Left out messages of other topics, such as {min(others)!r}.")
            rows = [
                (message.dup, message.topic, message.mid, message.payload[: 4 * LONGEST_MESSAGE])
                for message in arrived
                if message.topic not in others and not (message.retain and is_resumed)
            ]
            if rows:
                _file(database, rows)
            if trouble:
                raise ConnectionError("it was lost")
            for message in arrived:
                client.ack(message.mid, message.qos)
            arrived.clear()
        client.disconnect()


def _file(database: sqlite3.Connection, rows: list[tuple[bool, str, int, bytes]]) -> None:
    known = "SELECT 1 FROM inbox WHERE topic = ? AND packet = ? AND payload = ?"
    with transaction(database):
        for is_sent_again, *row in rows:
            if not (is_sent_again and database.execute(known, row).fetchone()):
                database.execute("INSERT INTO inbox VALUES (NULL, ?, ?, ?)", row)
