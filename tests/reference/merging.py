"""Slow, obvious versions of the merging method's kernels."""

import itertools
from collections import defaultdict

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def faces(shape):
    """Yield each pair of cells that share a face, and its axis."""
    for here, axis in itertools.product(np.ndindex(shape), range(3)):
        there = tuple(np.add(here, np.eye(3, dtype=int)[axis]))
        if there[axis] < shape[axis]:
            yield here, there, axis


def fragments(values):
    """Link each pixel to its nearest neighbours within 1; label in scan order, NaN as -1."""
    shape = values.shape[1:]
    gaps = {(p, q): np.sum((values[:, *p] - values[:, *q]) ** 2) for p, q, _ in faces(shape)}
    nearest = np.full(shape, np.inf)
    for pair, gap in gaps.items():
        for pixel in pair:
            nearest[pixel] = np.fmin(nearest[pixel], gap)
    index = np.arange(nearest.size).reshape(shape)
    links = [
        (index[p], index[q])
        for (p, q), gap in gaps.items()
        if gap <= 1 and gap in (nearest[p], nearest[q])
    ]
    graph = coo_array((np.ones(len(links)), np.transpose(links)), shape=(index.size,) * 2)
    groups, valid = connected_components(graph, directed=False)[1], ~np.isnan(values[0])
    labels = np.full(shape, -1)
    labels[valid] = np.unique(groups[valid.ravel()], return_inverse=True)[1]
    return labels


def ward_costs(sizes, sums, pairs):
    """Return the matrix of rises in squared error, infinite where regions do not touch."""
    costs, means = np.full((len(sizes),) * 2, np.inf), sums / sizes[:, None]
    for a, b in pairs:
        weight = 1 / (1 / sizes[a] + 1 / sizes[b])
        costs[a, b] = costs[b, a] = weight * np.sum((means[a] - means[b]) ** 2)
    return costs


def border_measures(labels, field, steps):
    """Return each border's area, mean slope across it, and mean of channel 0 along it."""
    found = defaultdict(list)
    for p, q, axis in faces(labels.shape):
        if labels[p] != labels[q] and min(labels[p], labels[q]) >= 0:
            p, q = (p, q) if labels[p] < labels[q] else (q, p)
            found[labels[p], labels[q]].append((p, q, axis))
    sides, measures = np.prod(steps) / steps, {}
    for pair, own in sorted(found.items()):
        area = np.linalg.norm(np.bincount([axis for *_, axis in own], minlength=3) * sides)
        flux = sum((field[q] - field[p]) / steps[axis] * sides[axis] for p, q, axis in own)
        mean = np.mean([field[cell][0] for p, q, _ in own for cell in (p, q)])
        measures[pair] = area, np.linalg.norm(flux) / area, mean
    return measures


def soft_shares(points, centers, sharpness):
    """Return each point's (row's) share of each bin."""
    distances = np.square(points[:, None] - centers).sum(axis=2)
    weights = np.maximum(1 / (1 + sharpness * distances), 1e-3) ** 8
    return weights / weights.sum(axis=1, keepdims=True)


def diffuse(pairs, pulls, values, n_steps):
    step = np.eye(len(values))
    for (a, b), (on_a, on_b) in zip(pairs, pulls, strict=True):
        step[a, [a, b]] += -on_a, on_a
        step[b, [b, a]] += -on_b, on_b
    return np.linalg.matrix_power(step, n_steps) @ values


def greedy_merges(n_regions, pairs, cost):
    """Price every pair of touching groups afresh, and join the cheapest, until none is left.

    `cost` takes two sets of regions and the indices of the pairs between them.
    """
    groups, steps = np.arange(n_regions), []
    while True:
        between = defaultdict(list)
        for index, (a, b) in enumerate(groups[pairs]):
            if a != b:
                between[min(a, b), max(a, b)].append(index)
        if not between:
            return steps
        lowest, a, b = min(
            (cost(groups == a, groups == b, own), a, b) for (a, b), own in between.items()
        )
        groups[groups == b] = a
        steps.append((lowest, groups.copy()))
