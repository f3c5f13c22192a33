"""When a climb ends."""

from typing import Any, NamedTuple

from modeseek.runtime.jit import jit


class Stopping(NamedTuple):
    """A climb rests after a step of at most `tol` bandwidths, and gives up after `max_iter`."""

    tol: float = 1e-3
    max_iter: int = 300

    @property
    def is_tight(self) -> bool:
        """Whether the tolerance would be lost in single precision."""
        return self.tol < 1e-6


@jit(inline=True)
def at_rest(stopping: Stopping, squared_step: Any) -> Any:
    """Tell whether a step, squared and measured in bandwidths, is small enough to stop."""
    return squared_step <= stopping.tol * stopping.tol
