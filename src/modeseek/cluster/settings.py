"""What the user asked of the engine."""

from typing import NamedTuple

from modeseek.core.climb import Slope
from modeseek.core.density import Samples
from modeseek.core.search import build_density
from modeseek.core.stopping import Stopping
from modeseek.runtime.pool import Pool

# A climb still going after so many steps, by `exact`, is crawling along a ridge. Its basin is
# settled by then, so longer steps are safe, and without them it might never arrive.
_PLAIN_STEPS = {False: 40, True: 100}


class Settings(NamedTuple):
    """How to climb. `sphere_radius` is 0 in flat space."""

    kernel: int
    stopping: Stopping = Stopping()
    exact: bool = False
    search: str = "auto"
    accelerate: bool = False
    sphere_radius: float = 0.0

    def slope(self, samples: Samples, pool: Pool) -> Slope:
        """Prepare the samples' density for climbing."""
        careful = self.exact or self.stopping.is_tight
        density = build_density(samples, self.kernel, pool, search=self.search, exact=careful)
        plain_steps = 0 if self.accelerate else _PLAIN_STEPS[self.exact]
        return Slope(density, self.stopping, self.sphere_radius, plain_steps)
