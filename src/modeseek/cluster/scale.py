"""From the user's bandwidth, or a rule's name, to samples measured in bandwidths."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from modeseek.bandwidth.adaptive import ADAPTIVE_RULES
from modeseek.bandwidth.rules import RULES
from modeseek.cluster.survey import Sorter
from modeseek.core.arrays import Floats, Indices
from modeseek.core.density import Samples
from modeseek.core.geometry import Frame, from_chord, to_chord
from modeseek.core.kernels import GAUSSIAN, spread
from modeseek.runtime.pool import Pool

if TYPE_CHECKING:
    from modeseek.cluster.auto import Choice

Grouping: TypeAlias = Callable[[Floats, Indices], Indices]
"""Given modes and the one that each point climbs to, says which cluster each mode belongs to."""

RULE_NAMES = ("auto", *RULES, *ADAPTIVE_RULES)


class Scale(NamedTuple):
    """Samples in the engine's coordinates, and how they got there."""

    frame: Frame
    samples: Samples
    bandwidth: Floats  # In the user's terms.
    choice: "Choice | None" = None

    @property
    def grouping(self) -> Grouping | None:
        """How modes are sorted into clusters, unless each is one."""
        return self.choice.group if self.choice else None

    @property
    def sorter(self) -> Sorter | None:
        """How to foresee that sorting from the modes' positions alone."""
        choice, frame = self.choice, self.frame
        if choice is None or choice.sample is None:
            return None
        return lambda positions: choice.nearest_cluster(frame.to_embedded(positions))

    @property
    def reported_bandwidth(self) -> float | Floats:
        """The bandwidth, as a plain number if it is one."""
        return self.bandwidth if self.bandwidth.ndim else float(self.bandwidth)

    def around(self, corners: Floats, kernel: int, pool: Pool) -> "Scale":
        """Keep a bandwidth that was chosen on part of the points, and fit the frame to all."""
        metric = self.frame.metric
        whole = scale_by_number(corners, np.ones(2), self.bandwidth, metric, kernel, pool)
        return whole._replace(choice=self.choice)

    def for_samples(
        self, samples: Samples, locate: Callable[[Indices], Indices], counts: Floats
    ) -> "Scale":
        """Put other samples, each worth `counts` observations, in place of those first seen.

        `locate` tells which of the new samples stand for some of the old.
        """
        choice = self.choice
        if choice and choice.sample:
            choice = replace(
                choice,
                data=choice.data._replace(rows=np.arange(len(counts)), weights=counts),
                sample=choice.sample._replace(rows=locate(choice.sample.rows), unit=1.0),
            )
        return self._replace(samples=samples, choice=choice)


def scale_by_number(
    points: Floats, weights: Floats, bandwidth: Floats, metric: str, kernel: int, pool: Pool
) -> Scale:
    """Use one width, a width per axis, or a matrix, for embedded points."""
    widths = bandwidth if metric == "euclidean" else to_chord(bandwidth, metric, kernel)
    frame = Frame.around(points, metric, widths, pool)
    return Scale(frame, Samples(frame.to_engine(points, pool), weights), bandwidth)


def scale_by_sample(
    points: Floats, weights: Floats, bandwidths: Floats, metric: str, kernel: int, pool: Pool
) -> Scale:
    """Use each sample's own width, widths or matrix. The narrowest becomes the engine's unit."""
    own = bandwidths if metric == "euclidean" else to_chord(bandwidths, metric, kernel)
    if own.ndim == 3:
        units = np.sqrt(own.diagonal(axis1=1, axis2=2).min(axis=0))
        units *= np.sqrt(np.linalg.eigvalsh(own / np.outer(units, units)).min())
        relative = own / np.outer(units, units)
    else:
        units = own.min(axis=0)
        relative = own / units
    if relative.ndim == 2 and np.allclose(relative, relative[:, :1], rtol=1e-12, atol=0):
        relative = relative[:, 0].copy()  # One shape at many sizes, which is much quicker.
    frame = Frame.around(points, metric, np.asarray(units), pool)
    return Scale(frame, Samples(frame.to_engine(points, pool), weights, relative), bandwidths)


def scale_by_rule(
    points: Floats, weights: Floats, rule: str, metric: str, kernel: int, pool: Pool
) -> Scale:
    """Choose the bandwidth. Rules give a Gaussian's, and other kernels get one of equal spread."""
    on_sphere, choice = metric != "euclidean", None
    if rule == "auto":
        from modeseek.cluster.auto import choose

        choice = choose(points, weights, isotropic=on_sphere, pool=pool)
        widths = choice.bandwidth
    else:
        widths = RULES.get(rule, RULES["plugin"])(points, weights, isotropic=on_sphere, pool=pool)

    if rule in ADAPTIVE_RULES:
        pilot = scale_by_number(points, weights, widths, "euclidean", GAUSSIAN, pool)
        widths = ADAPTIVE_RULES[rule](pilot.samples, pool)[:, None] * widths
    widths = widths / spread(kernel, points.shape[1] - on_sphere)
    if on_sphere:
        widths = from_chord(widths[..., 0], metric, kernel)
    scale = scale_by_sample if rule in ADAPTIVE_RULES else scale_by_number
    return scale(points, weights, widths, metric, kernel, pool)._replace(choice=choice)
