"""Running work on threads or on a cluster, and reporting its progress."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

    from runout.data.cluster import DaskCluster

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Watcher = Callable[[str, int, int], None]  # stage, parts done, parts in all

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
_cluster: ContextVar["DaskCluster | None"] = ContextVar("cluster", default=None)
_worker = threading.local()


@contextmanager
def limit_threads(threads: int | None) -> Iterator[None]:
    """Use at most this many threads inside the block; None means every core."""
    token = _threads.set(threads)
    try:
        yield
    finally:
        _threads.reset(token)


@lru_cache(1)
def _threadpool_controller(_modules: int) -> "ThreadpoolController":
    """Cached by the number of loaded modules: only an import can load another BLAS library."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def single_threaded_blas() -> AbstractContextManager[object]:
    """Inside the block BLAS and OpenMP start no threads, which would compete with our own."""
    return _threadpool_controller(len(sys.modules)).limit(limits=1)


@contextmanager
def use_cluster(address: str | None) -> Iterator[None]:
    """Send the block's folds and groups to a Dask scheduler; None keeps them here."""
    if address is None:
        yield
        return
    from runout.data.cluster import connected

    with connected(address) as cluster:
        token = _cluster.set(cluster)
        try:
            yield
        finally:
            _cluster.reset(token)


@contextmanager
def send_progress_to(watcher: Watcher | None) -> Iterator[None]:
    """Send the progress of everything inside the block to ``watcher``."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def report_progress(stage: str, done: int = 0, total: int = 0) -> None:
    """Report progress; a total of zero means that it cannot be counted."""
    if (watcher := _watcher.get()) and stage:
        watcher(stage, done, total)


def as_worker() -> None:
    """Mark this thread as a worker, so that it starts no threads of its own."""
    _worker.busy = True


def thread_count() -> int:
    """How many threads the present code may start. Work inside a worker stays there."""
    if getattr(_worker, "busy", False):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _threads.get() or cores or 1


def parallel_map(
    task: Callable[[Item], Outcome], items: Sequence[Item], stage: str = ""
) -> list[Outcome]:
    """Run ``task`` on each item across threads and return the outcomes in order."""
    threads = min(thread_count(), len(items))
    outcomes: list[Outcome] = []
    report_progress(stage, 0, len(items))
    pool = ThreadPoolExecutor(threads, initializer=as_worker) if threads > 1 else None
    try:
        for outcome in pool.map(task, items) if pool else map(task, items):
            outcomes.append(outcome)
            report_progress(stage, len(outcomes), len(items))
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)
    return outcomes


def cluster_map(
    task: Callable[[Item], Outcome], items: Sequence[Item], stage: str = ""
) -> list[Outcome]:
    """As ``parallel_map``, but on the cluster if there is one. A task must have no side effect."""
    if _cluster.get() is None:
        return parallel_map(task, items, stage)
    return list(cluster_imap(task, items, stage, len(items)))


def cluster_imap(
    task: Callable[[Item], Outcome], items: Iterable[Item], stage: str, count: int
) -> Iterator[Outcome]:
    """Yield results in order, one item at a time or on the cluster, to limit memory use."""

    def here(item: Item) -> Outcome:
        with send_progress_to(None):
            return task(item)

    def on_worker(item: Item) -> Outcome:
        as_worker()
        return task(item)

    cluster = _cluster.get()
    report_progress(stage, 0, count)
    outcomes = cluster.each(on_worker, items) if cluster else map(here, items)
    for done, outcome in enumerate(outcomes, 1):
        report_progress(stage, done, count)
        yield outcome


def slices(count: int, size: int) -> list[slice]:
    """Cut ``count`` rows into consecutive pieces of at most ``size``."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
