"""Keeping BLAS to one thread while ours call it, so that ``n_jobs`` means what it says."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@functools.cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Limit BLAS for a while. Call it both around a pool's work and within each task.

    Some libraries keep a limit for each thread, and others one for the process. That one may be in
    force already, and must then be left for its owner to lift.
    """
    limits = contextlib.ExitStack()
    with _lock:
        if any(library.num_threads != 1 for library in _libraries().lib_controllers):
            limits.enter_context(_libraries().limit(limits=1))
    try:
        yield
    finally:
        with _lock:  # Or another caller could take a half-lifted limit for the original.
            limits.close()
