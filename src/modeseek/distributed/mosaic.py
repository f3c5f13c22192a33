"""An image's regions, spread over its tiles and joined in rounds that all tiles take together.

A round decides from the regions as they were before it, as it does in memory, so the tiling does
not show in the result. This process holds only the regions that reach a seam.
"""

import functools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from numpy.typing import NDArray

from modeseek.distributed import patches
from modeseek.distributed.patches import Face, Graph, Numbering, Patch, Rim, Rule
from modeseek.distributed.tiles import Tile, TiledImage, assemble, count_before, watching
from modeseek.image.pruning import closest_partners
from modeseek.image.regions import Labels, Regions

MOST_GATHERED = 1 << 24
"""The most values that one process is given, counting four more bands for each region's borders."""

_LARGEST_ABSORBED = 1 << 16
_LONG_CONTACT = 16  # Pixels along a seam.
# A weak region's closest neighbour: ordered by the gap, then by that neighbour's first pixel.
_NO_OFFER = np.iinfo(np.int64).max


class Mosaic:
    """The regions that ``task(tile, image)`` finds in each tile.

    The task returns a patch, its rim and anything else, which is listed in `notes`. With `vote`,
    tiles may disagree about the pixels that both saw.
    """

    def __init__(
        self,
        image: TiledImage,
        task: Callable[..., tuple[Patch, tuple[Rim, Any]]],
        margins: Sequence[int],
        *,
        vote: bool = False,
    ) -> None:
        self._report, self._chunks = image.report, image.chunks(margins)
        self.tiles, tasks = image.map(task, margins)
        results = self._advance(tasks, "Smoothing")
        rims, self.notes = [rim for rim, _ in results], [note for _, note in results]

        counts = [len(rim.shared.firsts) for rim in rims]
        self._ports = np.split(np.arange(sum(counts), dtype=np.int32), np.cumsum(counts)[:-1])
        """For each tile, the shared region of each of its ports."""
        pairs, links = self._cross_seams(rims, vote)
        sizes, sums, _ = map(np.concatenate, zip(*(r.shared.regions for r in rims), strict=True))
        firsts = np.concatenate([rim.shared.firsts for rim in rims])
        self._shared = Graph(Regions(sizes, sums, pairs), firsts)
        self._n_inner = sum(rim.n_regions for rim in rims) - sum(counts)
        self._join_shared(links)

    @property
    def n_regions(self) -> int:
        return self._n_inner + len(self._shared.firsts)

    def join(self, rule: Rule, advice: NDArray[Any] | None = None) -> bool:
        """Take one round; tell whether it joined any. `advice` is about each shared region."""
        n_before, shared = self.n_regions, self._shared
        advice = shared.firsts if advice is None else advice
        links = [rule(shared, np.arange(len(advice)), advice)]
        tasks = self._each(partial(patches.join_patch, rule), advice)
        for index, change in enumerate(self._advance(tasks, "Joining regions")):
            old, gains = self._ports[index], change.gains
            self._ports[index] = new = old[change.kept]
            links.append(old[change.links])
            np.add.at(shared.regions.sizes, new, gains.regions.sizes)
            np.add.at(shared.regions.sums, new, gains.regions.sums)
            np.minimum.at(shared.firsts, new, gains.firsts)
            self._n_inner -= change.n_joined - (len(old) - len(new))
        self._join_shared(np.concatenate(links))
        return self.n_regions < n_before

    def absorb_small(self, min_size: int) -> None:
        """Do what `absorb_weak` does, by size."""
        while min_size > 1:
            best = _offers(self._shared, min_size)[1]
            offers = dask.compute(*self._each(partial(_offers_to_ports, min_size)))
            for ports, own in zip(self._ports, offers, strict=True):
                np.minimum.at(best, ports, own)
            if not self.join(partial(_small_links, min_size), best):
                return

    def gather(self) -> Regions:
        """Bring all regions here, having absorbed the smallest until there are few enough."""
        n_bands, size = self._shared.regions.sums.shape[1], 1
        while self.n_regions * (n_bands + 4) > MOST_GATHERED and size < _LARGEST_ABSORBED:
            size *= 4
            self.absorb_small(size)
        sizes, sums = np.empty(self.n_regions, np.int32), np.empty((self.n_regions, n_bands))
        of_shared, _ = self._numbering
        pairs = [of_shared[self._shared.regions.pairs]]
        for regions, numbers in dask.compute(*self._each_numbered(patches.numbered)):
            sizes[numbers], sums[numbers] = regions.sizes, regions.sums
            pairs.append(numbers[regions.pairs])
        ends = np.sort(np.concatenate(pairs), axis=1)
        return Regions(sizes, sums, ends[ends[:, 0] != ends[:, 1]])

    def paint(self, table: Labels | None = None) -> list[Any]:
        """Plan each tile's labels. A `table` gives each region a label to have instead, from 0."""
        return self._each_numbered(patches.paint, None if table is None else delayed(table))

    def labels(self, table: Labels | None = None) -> da.Array:
        """Return what `paint` plans, as an array."""
        n_dims = len(self._chunks)
        blocks = [block if n_dims == 3 else block[0] for block in self.paint(table)]
        return assemble(blocks, self._chunks, np.empty((0,) * n_dims, np.int32))

    @functools.cached_property
    def _numbering(self) -> tuple[Labels, list[NDArray[np.intp]]]:
        """The shared regions' numbers, in the order of first pixels; and each tile's shifts."""
        ranked = dask.compute(*self._each(patches.rank_ports))
        shifts = count_before(self.tiles, [ranks.counts for ranks in ranked])
        numbers = np.empty(len(self._shared.firsts), np.int32)
        for ports, (_, here, rows, ranks), shift in zip(self._ports, ranked, shifts, strict=True):
            numbers[ports[here]] = ranks[here] + shift[rows[here]]
        return numbers, shifts

    def _each_numbered(self, task: Any, *rest: Any) -> list[Delayed]:
        numbers, shifts = self._numbering
        each = zip(self.tiles, self._patches, self._ports, shifts, strict=True)
        return [
            delayed(
                partial(task, tile, Numbering(self._shared.take(ports), shift, numbers[ports]))
            )(patch, *rest)
            for tile, patch, ports, shift in each
        ]

    def _each(self, task: Any, *advice: NDArray[Any]) -> list[Delayed]:
        """Plan ``task(tile, shared, *advice, patch)``, with what concerns each tile's ports."""
        return [
            delayed(partial(task, tile, self._shared.take(ports), *(x[ports] for x in advice)))(
                patch
            )
            for tile, patch, ports in zip(self.tiles, self._patches, self._ports, strict=True)
        ]

    def _advance(self, tasks: Sequence[Any], stage: str) -> list[Any]:
        """Leave each task's first result, a patch, where it is, and fetch its second."""
        with watching(self._report, stage):
            kept = dask.persist(*(task[part] for part in (0, 1) for task in tasks))
        self._patches = kept[: len(tasks)]
        return list(dask.compute(*kept[len(tasks) :]))

    def _join_shared(self, links: Labels) -> None:
        self._shared, step = self._shared.joined(links)
        vars(self).pop("_numbering", None)
        self._ports = [step[ports] for ports in self._ports]

    def _cross_seams(self, rims: list[Rim], vote: bool) -> tuple[Labels, Labels]:
        """Return the shared regions that touch across seams, and those that continue there."""
        grid = (1, *map(len, self._chunks))[-3:]
        pairs, links = [np.empty((0, 2), np.int32)], [np.empty((0, 2), np.int32)]
        for index, place in enumerate(np.ndindex(grid)):
            for axis in np.flatnonzero(place).tolist():
                other = index - int(np.prod(grid[axis + 1 :]))
                before, face = rims[other].faces[axis].last, rims[index].faces[axis]
                both = (before >= 0) & (face.first >= 0)
                ends = self._ports[other][before[both]], self._ports[index][face.first[both]]
                pairs.append(np.column_stack(ends))
                continued = _agreed(before, face) if vote else face.beyond >= 0
                links.append(pairs[-1][continued[both]])
        return np.concatenate(pairs), np.concatenate(links)


def _agreed(before: Labels, face: Face) -> NDArray[np.bool_]:
    """Tell where a seam's two regions are one: where most of either, or much, faces the other.

    Tiles may draw a border a pixel apart, and that must not join what lies on its two sides.
    """

    def lengths(names: NDArray[Any]) -> NDArray[np.intp]:
        _, inverse, counts = np.unique(names, return_inverse=True, return_counts=True)
        return counts[inverse]

    continued = face.beyond >= 0
    common = lengths(np.where(continued, before.astype(np.int64) << 32 | face.first, -1))
    shorter = np.minimum(lengths(before), lengths(face.first))
    return continued & ((2 * common > shorter) | (common >= _LONG_CONTACT))


def _offers(graph: Graph, min_size: int) -> tuple[Labels, NDArray[np.int64]]:
    regions, firsts = graph
    partners, gaps = closest_partners(regions, regions.sizes < min_size, firsts)
    # The bits of floats that are not negative sort as the floats do.
    offers = gaps.view(np.int32).astype(np.int64) << 32 | firsts[partners]
    return partners, np.where(partners >= 0, offers, _NO_OFFER)


def _offers_to_ports(min_size: int, _: Tile, shared: Graph, patch: Patch) -> NDArray[np.int64]:
    if not np.any(shared.regions.sizes < min_size):
        return np.full(len(patch.ports), _NO_OFFER)
    return _offers(patch.seen(shared), min_size)[1][patch.ports]


def _small_links(min_size: int, graph: Graph, ports: Labels, best: NDArray[np.int64]) -> Labels:
    partners, offers = _offers(graph, min_size)
    partners[ports[offers[ports] > best]] = -1
    joiners = np.flatnonzero(partners >= 0).astype(np.int32)
    return np.column_stack([joiners, partners[joiners]])
