"""Checking the options of each segmentation method, and running it."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modeseek.api.image_input import Source, positive_numbers, whole_number
from modeseek.core.hierarchy import Hierarchy
from modeseek.core.kernels import FLAT, kernel_named, spread
from modeseek.image import classic, hierarchical
from modeseek.image.bandwidths import Bandwidths, choose_range_bandwidth, choose_spatial_bandwidth
from modeseek.image.edges import edge_confidence
from modeseek.image.merging import DEFAULT_SCALE, merge_tree
from modeseek.image.prepared import PreparedImage
from modeseek.runtime.pool import Pool

Auto: TypeAlias = Literal["auto"]
Schedule: TypeAlias = Sequence[float | tuple[float, ArrayLike]]

# The options that each method takes, besides the common ones.
_OPTIONS = {
    "merging": {"scale", "n_regions"},
    "hierarchical": {"scale", "n_regions", "schedule", "anisotropic"},
    "classic": {"edge_confidence", "min_support"},
}
_MIN_SIZE = 20


class Window(NamedTuple):
    """The kernel, and the bandwidths that the user gave, in working units; None is automatic."""

    kernel: int
    spatial: float | None
    range: NDArray[np.float64] | None

    def bandwidths(
        self,
        image: PreparedImage,
        growth: float = 1.0,
        usual_range: NDArray[np.float64] | None = None,
    ) -> Bandwidths:
        """Choose those that are missing: `growth` times what suits a single pass.

        `usual_range` stands in for `choose_range_bandwidth`, where the image holds no values.
        """
        spatial, range_ = self.spatial, self.range
        if spatial is None:
            spatial = growth * self._like_flat(len(image.shape)) * choose_spatial_bandwidth(image)
        if range_ is None:
            usual = choose_range_bandwidth(image) if usual_range is None else usual_range
            range_ = growth * self._like_flat(len(image.values)) * usual
        return Bandwidths(spatial, range_)

    def _like_flat(self, n_dims: int) -> float:
        return spread(FLAT, n_dims) / spread(self.kernel, n_dims)


class Method(NamedTuple):
    """A way to segment, with its options. A `min_size` of None is automatic."""

    name: str
    min_size: int | None
    n_regions: int | None = None
    scale: float | None = None
    schedule: Schedule | None = None
    anisotropic: bool = False
    edge_confidence: Any = False
    min_support: int | None = None


def read_window(source: Source, spatial: Any, range_: Any, kernel: Any) -> Window:
    """Check the bandwidths and the kernel."""
    return Window(
        FLAT if kernel == "auto" else kernel_named(kernel),
        None if _is_auto(spatial) else _read_spatial("spatial_bandwidth", spatial),
        None if _is_auto(range_) else _read_range("range_bandwidth", range_, source),
    )


def read_method(method: Any, min_size: Any, **options: Any) -> Method:
    """Check a method and its options, as far as that can be done without the image."""
    if not isinstance(method, str) or method not in _OPTIONS:
        raise ValueError(f"method must be one of {', '.join(map(repr, _OPTIONS))}, not {method!r}.")
    for name, value in options.items():
        if value is not None and value is not False and name not in _OPTIONS[method]:
            owners = " or ".join(repr(other) for other, own in _OPTIONS.items() if name in own)
            raise ValueError(f"{name} is an option of method={owners}, not of {method!r}.")
    least = None if _is_auto(min_size) else max(1, whole_number("min_size", min_size, 0))
    given = Method(method, least, **options)
    n_regions, scale = given.n_regions, given.scale
    if n_regions is not None and scale is not None:
        raise ValueError("Give either n_regions or scale, not both.")
    if scale is not None and not (isinstance(scale, float | int | np.number) and 0 <= scale <= 1):
        raise ValueError(f"scale must be from 0 to 1, not {scale!r}. For a count, use n_regions.")
    return given._replace(
        n_regions=None if n_regions is None else whole_number("n_regions", n_regions, 1),
        min_support=whole_number("min_support", given.min_support or 0, 0),
    )


def run_classic(source: Source, window: Window, method: Method, pool: Pool) -> NDArray[np.int32]:
    """Segment by the classic method."""
    image = source.prepared(pool)
    bandwidths = window.bandwidths(image)
    edges, confidence = method.edge_confidence, None
    if np.ndim(edges) or edges not in (True, False, None):
        confidence = _read_confidence(edges, image)
    elif edges:
        confidence = edge_confidence(image, bandwidths.range)
    if not image.valid.any():
        return np.zeros(image.shape, np.int32)
    least = method.min_size or usual_min_size(image)
    options = classic.Options(window.kernel, least, method.min_support or 0, confidence)
    return classic.segment_classic(image, bandwidths, options, pool)


def grow_tree(
    source: Source, window: Window, method: Method, pool: Pool
) -> tuple[Hierarchy, float]:
    """Build a tree by either tree method; return it, and the scale at which `segment` cuts it."""
    image = source.prepared(pool)
    if method.name == "merging":
        tree = merge_tree(
            image,
            pool,
            spatial_bandwidth=window.spatial,
            range_bandwidth=window.range,
            kernel=window.kernel,
            min_size=method.min_size,
        )
        return tree, DEFAULT_SCALE
    levels, options = plan_levels(source, window, method, image, partial(window.bandwidths, image))
    if not image.valid.any():
        return Hierarchy.from_merges(np.zeros(image.shape), [], [], first_label=1), 0.0
    tree = hierarchical.hierarchical_tree(image, levels, options, pool)
    return tree, tree.level_scales[-1]


def plan_levels(
    source: Source,
    window: Window,
    method: Method,
    image: PreparedImage,
    choose: Callable[[float], Bandwidths],
) -> tuple[list[Bandwidths], hierarchical.Options]:
    """Settle the hierarchical method's levels. `choose` is `Window.bandwidths`, given a growth."""
    if method.schedule is None:
        levels = hierarchical.geometric_schedule(image, choose(hierarchical.GROWTH))
    else:
        levels = _read_schedule(method.schedule, window, source)
    least = method.min_size or usual_min_size(image)
    adaptive = method.schedule is None and window.range is None
    return levels, hierarchical.Options(window.kernel, least, method.anisotropic, adaptive)


def usual_min_size(image: PreparedImage) -> int:
    """Return the least region size, except for merging."""
    return min(_MIN_SIZE, 1 + image.valid.size // 500)


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _read_spatial(name: str, value: Any) -> float:
    return positive_numbers(name, value, 1, "a positive number").item()


def _read_range(name: str, value: Any, source: Source) -> NDArray[np.float64]:
    expected = f"a positive number, or one for each band ({source.n_bands})"
    bandwidths = positive_numbers(name, value, source.n_bands, expected)
    return bandwidths if source.encoding.color_space else bandwidths / source.encoding.unit


def _read_schedule(schedule: Any, window: Window, source: Source) -> list[Bandwidths]:
    """Check the bandwidths of each level."""
    if window.spatial is not None or window.range is not None:
        raise ValueError("Give either a schedule or the final bandwidths, not both.")
    entries = list(schedule) if np.iterable(schedule) else []
    pairs = [tuple(entry) if np.iterable(entry) else (entry, entry) for entry in entries]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"schedule must list numbers or (spatial, range) pairs, not {schedule!r}.")
    name = "Each bandwidth in schedule"
    levels = [Bandwidths(_read_spatial(name, a), _read_range(name, b, source)) for a, b in pairs]
    if any(b.spatial < a.spatial or np.any(b.range < a.range) for a, b in pairwise(levels)):
        raise ValueError(f"The bandwidths in schedule must never fall, as they do in {schedule!r}.")
    return levels


def _read_confidence(edges: Any, image: PreparedImage) -> NDArray[np.float32]:
    confidence = np.asarray(edges)
    if confidence.dtype.kind in "buif" and confidence.shape == image.shape:
        confidence = np.where(image.valid, confidence.reshape(image.valid.shape), 0)
        if np.all((confidence >= 0) & (confidence <= 1)):
            return confidence.astype(np.float32)
    raise ValueError(
        f"edge_confidence must be True, False, or an array of shape {image.shape} from 0 to 1."
    )
