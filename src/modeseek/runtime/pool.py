"""Running serial kernels over chunks on threads.

The threads live for one job. That keeps forked children and concurrent callers safe, which none
of Numba's own threading layers does everywhere, and Ctrl-C is felt within one chunk.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TypeVar

from modeseek.runtime.progress import Progress, Report, reporting, silent

Result = TypeVar("Result")


@dataclass(frozen=True)
class Pool:
    """How many threads a job may use, and where it reports. ``Pool()`` is one silent thread."""

    n_threads: int = 1
    report: Report = silent
    threads: ThreadPoolExecutor | None = None  # Without these, each `map` starts its own.

    def map(
        self, task: Callable[[int, int], Result], n_items: int, chunk_size: int, stage: str = ""
    ) -> list[Result]:
        """Call ``task(start, stop)`` on each chunk of ``range(n_items)``; return results in order.

        The chunks do not depend on the number of threads, so neither does the result. Progress is
        reported on the calling thread, if the stage has a name. A task must not use the same pool.
        """
        starts = range(0, n_items, chunk_size)
        alone = self.n_threads == 1 or len(starts) <= 1
        if not alone and self.threads is None:
            with self._started() as pool:
                return pool.map(task, n_items, chunk_size, stage)

        def run(start: int) -> Result:
            return task(start, min(start + chunk_size, n_items))

        results = []
        for result in (
            self.threads.map(run, starts) if self.threads and not alone else map(run, starts)
        ):
            results.append(result)
            if stage:
                self.report(stage, len(results) / len(starts))
        return results

    @contextlib.contextmanager
    def _started(self) -> Iterator["Pool"]:
        threads = ThreadPoolExecutor(self.n_threads, thread_name_prefix="modeseek")
        try:
            yield replace(self, threads=threads)
        finally:
            threads.shutdown(cancel_futures=True)


@contextlib.contextmanager
def open_pool(n_jobs: int | None = None, progress: Progress = False) -> Iterator[Pool]:
    """Turn the public ``n_jobs`` and ``progress`` options into a `Pool` for one job."""
    n_threads = count_threads(n_jobs)
    with reporting(progress) as report, Pool(n_threads, report)._started() as pool:
        yield pool


def count_threads(n_jobs: int | None) -> int:
    """Read ``n_jobs``: None and -1 mean every core allowed, -2 all but one, and so on."""
    if n_jobs is None:
        return _allowed_cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, _allowed_cores() + 1 + int(n_jobs))


def _allowed_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # joblib and Dask set these in their workers, so that nested work does not oversubscribe.
    caps = (os.environ.get(name, "") for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"))
    return max(1, min([cores or 1, *(int(cap) for cap in caps if cap.isdigit())]))
