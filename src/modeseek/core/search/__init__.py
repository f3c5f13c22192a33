"""Ways to sum a kernel over the samples near a point, and the choice among them."""

from typing import Literal, TypeAlias

from modeseek.core.density import Density, Samples
from modeseek.core.device import DevicePoints
from modeseek.core.search.blocked import BlockedDensity, DeviceDensity
from modeseek.core.search.hashed import HashedDensity
from modeseek.core.search.shaped import ShapedDensity
from modeseek.core.search.tree import TreeDensity
from modeseek.runtime.pool import Pool

SearchName: TypeAlias = Literal["auto", "tree", "blocked", "lsh"]

# Matrix products win once the samples no longer fit in a core's cache for the tree to rescan.
_BLOCKED_FROM_DIMS = 48
_BLOCKED_FROM_VALUES = 1 << 18


def build_density(
    samples: Samples, kernel: int, pool: Pool, *, search: str = "auto", exact: bool = False
) -> Density:
    """Prepare samples for climbing."""
    if isinstance(samples.points, DevicePoints):
        return DeviceDensity(samples, kernel, exact, pool)
    if samples.bandwidths is not None and samples.bandwidths.ndim > 1:
        return ShapedDensity(samples, kernel, exact, pool)
    if search == "lsh":
        return HashedDensity(samples, kernel, exact, pool)
    large = (
        samples.points.shape[1] >= _BLOCKED_FROM_DIMS
        and samples.points.size >= _BLOCKED_FROM_VALUES
    )
    if samples.bandwidths is None and (search == "blocked" or (search == "auto" and large)):
        return BlockedDensity(samples, kernel, exact, pool)
    return TreeDensity(samples, kernel, exact, pool)
