"""Running tasks on a Dask cluster. Each task includes its data: workers need no shared disk."""

import pickle
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from runout.data.errors import InputError
from runout.data.extras import require

distributed = require("distributed", "cluster", "--cluster")
cloudpickle = require("cloudpickle", "cluster", "--cluster")

_SECONDS_TO_CONNECT = 10
_SECONDS_WITHOUT_WORKERS = 60
_SECONDS_BETWEEN_POLLS = 2
_VERSIONS_TO_MATCH = ("runout", "numpy", "polars", "scikit-learn", "lightgbm")


@contextmanager
def connected(address: str) -> Iterator["DaskCluster"]:
    """Connect to a scheduler, and check that its workers have the same library versions."""
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at '{address}' ({str(error).partition(chr(10))[0]}). "
            "Give the address that 'dask scheduler' prints, such as tcp://10.0.0.5:8786."
        ) from None
    with client:
        cluster = DaskCluster(client, address)
        cluster.check_versions()
        yield cluster


class DaskCluster:
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address

    def threads(self) -> int:
        """How many tasks run at once. Waits a while for workers that start or restart."""
        deadline = time.monotonic() + _SECONDS_WITHOUT_WORKERS
        while not (count := sum(self._client.nthreads().values())):
            if time.monotonic() > deadline:
                raise InputError(
                    f"The cluster at '{self._address}' has had no workers for a minute. "
                    f"Start some with: dask worker {self._address}"
                )
            time.sleep(0.2)
        return count

    def check_versions(self) -> None:
        self.threads()
        for library in _VERSIONS_TO_MATCH:
            for worker, theirs in self._client.run(version, library, on_error="return").items():
                if theirs != version(library) and not isinstance(theirs, OSError):  # one that left
                    raise InputError(
                        f"The worker {worker} has {theirs if isinstance(theirs, str) else 'no'} "
                        f"{library}, and this computer {version(library)}. Install the same."
                    )

    def each(self, task: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """The outcomes in order. Only a few items are taken ahead, which bounds the memory."""
        pending: deque[Any] = deque()
        try:
            # The scheduler keeps what a task was given, and so can repeat it if a worker dies.
            shared = self._submit(bytes, cloudpickle.dumps(task))
            for item in items:
                pending.append(self._submit(_run_on_worker, shared, cloudpickle.dumps(item)))
                while len(pending) > 2 * self.threads():
                    yield self._wait_for(pending.popleft())
            while pending:
                yield self._wait_for(pending.popleft())
        except distributed.KilledWorker:
            raise InputError(
                "One task killed every worker that tried it, most likely for lack of memory. "
                "Give the workers more, or a smaller --rows-at-once."
            ) from None
        except (distributed.CancelledError, distributed.comm.CommClosedError):
            raise self._scheduler_lost_error() from None
        except Exception:
            if self._client.status != "running":
                raise self._scheduler_lost_error() from None
            raise

    def _scheduler_lost_error(self) -> InputError:
        return InputError(
            f"The scheduler at '{self._address}' went away, and nothing was written. Run it again."
        )

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, pure=False)

    def _wait_for(self, future: Any) -> Any:
        while True:
            try:
                return pickle.loads(future.result(_SECONDS_BETWEEN_POLLS))
            except TimeoutError:
                self.threads()


def _run_on_worker(task: bytes, item: bytes) -> bytes:
    """Run one task. Each call unpickles its own copy of the task, so threads share nothing."""
    from threadpoolctl import threadpool_limits

    function, argument = pickle.loads(task), pickle.loads(item)
    threadpool_limits(1)
    return cloudpickle.dumps(function(argument))
