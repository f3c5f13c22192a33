"""Keeping BLAS to one thread while ours call it, so that ``n_jobs`` means what it says."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)


class _SharedLimit:
    """The limit is the whole process's, so the first caller sets it and the last lifts it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock, self.n_holders = threading.Lock(), 0

    @contextlib.contextmanager
    def hold(self) -> Iterator[None]:
        with self.lock:
            if self.n_holders == 0:
                self.limit = _controller().limit(limits=1, user_api="blas")
            self.n_holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.n_holders -= 1
                if self.n_holders == 0:
                    self.limit.restore_original_limits()


_shared = _SharedLimit()
serial_blas = _shared.hold
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.reset)
