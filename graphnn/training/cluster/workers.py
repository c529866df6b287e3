"""Sending things to the workers, and sending them again when a worker dies."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, TypeAlias, TypeVar
from uuid import uuid4

from graphnn.extras import require
from graphnn.graph import Array

Future: TypeAlias = Any
_Result = TypeVar("_Result")

_ATTEMPTS = 8
_LARGEST_IN_TASKS = 1 << 20


class Workers:
    def __init__(self, client: Any) -> None:
        if not isinstance(client, require("distributed", "cluster").Client):
            raise TypeError(
                f"client is a dask.distributed Client, but got {client!r:.60}. "
                "Given a cluster or an address, pass Client(cluster)."
            )
        if client.asynchronous:
            raise ValueError("Training waits for its results. Pass a Client without asynchronous=True.")
        self.client = client
        if not self.threads():
            raise ValueError("The cluster has no workers. Scale it up, and call client.wait_for_workers(1).")

    def threads(self) -> dict[str, int]:
        """The number of threads of each worker that is there now, by address."""
        if self.client.status == "closed":
            raise RuntimeError("The client is closed. Keep it open while the rows on its workers are needed.")
        return dict(sorted(self.client.nthreads().items()))

    def send(self, thing: Any, address: str | None = None) -> Future:
        """Dask cannot make again what was sent this way, so its future may be lost."""
        [future] = self.client.scatter([thing], workers=address and [address], hash=False)
        return future

    def argument(self, vector: Array, tasks: int, address: str | None = None) -> Any:
        """A short vector goes inside the tasks, which saves a journey. A long one would clog the scheduler."""
        return vector if vector.nbytes * tasks <= _LARGEST_IN_TASKS else self.send(vector, address)

    def patiently(self, attempt: Callable[[], _Result]) -> _Result:
        """Dask cancels the tasks that need something lost. Each attempt first sends again what is missing."""
        for _ in range(_ATTEMPTS - 1):
            try:
                return attempt()
            except (CancelledError, OSError):  # the latter, if a worker dies while something is sent
                if not self.threads():
                    self.client.wait_for_workers(1)
        return attempt()


def is_missing(future: Future | None) -> bool:
    return future is None or future.status == "cancelled"


def keys(purpose: str, count: int) -> list[tuple[str, int]]:
    """Fresh names for some tasks, which Dask's dashboard shows by their purpose."""
    name = f"graphnn-{purpose}-{uuid4().hex}"
    return [(name, number) for number in range(count)]
