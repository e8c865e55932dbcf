"""Runs a study's work in another process, so that it can be cancelled at any moment."""

import gc
import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Lock, Thread, Timer
from typing import Any

from runout.data.errors import InputError
from runout.data.memory import reuse_memory
from runout.data.parallel import send_progress_to

Outcome = dict[str, Any]  # what the task returned, or "error" with a message, or "cancelled"
Task = Callable[[], Outcome]
_DIED = "The work stopped without an answer, perhaps for lack of memory. Try less data."
_SHORT_JOB = 30  # seconds; a longer one may leave much memory behind
_LONGEST_WAIT = 600  # seconds; then a waiting worker gives its memory back


class _Worker:
    """A process that does one job at a time."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(theirs,), daemon=True)
        self.process.start()
        theirs.close()

    def end(self) -> None:
        self.process.kill()  # all is written; Python's own tidying would take a second more
        self.process.join()
        self.pipe.close()


# The worker of the last short job waits for the next, which saves two seconds of imports.
_idle: list[_Worker] = []


@dataclass
class _RunningJob:
    worker: _Worker
    follower: Thread = field(init=False)
    started: float = field(default_factory=time.monotonic)
    progress: tuple[str, int, int] = ("Starting", 0, 0)
    cancelled: bool = False


class JobRunner:
    """At most one job for each study's folder."""

    def __init__(self) -> None:
        self._running: dict[Path, _RunningJob] = {}
        self._lock = Lock()

    def start(self, folder: Path, task: Task, then: Callable[[Outcome], None]) -> None:
        """Run ``task`` inside ``folder``. The job counts as running until ``then`` has returned."""
        with self._lock:
            self.check_idle(folder)
            waiting = _idle.pop() if _idle else None
            job = _RunningJob(waiting if waiting and waiting.process.is_alive() else _Worker())
            job.follower = Thread(target=self._follow, args=(folder, job, task, then), daemon=True)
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
            if not (job := self._running.get(folder)):
                return
            job.cancelled = True
            job.worker.process.kill()
        job.follower.join()

    def cancel_all(self) -> None:
        for folder in list(self._running):
            self.cancel(folder)

    def _follow(
        self, folder: Path, job: _RunningJob, task: Task, then: Callable[[Outcome], None]
    ) -> None:
        outcome = None
        try:
            with suppress(EOFError, OSError):
                job.worker.pipe.send((folder, task))
                while isinstance(message := job.worker.pipe.recv(), tuple):
                    job.progress = message
                outcome = message
            if outcome is None:
                job.worker.end()  # so that its files are closed
            then(outcome or ({"cancelled": True} if job.cancelled else {"error": _DIED}))
        finally:
            is_sound = outcome and "details" not in outcome
            is_short = time.monotonic() - job.started < _SHORT_JOB
            with self._lock:
                if is_sound and is_short and not (job.cancelled or _idle):
                    _idle.append(job.worker)
                    timer = Timer(_LONGEST_WAIT, self._release, [job.worker])
                    timer.daemon = True
                    timer.start()
                else:
                    job.worker.end()
                del self._running[folder]

    def _release(self, worker: _Worker) -> None:
        with self._lock:
            if worker in _idle:
                _idle.pop().end()


def _work(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the workbench, which cancels
    Thread(target=_end_with_the_workbench, daemon=True).start()
    reuse_memory()
    sending = Lock()

    def tell(*progress: object) -> None:
        with sending:
            pipe.send(progress)

    with suppress(EOFError), send_progress_to(tell):
        while True:
            folder, task = pipe.recv()
            os.chdir(folder)
            outcome = _outcome_of(task)
            # Windows cannot delete a study while a process is in it, or has a file of it mapped.
            os.chdir(folder.anchor)
            gc.collect()
            pipe.send(outcome)


def _outcome_of(task: Task) -> Outcome:
    try:
        return task()
    except InputError as error:
        return {"error": str(error), "refusal": error.with_traceback(None)}
    except Exception as error:
        cause = f"This is a fault in Runout, not in your data: {error!r}"
        return {"error": cause, "details": traceback.format_exc()}


def _end_with_the_workbench() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
