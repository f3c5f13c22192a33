from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure

from modeseek import plot
from modeseek.core.hierarchy import Hierarchy, Level
from modeseek.plot.points import _density_on_grid


@pytest.fixture
def ax():
    return Figure().gca()


def test_clusters_have_their_own_colours_and_noise_is_grey(ax):
    plot.clusters([[0, 0], [0, 1], [5, 5], [9, 9]], [0, 0, 1, -1], [[0, 0.5], [5, 5]], ax=ax)
    points, modes = ax.collections
    first, second, other, noise = points.get_facecolors()[:, :3].tolist()
    assert first == second != other
    assert len(set(noise)) == 1
    assert modes.get_offsets().tolist() == [[0, 0.5], [5, 5]]


def test_many_points_become_an_image_the_right_way_up(ax):
    X = np.repeat([[0.0, 0.0], [1.0, 5.0], [1.0, 0.0]], [50_000, 50_000, 1], axis=0)
    plot.clusters(X, np.zeros(len(X), int), ax=ax)
    opacity = ax.images[0].get_array()[..., 3]
    assert not ax.collections
    assert (np.argwhere(opacity) > len(opacity) / 2).tolist() == [[0, 0], [0, 1], [1, 1]]


@pytest.mark.parametrize("bandwidth", [0.7, [0.5, 1.0], [[0.5, 0.3], [0.3, 0.6]]])
def test_the_density_drawn_is_the_kernel_density(bandwidth):
    X = np.random.default_rng(0).normal(size=(50, 2)) * (1, 2)
    (xs, ys), heights = _density_on_grid(X, bandwidth, "gaussian", None)
    H = np.array(bandwidth) if np.ndim(bandwidth) == 2 else np.eye(2) * np.square(bandwidth)
    offsets = X - (xs[180], ys[230])
    shares = np.exp(-0.5 * np.sum(offsets @ np.linalg.inv(H) * offsets, axis=1))
    expected = shares.mean() / (2 * np.pi * np.sqrt(np.linalg.det(H)))
    assert heights[230, 180] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("n_dims", [1, 2, 3])
def test_only_some_of_many_paths_are_drawn(ax, n_dims):
    X = np.random.default_rng(0).normal(size=(2000, n_dims))
    plot.density(X, 1.0, paths=[np.array([x, x / 2]) for x in X], ax=ax)
    assert 200 < len(ax.collections[-2].get_segments()) <= 300


def test_the_mode_tree_joins_each_mode_to_its_parent_and_marks_the_choice(ax):
    levels = [Level(1.0, [0, 0], np.array([[0.0], [4.0]])), Level(3.0, None, np.array([[1.0]]))]
    plot.mode_tree(Hierarchy.from_levels([0, 0, 0, 1], levels, bandwidth=2.0), ax=ax)
    branches = [line.tolist() for line in ax.collections[0].get_segments()]
    assert branches == [[[0, 1], [1, 3]], [[4, 1], [1, 3]]]
    assert ax.lines[0].get_ydata()[0] == 2


def test_any_values_are_made_visible_and_masked_pixels_black():
    picture = plot.outline([[np.nan, np.nan, -5e4, 0, 7e4]], [[0, 0, 1, 1, 1]])
    assert picture[0, [0, 2, 4]].tolist() == [[0] * 3, [0] * 3, [255] * 3]


def test_mean_colours_leave_masked_pixels_alone():
    painted = plot.mean_colors([[[np.nan, 9], [1, 2], [3, 6]]], [[0, 1, 1]])
    np.testing.assert_array_equal(painted, [[[np.nan, 9], [2, 4], [2, 4]]])


def test_a_track_has_a_gap_where_the_target_was_lost(ax):
    tracks = [SimpleNamespace(box=(x, 0, 2, 2), lost=x == 4) for x in (0, 4, 8)]
    plot.track(np.zeros((9, 12, 3), np.uint8), tracks, ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), [1, np.nan, 9])
    assert len(ax.patches) == 2
