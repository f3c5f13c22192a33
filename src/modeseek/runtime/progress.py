"""Telling the user how far long work has come."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TypeAlias

Report: TypeAlias = Callable[[str, float], None]
"""Receives the name of the current stage and the share of it that is done, from 0 to 1."""

Progress: TypeAlias = bool | Report
"""What callers pass: a function of their own, or whether to draw a bar on a terminal."""

_PATIENCE_SECONDS = 0.5


def silent(stage: str, done: float) -> None:
    """Report nothing."""


@contextlib.contextmanager
def reporting(progress: Progress) -> Iterator[Report]:
    """Give the function to report to. A bar appears only once the work has proved to be long."""
    if callable(progress):
        yield progress
    elif progress and sys.stderr is not None and sys.stderr.isatty():
        with _terminal_bar() as report:
            yield report
    else:
        yield silent


@contextlib.contextmanager
def _terminal_bar() -> Iterator[Report]:
    import rich.console
    import rich.progress

    bar = rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True)
    task = bar.add_task("", total=1)
    due = time.monotonic() + _PATIENCE_SECONDS

    def report(stage: str, done: float) -> None:
        if stage != bar.tasks[0].description or done < bar.tasks[0].completed:
            bar.reset(task, description=stage)
        bar.update(task, completed=done)
        if time.monotonic() > due:
            bar.start()

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()
