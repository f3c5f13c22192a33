import pickle

import numpy as np
import pytest
from scipy.cluster import hierarchy as scipy_hierarchy

from modeseek.core.hierarchy import Hierarchy, Level


def same_partition(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


@pytest.fixture
def tree():
    rng = np.random.default_rng(0)
    chain = rng.permutation(30)
    merges = rng.permutation(np.c_[chain[:-1], chain[1:]])
    return Hierarchy.from_merges(np.arange(30), merges, np.sort(rng.random(29)))


def test_cuts_agree_with_scipy(tree):
    linkage = tree.to_linkage()
    assert scipy_hierarchy.is_valid_linkage(linkage, throw=True)
    assert linkage[-1, 3] == 30
    for scale in np.linspace(0, 1, 21):
        assert same_partition(tree.cut(scale), scipy_hierarchy.fcluster(linkage, scale, "distance"))


def test_every_count_is_reachable_though_merges_are_missing_or_repeated():
    tree = Hierarchy.from_merges(np.arange(6), [(4, 5), (5, 4), (1, 2)], [0.0, 0.1, 0.2])
    assert [tree.cut(n_clusters=n).max() + 1 for n in range(1, 7)] == [1, 2, 3, 4, 5, 6]
    assert tree.cut(0).tolist() == [0, 1, 2, 3, 4, 5]
    assert tree.cut(0.99).tolist() == [0, 1, 1, 2, 3, 3]
    assert not tree.cut(1).any()


def test_image_labels_keep_shape_and_mask():
    tree = Hierarchy.from_merges([[1, 2, 0], [3, 3, 0]], [(2, 0)], [0.4], first_label=1)
    assert tree.cut(0.4).tolist() == [[1, 2, 0], [1, 1, 0]]
    assert tree.cut(0.4).dtype == np.int32


@pytest.mark.parametrize(("leaves", "n_leaves"), [([-1, -1], 0), ([0, -1], 1)])
def test_trees_without_merges(leaves, n_leaves):
    for tree in Hierarchy.from_merges(leaves, [], []), Hierarchy.from_levels(leaves, [Level(1.0)]):
        assert tree.n_leaves == n_leaves
        assert tree.cut(0.5).tolist() == leaves
        assert tree.to_linkage().shape == (0, 4)


def test_levels_are_cuts_and_the_nearest_modes_join_first():
    modes = np.array([[0.0], [3.0], [1.0], [10.0], [12.0], [30.0]])
    levels = [
        Level(1.0, np.array([0, 0, 0, 1, 1, 2]), modes),
        Level(2.0, np.array([0, 0, 1]), np.array([[0.5], [10.5], [30.0]])),
        Level(4.0, None, np.array([[4.0], [30.0]])),
    ]
    tree = Hierarchy.from_levels(np.arange(6), levels, bandwidth=2.0)
    cuts = [tree.cut(scale).tolist() for scale in tree.level_scales]
    assert cuts == [[0, 1, 2, 3, 4, 5], [0, 0, 0, 1, 1, 2], [0, 0, 0, 0, 0, 1]]
    assert tree.cut(n_clusters=5).tolist() == [0, 1, 0, 2, 3, 4]
    assert tree.bandwidth == tree.levels[1].bandwidth


def test_neighbors_keep_every_cut_connected():
    levels = [Level(1.0, np.arange(12) // 4), Level(2.0)]
    neighbors = np.random.default_rng(1).permutation([(k, k + 1) for k in range(11)])
    tree = Hierarchy.from_levels(
        np.arange(1, 13), levels, first_label=1, scales=[0, 0.3], neighbors=neighbors
    )
    assert tree.cut(0.3).tolist() == [1] * 4 + [2] * 4 + [3] * 4
    for n in range(1, 13):
        assert np.count_nonzero(np.diff(tree.cut(n_clusters=n))) == n - 1


def test_pickles(tree):
    assert np.array_equal(pickle.loads(pickle.dumps(tree)).cut(0.5), tree.cut(0.5))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, TypeError, "either"),
        ({"scale": 0.5, "n_clusters": 2}, TypeError, "either"),
        ({"scale": 12}, ValueError, "n_clusters="),
        ({"scale": np.nan}, ValueError, "from 0 to 1"),
        ({"n_clusters": 31}, ValueError, "from 1 to 30"),
        ({"n_clusters": 2.5}, ValueError, "whole number"),
    ],
)
def test_bad_cuts_are_named(tree, arguments, error, message):
    with pytest.raises(error, match=message):
        tree.cut(**arguments)
