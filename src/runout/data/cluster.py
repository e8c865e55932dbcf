"""Tasks on a Dask cluster. They carry their data along, so the workers need no shared disk."""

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
_SECONDS_BETWEEN_LOOKS = 2
_SAME_EVERYWHERE = ("runout", "numpy", "polars", "scikit-learn", "lightgbm")


@contextmanager
def connected(address: str) -> Iterator["DaskCluster"]:
    """A scheduler's workers, once it is clear that they would compute what this process does."""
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
        for library in _SAME_EVERYWHERE:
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
                pending.append(self._submit(_run, shared, cloudpickle.dumps(item)))
                while len(pending) > 2 * self.threads():
                    yield self._outcome(pending.popleft())
            while pending:
                yield self._outcome(pending.popleft())
        except distributed.KilledWorker:
            raise InputError(
                "One task killed every worker that tried it, most likely for lack of memory. "
                "Give the workers more, or a smaller --rows-at-once."
            ) from None
        except (distributed.CancelledError, distributed.comm.CommClosedError):
            raise self._lost() from None
        except Exception:
            if self._client.status != "running":
                raise self._lost() from None
            raise

    def _lost(self) -> InputError:
        return InputError(
            f"The scheduler at '{self._address}' went away, and nothing was written. Run it again."
        )

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, pure=False)

    def _outcome(self, future: Any) -> Any:
        while True:
            try:
                return pickle.loads(future.result(_SECONDS_BETWEEN_LOOKS))
            except TimeoutError:
                self.threads()


def _run(task: bytes, item: bytes) -> bytes:
    """On a worker. Each call unpacks a task of its own, so threads share nothing."""
    from threadpoolctl import threadpool_limits

    function, argument = pickle.loads(task), pickle.loads(item)
    threadpool_limits(1)
    return cloudpickle.dumps(function(argument))
