"""One connection to an OPC UA server: subscribe, read the gap from history, then follow."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from itertools import islice
from typing import Any

import numpy as np
from asyncua import ua

from runout.data.errors import InputError
from runout.live._held import UNKNOWN, Update, Value, as_datetime
from runout.live._opcua_server import PATIENCE
from runout.live._tags import WAIT_FOR_VALUES, Machine

Nodes = dict[str, tuple[Machine, str]]  # the machine and the column, by node id
_QUEUE = 10_000  # values of a node that the server is asked to keep between two messages
_NODES_AT_ONCE = 500
_PAGE = 2000  # values of a node's history
_MOST_BEHIND = 1_000_000  # live values in memory; the history gives those beyond
_OVERFLOW = 0x480  # the bits of a status which say that the server's queue ran over


def _microseconds(moment: Any) -> int:
    return round(moment.timestamp() * 1e6)


def _sample(data: ua.DataValue, now: int) -> tuple[int, str | None]:
    """The source's time, and the value as a file would hold it. Only a good one counts."""
    moment, variant = data.SourceTimestamp or data.ServerTimestamp, data.Value
    stamp, value = _microseconds(moment) if moment else now, variant and variant.Value
    if data.StatusCode is not None and not data.StatusCode.is_good():
        return stamp, None
    if variant and isinstance(value, float) and math.isfinite(value):
        is_short = variant.VariantType == ua.VariantType.Float
        return stamp, str(np.float32(value) if is_short else value)
    if isinstance(value, int):
        return stamp, str(int(value))
    return stamp, value.strip("\0") if isinstance(value, str) else None


class OpcUaSession:
    """``since`` holds the time of each sensor's last value from earlier sessions."""

    def __init__(self, client: Any, nodes: Nodes, since: dict[tuple[Machine, str], int]) -> None:
        self._client, self._ids, self._sensors = client, list(nodes), list(nodes.values())
        self._since = since
        self._first: dict[int, tuple[int, str | None]] = {}  # what each node held at the start
        self._live: deque[Update] = deque()
        self._run, self._now, self._sequence, self._behind = "", 0, 0, 0
        self._heard, self._fault = time.monotonic(), ""
        client.connection_lost_callback = self._on_loss

    async def subscribe(self, step: float) -> None:
        started = self._client.get_node(ua.ObjectIds.Server_ServerStatus_StartTime)
        self._run = str(await started.read_value())
        interval = min(max(250 * step, 50), 250)  # ms
        wishes = ua.CreateSubscriptionParameters(
            RequestedPublishingInterval=interval,
            RequestedMaxKeepAliveCount=round(1000 / interval),
            RequestedLifetimeCount=round(3000 * PATIENCE / interval),
            MaxNotificationsPerPublish=0,
            PublishingEnabled=True,
        )
        made = await self._client.uaclient.create_subscription(wishes, self._on_message)
        items = (
            ua.MonitoredItemCreateRequest(
                ua.ReadValueId(ua.NodeId.from_string(node), ua.AttributeIds.Value),
                ua.MonitoringMode.Reporting,
                ua.MonitoringParameters(
                    handle, min(250 * step, 1000), QueueSize=_QUEUE, DiscardOldest=True
                ),
            )
            for handle, node in enumerate(self._ids)
        )
        while some := list(islice(items, _NODES_AT_ONCE)):
            results = await self._client.uaclient.create_monitored_items(
                ua.CreateMonitoredItemsParameters(
                    made.SubscriptionId, ua.TimestampsToReturn.Both, some
                )
            )
            for item, result in zip(some, results, strict=True):
                if not result.StatusCode.is_good():
                    raise InputError(
                        f"The server refuses the node {item.ItemToMonitor.NodeId.to_string()} "
                        f"({result.StatusCode.name}). Check its id and the user's rights."
                    )
        deadline = time.monotonic() + PATIENCE
        while len(self._first) < len(self._ids) and time.monotonic() < deadline:
            await self._pause()

    async def _on_loss(self, _error: Exception) -> None:
        self._fault = self._fault or "it was lost"

    async def _pause(self) -> None:
        if self._fault or time.monotonic() - self._heard > PATIENCE:
            raise ConnectionError(self._fault or "no answer")
        await asyncio.sleep(0.02)

    def _on_message(self, result: ua.PublishResult) -> None:
        """After any loss the rest is dropped, so that the next session reads it from history."""
        message, values = result.NotificationMessage, dict[Machine, list[Value]]()
        self._heard, now = time.monotonic(), _microseconds(message.PublishTime)
        self._now, notes = self._now or now, message.NotificationData or ()
        if self._sequence and message.SequenceNumber > self._sequence + 1:
            self._fault = "a message was lost"
        self._sequence = message.SequenceNumber if notes else self._sequence
        for note in notes:
            if isinstance(note, ua.StatusChangeNotification):
                self._fault = f"the subscription ended ({note.Status.name})"
            for item in getattr(note, "MonitoredItems", ()):
                sample, status = _sample(item.Value, now), item.Value.StatusCode
                if status is not None and status.value & _OVERFLOW == _OVERFLOW:
                    self._fault = "the server's queue ran over"
                if self._first.setdefault(item.ClientHandle, sample) is not sample:
                    machine, name = self._sensors[item.ClientHandle]
                    values.setdefault(machine, []).append((name, *sample))
        self._behind += sum(map(len, values.values()))
        if self._behind > _MOST_BEHIND:
            self._fault = "the watch fell behind"
        if not self._fault:
            through = 0 if result.MoreNotifications else math.inf
            self._live.append(Update(values, now, self._run, through, is_live=True))

    async def updates(self) -> AsyncIterator[Update]:
        """It ends only with an error."""
        handles: dict[Machine, list[int]] = {}
        for handle, (machine, _) in enumerate(self._sensors):
            handles.setdefault(machine, []).append(handle)
        deadline = time.monotonic() + WAIT_FOR_VALUES
        for machine, own in handles.items():
            pages = {handle: self._history(handle, deadline) for handle in own}
            reached = dict.fromkeys(own, 0)
            while reached:  # the node that is furthest behind goes first, so few values wait
                handle = min(reached, key=reached.__getitem__)
                if page := await anext(pages[handle], None):
                    reached[handle], name = page[-1][0], self._sensors[handle][1]
                    values = {machine: [(name, *sample) for sample in page]}
                    yield Update(values, self._now, self._run, min(reached.values()))
                else:
                    del reached[handle]
        while True:
            while self._live:
                self._behind -= sum(map(len, self._live[0].values.values()))
                yield self._live.popleft()
            await self._pause()

    async def _history(self, handle: int, deadline: float) -> AsyncIterator[list]:
        """Pages of a node's values up to its first live one. ``UNKNOWN`` marks what is lacking."""
        first = self._first.setdefault(handle, (self._now, None))
        stamp = self._since.get(self._sensors[handle], first[0])
        last: str | None = UNKNOWN
        node, is_start = self._client.get_node(self._ids[handle]), True
        while stamp != first[0]:
            samples = await self._read(node, stamp) if stamp < first[0] else None
            known = [cell for t, cell in samples or () if t <= stamp]
            page = [sample for sample in samples or () if stamp < sample[0] < first[0]]
            is_reached = bool(samples and samples[-1][0] >= first[0])
            if samples and is_start and not known:  # the history begins later
                yield [(stamp + 1, UNKNOWN)]
            last, is_start = known[-1] if known else last, is_start and not samples
            if page:
                stamp, last = page[-1]
                yield page
            if is_reached:
                break
            if not page:
                if samples is not None and time.monotonic() < deadline:
                    await asyncio.sleep(0.5)  # a historian may be a little behind
                    continue
                if last != first[1]:
                    yield [(stamp + 1, UNKNOWN)]
                break
        yield [first]

    async def _read(self, node: Any, start: int) -> list[tuple[int, str | None]] | None:
        """The values from the one that held at ``start``; None if the node has no history."""
        try:
            found = await node.read_raw_history(as_datetime(start), None, _PAGE)
        except ua.UaStatusCodeError as error:
            name = ua.StatusCode(error.code).name
            if any(word in name for word in ("Session", "Channel", "Shutdown", "Halted")):
                raise
            return None
        no_bound = (ua.StatusCodes.BadBoundNotFound, ua.StatusCodes.BadBoundNotSupported)
        found = [d for d in found if d.StatusCode is None or d.StatusCode.value not in no_bound]
        return [_sample(data, self._now) for data in found]
