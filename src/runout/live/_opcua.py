"""Readings from an OPC UA server. What a stopped watch has missed comes from its history."""

import asyncio
import logging
import queue
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from runout.data.errors import InputError, listed
from runout.data.formatting import counted
from runout.live._held import HeldValues, Update
from runout.live._opcua_server import OpcUaServer, browse_variables
from runout.live._scorer import StreamScorer
from runout.live._source import Gap, Notify, SourceBatch, Trouble
from runout.live._state import WatchState
from runout.live._tags import Machine, TagNames, as_batch, machine_name
from runout.read import Source
from runout.schema.fleet import FleetSchema

_UPDATES_WAITING = 200
_LONGEST_WAIT = 10.0  # seconds between two tries to connect
_News = Update | Exception | str  # from the thread


class OpcUaSource:
    """A thread subscribes to the sensors, whose values give a reading every ``step`` seconds.

    ``tags`` is a table of each node's machine and sensor; without it they are found by name.
    ``keys`` is the folder of certificates.
    """

    kind, is_finite = "server", False

    def __init__(
        self, address: str, step: float, tags: Source | None = None, keys: str | Path | None = None
    ) -> None:
        self._server, self._step, self._table = OpcUaServer.at(address, keys), step, tags
        self.name = self._server.url
        self._held: HeldValues | None = None  # while the thread runs
        self._is_behind = False

    def attach(
        self, state: WatchState, reading: FleetSchema, scorer: StreamScorer, notify: Notify
    ) -> None:
        from asyncua import ua

        if not (time := reading.roles.time) or reading.form.types[time].kind != "time":
            raise InputError("--opcua needs a model whose readings had dates and times (--time).")
        self._reading, self._notify, self._trouble = reading, notify, Trouble(state, notify)
        self._names = TagNames(reading, self._table)
        self._nodes = self._names.listed
        for node in self._nodes:
            try:
                ua.NodeId.from_string(node)
            except ua.UaError:
                raise InputError(f"In --tags, '{node}' is no node id like ns=2;s=Flow.") from None

    def start(self) -> None:
        """The thread starts with the first ``fetch``, which brings the position."""
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # it would log requests whole

    def stop(self) -> None:
        if self._held:
            self._held = None
            self._stopping.set()
            self._thread.join()

    def fetch(self, position: Any, most: int, *, is_final: bool) -> SourceBatch | None:
        """A position holds each sensor's last value and time, and the unfinished readings."""
        if self._held is None:
            self._held = HeldValues(self._step, position)
            self._since, self._stopping = self._held.latest(), threading.Event()
            self._updates: queue.Queue[_News] = queue.Queue(_UPDATES_WAITING)
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()
        held, notes = self._held, list[Gap]()
        readings, gaps = held.finished(most)
        for _ in range(_UPDATES_WAITING):
            if len(readings) >= most:
                break
            try:
                update = self._updates.get(self._is_behind and not readings, 0.2)
            except queue.Empty:
                break
            if isinstance(update, Update):
                self._is_behind = not update.is_live
                notes += held.add(update)
                more, ended = held.finished(most - len(readings))
                readings, gaps = readings + more, gaps + ended
            else:
                self._hear(update, held)
        is_last = not self._is_behind and len(readings) < most and self._updates.qsize() < 10
        if is_last and not (readings or notes):
            return None
        saved = held.saved()
        return as_batch(
            readings, self._reading, position=lambda _: saved, is_last=is_last, gaps=(*gaps, *notes)
        )

    def _hear(self, news: Exception | str, held: HeldValues) -> None:
        if isinstance(news, ConnectionError):
            self._is_behind = False
            self._trouble.report(f"No connection to {self.name}: {news}. Trying on.")
        elif isinstance(news, Exception):
            raise news
        else:
            self._trouble.clear(f"{self.name} answers again.")
            self._notify(news)
            held.keep(set(self._nodes.values()))

    def _run(self) -> None:
        async def until_stopped() -> None:
            task = asyncio.create_task(self._stay_connected())
            while not self._stopping.is_set():
                await asyncio.sleep(0.05)
            task.cancel()
            await asyncio.wait([task], timeout=2)

        asyncio.run(until_stopped())

    async def _send(self, item: _News) -> None:
        while self._updates.full():
            await asyncio.sleep(0.02)
        self._updates.put(item)

    async def _stay_connected(self) -> None:
        from asyncua import ua

        self._wait, self._was_subscribed = 0.0, False
        while True:
            await asyncio.sleep(self._wait)
            try:
                await self._follow()
            except Exception as error:
                cause, refusal = getattr(error, "strerror", None) or str(error), None
                if isinstance(error, ua.UaStatusCodeError):
                    cause = ua.StatusCode(error.code).name
                    refusal = self._server.refusal(cause)
                # What is refused at the start is a wrong setting. Later the server may recover.
                is_refused = refusal or isinstance(error, InputError)
                if (is_refused and not self._was_subscribed) or not isinstance(
                    error, OSError | ua.UaError | InputError
                ):
                    return await self._send(refusal or error)
                if is_refused or not self._wait:
                    cause = str(refusal or cause).rstrip(".") or "no answer"
                    await self._send(ConnectionError(cause))
                self._wait = min(max(2 * self._wait, 0.1), _LONGEST_WAIT)

    async def _follow(self) -> None:
        from runout.live._opcua_session import OpcUaSession

        client = await self._server.client()
        await client.connect()
        try:
            self._nodes = self._nodes or await self._find_nodes(client)
            session = OpcUaSession(client, self._nodes, dict(self._since))
            await session.subscribe(self._step)
            self._wait, self._was_subscribed = 0.0, True
            machines = counted(len({machine for machine, _ in self._nodes.values()}), "machine")
            await self._send(f"Subscribed to {counted(len(self._nodes), 'node')} of {machines}.")
            async for update in session.updates():
                await self._send(update)
                for machine, values in update.values.items():
                    self._since.update(((machine, name), stamp) for name, stamp, _ in values)
        finally:
            with suppress(Exception):
                await asyncio.wait_for(client.disconnect(), 1)

    async def _find_nodes(self, client: Any) -> dict[str, tuple[Machine, str]]:
        """The variables named like the model's columns, of the machines that have every sensor."""
        sensors, found = self._reading.sensors, dict[Machine, dict[str, list[str]]]()
        for path, node in (await browse_variables(client)).items():
            if sensor := self._names.locate(path):
                found.setdefault(sensor[0], {}).setdefault(sensor[1], []).append(node)
        whole = {machine: own for machine, own in found.items() if set(sensors) <= set(own)}
        advice = "List each node with its machine and sensor in --tags."
        if not whole:
            raise InputError(f"No object of {self.name} has all of {listed(sensors)}. {advice}")
        if twice := [ids for own in whole.values() for ids in own.values() if len(ids) > 1]:
            raise InputError(f"The nodes {listed(twice[0])} are named alike. {advice}")
        if partial := [machine_name(machine) for machine in found if machine not in whole]:
            self._notify(f"Not watched, for lack of some sensors: {listed(partial)}.")
        return {ids[0]: (m, name) for m, own in whole.items() for name, ids in own.items()}
