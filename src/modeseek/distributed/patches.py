"""One tile's share of an image's regions, and the tasks that work on it.

A region that reaches a seam is shared. Its size, sums and first pixel are kept by the `Mosaic`,
which hands them to every task; the patch knows only which of its regions, its ports, those are.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from modeseek.distributed.stash import Stash
from modeseek.distributed.tiles import Tile
from modeseek.image.connect import connect
from modeseek.image.regions import Labels, Regions, describe, join, relabel

LAST = np.iinfo(np.int32).max


class Graph(NamedTuple):
    """Regions, and the flat index of each one's first pixel, which names it across the image."""

    regions: Regions
    firsts: NDArray[np.int32]

    def joined(self, links: Labels) -> tuple["Graph", Labels]:
        """Do what `join` does."""
        regions, step = join(self.regions, links)
        firsts = np.full(len(regions.sizes), LAST, np.int32)
        np.minimum.at(firsts, step, self.firsts)
        return Graph(regions, firsts), step

    def take(self, which: Labels) -> "Graph":
        """Copy some regions, without their pairs."""
        sizes, sums, _ = self.regions
        regions = Regions(sizes[which], sums[which], np.empty((0, 2), np.int32))
        return Graph(regions, self.firsts[which])


Rule: TypeAlias = Callable[..., Labels]
"""Gives the pairs to join, from a graph, its ports, and advice about those."""


class Patch(NamedTuple):
    """A tile's regions now; and its first labels, with each renumbering since."""

    graph: Stash[Graph]
    ports: Labels
    labels: Stash[Labels]
    steps: tuple[Stash[Labels], ...]

    def seen(self, shared: Graph) -> Graph:
        """Load the regions, with the shared ones as they are in the whole image."""
        (sizes, sums, _), firsts = graph = self.graph.copy()
        sizes[self.ports], sums[self.ports], _ = shared.regions
        firsts[self.ports] = shared.firsts
        return graph


class Face(NamedTuple):
    """A tile's two ends along one axis. Ports are counted from 0, with -1 where masked."""

    first: Labels
    last: Labels
    beyond: Labels
    """How the tile labelled the pixels just before it, with -1 where not as its own first."""


class Rim(NamedTuple):
    """What the seams need to know of a new patch."""

    faces: list[Face]
    shared: Graph
    n_regions: int


class Change(NamedTuple):
    """What a round did to a patch's ports. `kept` lists one old port for each new one."""

    links: Labels
    kept: NDArray[np.intp]
    gains: Graph
    n_joined: int


def cut_patch(
    tile: Tile, labels: Labels, values: NDArray[np.float32], bandwidths: NDArray[np.float64]
) -> tuple[Patch, Rim]:
    """Describe a tile, given labels (-1 where masked) and the values of its own pixels.

    The labels start one pixel before the tile, wherever there is a seam.
    """
    own = tuple(slice(int(side.start > 0), None) for side in tile.box)
    cropped = np.ascontiguousarray(labels[own])
    pieces = connect(cropped[None], np.ones(1), cropped >= 0)
    regions = describe(pieces, np.ascontiguousarray(values), bandwidths)
    highest = np.maximum.accumulate(pieces.ravel())
    firsts = np.flatnonzero(np.diff(highest, prepend=np.int32(-1)))
    graph = Graph(regions, tile.image_indices(firsts).astype(np.int32))

    faces, none = [], np.empty(0, np.int32)
    for axis, side in enumerate(tile.box):
        first = last = beyond = none
        if side.start > 0:
            first = pieces.take(0, axis).ravel()
            beyond = labels[(*own[:axis], slice(1), *own[axis + 1 :])].ravel()
            beyond = np.where(beyond == cropped.take(0, axis).ravel(), beyond, -1)
        if side.stop < tile.image_shape[axis]:
            last = pieces.take(-1, axis).ravel()
        faces.append(Face(first, last, beyond))
    ports = np.unique(np.concatenate([end for face in faces for end in face[:2]]))
    ports = ports[ports >= 0]
    for face in faces:
        for end in face.first, face.last:
            end[end >= 0] = np.searchsorted(ports, end[end >= 0])
    rim = Rim(faces, graph.take(ports), len(firsts))
    return Patch(Stash(graph), ports, Stash(pieces), ()), rim


def join_patch(
    rule: Rule, _: Tile, shared: Graph, advice: Any, patch: Patch
) -> tuple[Patch, Change]:
    """Make the joins that a rule asks for."""
    graph = patch.seen(shared)
    links = rule(graph, patch.ports, advice)
    graph.regions.sizes[patch.ports] = graph.regions.sums[patch.ports] = 0
    places, n_before = patch.ports, len(graph.firsts)
    if len(links):
        graph, step = graph.joined(links)
        places = step[patch.ports]
        patch = patch._replace(graph=Stash(graph), steps=(*patch.steps, Stash(step)))
    ports, kept, inverse = np.unique(places, return_index=True, return_inverse=True)
    port_links = np.column_stack([np.arange(len(places)), kept[inverse]]).astype(np.int32)
    n_joined = n_before - len(graph.firsts)
    return patch._replace(ports=ports), Change(port_links, kept, graph.take(ports), n_joined)


class Ranks(NamedTuple):
    """The regions that start in a tile: how many in each row, and for some, their row and rank."""

    counts: NDArray[np.intp]
    starts_here: NDArray[np.bool_]
    rows: NDArray[np.intp]
    ranks: NDArray[np.intp]


def rank_ports(tile: Tile, shared: Graph, patch: Patch) -> Ranks:
    """Count the regions that start in a tile, and rank the ports among them."""
    counts, here, rows, ranks = _rank(tile, patch.seen(shared).firsts)
    return Ranks(counts, here[patch.ports], rows[patch.ports], ranks[patch.ports])


def _rank(tile: Tile, firsts: NDArray[np.int32]) -> Ranks:
    row, x = np.divmod(firsts, tile.image_shape[2])
    own_rows = tile.rows()
    rows = np.searchsorted(own_rows, row).clip(max=len(own_rows) - 1)
    here = (own_rows[rows] == row) & (x >= tile.box[2].start) & (x < tile.box[2].stop)
    starts, once = np.unique(firsts[here], return_index=True)
    counts = np.bincount(rows[here][once], minlength=len(own_rows))
    return Ranks(counts, here, rows, np.searchsorted(starts, firsts))


class Numbering(NamedTuple):
    """What turns a tile's ranks into the image's numbers; and the numbers of its ports."""

    shared: Graph
    shifts: NDArray[np.intp]
    of_ports: Labels


def numbered(tile: Tile, numbering: Numbering, patch: Patch) -> tuple[Regions, Labels]:
    """Return a patch's regions, and their numbers in the whole image."""
    regions, firsts = patch.seen(numbering.shared)
    _, _, rows, ranks = _rank(tile, firsts)
    numbers = (ranks + numbering.shifts[rows]).astype(np.int32)
    numbers[patch.ports] = numbering.of_ports
    return regions, numbers


def paint(tile: Tile, numbering: Numbering, patch: Patch, table: Labels | None) -> Labels:
    """Label a tile's pixels from 1, by each region's number or its entry in a table."""
    places = numbered(tile, numbering, patch)[1]
    places = places if table is None else table[places]
    for stashed in reversed(patch.steps):
        places = places[stashed.copy()]
    labels = patch.labels.copy()
    relabel(labels, places, first_label=1)
    return labels
