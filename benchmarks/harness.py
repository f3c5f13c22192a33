"""Timing side by side, and printing the result."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Lap(NamedTuple):
    seconds: float
    result: Any


def race(*runners: Callable[[], Any], budget: float = 2.0) -> list[Lap]:
    """Give each runner's best time, taking turns until each has used `budget` seconds.

    A runner slower than the budget runs once, so warm up anything that compiles beforehand.
    """
    laps: list[list[Lap]] = [[] for _ in runners]
    for _ in range(50):
        for runner, own in zip(runners, laps, strict=True):
            if sum(lap.seconds for lap in own) < budget:
                start = time.perf_counter()
                result = runner()
                own.append(Lap(time.perf_counter() - start, result))
                own[:-1] = [lap._replace(result=None) for lap in own[:-1]]
    return [Lap(min(lap.seconds for lap in own), own[-1].result) for own in laps]


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def ratio(times: float) -> str:
    return f"{times:,.0f}×" if times >= 20 else f"{times:.1f}×"


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        cells = ([f"{c:.3f}" if isinstance(c, float) else str(c) for c in line] for line in lines)
        return f"### {self.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in cells)
