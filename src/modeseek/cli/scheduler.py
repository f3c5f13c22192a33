"""The --scheduler option: where a command's Dask tasks run."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, TypeAlias

from cyclopts import Parameter

from modeseek.io.extras import require

Scheduler: TypeAlias = Annotated[
    str | None,
    Parameter(
        help="The address of a running Dask scheduler, such as tcp://host:8786. Its workers need "
        "modeseek, and must see the input under the same path."
    ),
]


@contextlib.contextmanager
def computing_on(scheduler: str | None, n_jobs: int | None = None) -> Iterator[None]:
    """Send Dask's tasks to the cluster at an address, or else to `n_jobs` local threads."""
    from modeseek.runtime.pool import count_threads

    if scheduler is None:
        dask = require("dask", "An input this large")
        with dask.config.set(scheduler="threads", num_workers=count_threads(n_jobs)):
            yield
        return
    distributed = require("distributed", "--scheduler")
    try:
        client = distributed.Client(scheduler)
    except (OSError, ValueError) as error:
        raise ValueError(f"Cannot reach a Dask scheduler at {scheduler}: {error}.") from error
    with client:
        yield
