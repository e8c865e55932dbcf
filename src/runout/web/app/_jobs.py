"""Runs a study's work in a process of its own, so that it can be cancelled at any moment."""

import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from threading import Lock, Thread
from typing import Any

from runout.data.errors import InputError
from runout.data.memory import reuse_memory
from runout.data.parallel import send_progress_to

Outcome = dict[str, Any]  # what the task returned, or "error" with a message, or "cancelled"
_DIED = "The work stopped without an answer, perhaps for lack of memory. Try less data."


@dataclass
class _RunningJob:
    process: BaseProcess
    follower: Thread = field(init=False)
    started: float = field(default_factory=time.monotonic)
    progress: tuple[str, int, int] = ("Starting", 0, 0)
    cancelled: bool = False


class JobRunner:
    """At most one job for each study's folder."""

    def __init__(self) -> None:
        self._running: dict[Path, _RunningJob] = {}
        self._lock = Lock()

    def start(
        self, folder: Path, task: Callable[[], Outcome], then: Callable[[Outcome], None]
    ) -> None:
        """Run ``task`` inside ``folder``. The job counts as running until ``then`` has returned."""
        context = multiprocessing.get_context("spawn")
        with self._lock:
            self.check_idle(folder)
            ours, theirs = context.Pipe(duplex=False)
            job = _RunningJob(context.Process(target=_work, args=(folder, task, theirs)))
            job.process.start()
            theirs.close()
            job.follower = Thread(target=self._follow, args=(folder, job, ours, then), daemon=True)
            self._running[folder] = job
            job.follower.start()

    def check_idle(self, folder: Path) -> None:
        if folder in self._running:
            raise InputError("This study is running. Wait for it, or cancel it.")

    def progress(self, folder: Path) -> dict[str, Any] | None:
        if not (job := self._running.get(folder)):
            return None
        stage, done, total = job.progress
        seconds = round(time.monotonic() - job.started)
        return {"stage": stage, "done": done, "total": total, "seconds": seconds}

    def cancel(self, folder: Path) -> None:
        with self._lock:
            job = self._running.get(folder)
        if job:
            job.cancelled = True
            job.process.kill()
            job.follower.join()

    def cancel_all(self) -> None:
        for folder in list(self._running):
            self.cancel(folder)

    def _follow(
        self, folder: Path, job: _RunningJob, pipe: Connection, then: Callable[[Outcome], None]
    ) -> None:
        outcome = None
        with pipe, suppress(EOFError, OSError):
            while isinstance(message := pipe.recv(), tuple):
                job.progress = message
            outcome = message
        job.process.kill()  # all is written; Python's own tidying would take a second more
        job.process.join()
        try:
            then(outcome or ({"cancelled": True} if job.cancelled else {"error": _DIED}))
        finally:
            del self._running[folder]


def _work(folder: Path, task: Callable[[], Outcome], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the workbench, which cancels
    Thread(target=_end_with_the_workbench, daemon=True).start()
    reuse_memory()
    os.chdir(folder)
    sending = Lock()

    def tell(*progress: object) -> None:
        with sending:
            pipe.send(progress)

    try:
        with send_progress_to(tell):
            outcome = task()
    except InputError as error:
        outcome = {"error": str(error), "refusal": error}
    except Exception as error:
        cause = f"This is a fault in Runout, not in your data: {error!r}"
        outcome = {"error": cause, "details": traceback.format_exc()}
    pipe.send(outcome)


def _end_with_the_workbench() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
