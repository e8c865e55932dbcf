"""Scheduling of requests: small ones are batched on the event loop, large ones use threads."""

import asyncio
import logging
import re
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

from runout.data.errors import InputError
from runout.schema.drift.reference import FEWEST_ROWS
from runout.web.service._request import MAIN, RequestSchema, Rows
from runout.web.service._version import ModelVersion, ScoreResponse

Outcome = TypeVar("Outcome")
log = logging.getLogger("runout.serve")

SMALL_BYTES = 32_000
_MOST_ROWS_TOGETHER = 90  # a single row out of range must still count as common
_QUIET_TURNS = 3  # of the event loop, from a socket to here; microseconds when it is idle
_THREADS = 2
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DIGITS_ALIKE = str.maketrans("123456789", "0" * 9)


class QueueFullError(Exception):
    """The requests that wait for a thread have reached their memory limit."""


class RequestBatcher:
    """Batches small requests and queues large ones. Call it from the event loop."""

    def __init__(self, most_bytes_waiting: int) -> None:
        self._pool = ThreadPoolExecutor(_THREADS, "score")
        self._room = most_bytes_waiting
        self._groups: dict[Hashable, list[tuple[Rows, asyncio.Future[ScoreResponse | None]]]] = {}

    async def on_a_thread(self, work: Callable[[], Outcome], size: int) -> Outcome:
        """Do slow work, which holds ``size`` bytes, while other requests are answered."""
        if size > self._room:
            raise QueueFullError
        self._room -= size
        try:
            return await asyncio.wrap_future(self._pool.submit(copy_context().run, work))
        finally:
            self._room += size

    async def at_once(
        self, model_version: ModelVersion, content: Mapping[str, Any]
    ) -> ScoreResponse:
        """Score a small request, together with similar ones that have already arrived.

        No request waits for others to arrive. A thread would cost more time than the scoring.
        """
        rows = content.get(model_version.form.main) or content.get(MAIN)
        answer = None
        if len(content) == 1 and rows and (likeness := _likeness(model_version.form, rows)):
            loop, key = asyncio.get_running_loop(), (model_version, likeness)
            if key not in self._groups:
                self._groups[key] = []
                loop.call_soon(self._gather, model_version, key, 0, 0)
            self._groups[key].append((rows, turn := loop.create_future()))
            answer = await turn
        return answer or model_version.answer(model_version.form.from_rows(content))

    def _gather(self, model_version: ModelVersion, key: Hashable, known: int, quiet: int) -> None:
        """Let the event loop run until it has dispatched every request that it has read."""
        count = len(self._groups[key])
        quiet = quiet + 1 if count == known else 0
        if quiet < _QUIET_TURNS and count < _MOST_ROWS_TOGETHER:
            asyncio.get_running_loop().call_soon(self._gather, model_version, key, count, quiet)
        else:
            self._score_group(model_version, key)

    def _score_group(self, model_version: ModelVersion, key: Hashable) -> None:
        """A request that gets None is scored alone, and so meets its own faults."""
        waiting = self._groups.pop(key)
        each = _MOST_ROWS_TOGETHER // max(len(rows) for rows, _ in waiting)
        try:
            for start in range(0, len(waiting) if len(waiting) > 1 else 0, each):
                group = waiting[start : start + each]
                answers = _answer_together(model_version, [rows for rows, _ in group])
                for (_, turn), answer in zip(group, answers or (), strict=False):
                    if not turn.done():  # a request is cancelled when its client leaves
                        turn.set_result(answer)
        finally:
            for _, turn in waiting:
                if not turn.done():
                    turn.set_result(None)


def _answer_together(
    model_version: ModelVersion, requests: list[Rows]
) -> list[ScoreResponse] | None:
    """None if each request must be scored alone, so that one can never fail another."""
    try:
        return model_version.answer_together(requests)
    except InputError:  # the request that is at fault gets its own refusal
        return None
    except Exception:
        log.exception("Scoring %d requests together failed. Each is scored alone.", len(requests))
        return None


def _likeness(form: RequestSchema, rows: Any) -> Hashable:
    """A key shared by requests that parse the same together and alone; None if in doubt."""
    if not isinstance(rows, list) or len(rows) >= FEWEST_ROWS:
        return None
    kinds, shapes = form.needs[form.main][0].kinds, set()
    for row in rows:
        if not isinstance(row, dict):
            return None
        shape = tuple(_shape(cell, kinds.get(name)) for name, cell in row.items())
        if None in shape:
            return None
        shapes.add((tuple(row), shape))
    return shapes.pop() if len(shapes) == 1 else None


def _shape(cell: Any, kind: str | None) -> str | None:
    """A cell's format; None for text whose parsing depends on the other cells of its column."""
    if not isinstance(cell, str):
        return "truth" if isinstance(cell, bool) else "number"
    if kind == "time":
        return cell.translate(_DIGITS_ALIKE) if _ISO_DATE.match(cell) else None
    if kind == "number":
        return None
    return "text" if kind == "text" or not re.search(r"\d[.,/]\d", cell) else None
