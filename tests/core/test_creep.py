from dataclasses import replace

import numpy as np
import pytest

from modeseek.core.climb import Climber, Slope, climb_alone
from modeseek.core.creep import Rules, Walkers, can_creep, creep
from modeseek.core.density import Samples
from modeseek.core.kernels import FLAT
from modeseek.core.search import build_density
from modeseek.core.stopping import Stopping
from modeseek.runtime.pool import Pool
from tests.reference import points as reference

RNG = np.random.default_rng(0)
CLOUDS = {
    "plane": RNG.uniform(0, 5, (9000, 2)),
    "space": RNG.uniform(0, 3, (9000, 3)),
    "islands far apart": RNG.uniform(0, 4, (9000, 2)) + RNG.integers(0, 5, (9000, 1)) * 1e7,
    "lattice": RNG.integers(0, 26, (4000, 2)) / 5,
}


def slope_of(points, weights=None, **options):
    weights = np.ones(len(points)) if weights is None else weights
    return Slope(build_density(Samples(points, weights), FLAT, Pool()), Stopping(), **options)


@pytest.mark.parametrize("name", CLOUDS)
@pytest.mark.parametrize("max_iter", [2, 6])
def test_creeping_takes_the_references_steps_but_never_the_last(name, max_iter):
    points = CLOUDS[name]
    weights = np.random.default_rng(1).uniform(1, 3, len(points))
    walkers = Walkers(points[:60].copy(), np.zeros(60, np.int64), np.ones(60, bool))
    tree, stopping = slope_of(points, weights).density.tree, Stopping(max_iter=max_iter)
    rules = Rules(stopping, 0.0, cells_per_unit=0.0)
    moved = creep(tree, rules, walkers, np.arange(60), Pool())
    np.testing.assert_array_equal(moved, walkers.steps > 0)
    assert walkers.steps.max() == max_iter - 1
    density = reference.Density(points, "flat", weights=weights)
    for position, end, n_steps in zip(points, walkers.positions, walkers.steps, strict=False):
        for _ in range(n_steps):
            position, before = density.step(position), position
            assert np.linalg.norm(position - before) > stopping.tol
        np.testing.assert_allclose(end, position, atol=2e-6, rtol=0)


@pytest.mark.parametrize("radius", [0.0, 2.0])
def test_climbs_end_where_and_when_they_would_step_by_step(radius):
    points = np.random.default_rng(2).uniform(-2, 2, (8000, 3))
    if radius:
        points *= radius / np.linalg.norm(points, axis=1, keepdims=True)
    slope = slope_of(points, sphere_radius=radius)
    assert can_creep(slope.density)
    watched = Climber(slope, 0.0, Pool())
    watched.climb(points[:300], lambda *_: None)
    crept = climb_alone(slope, points[:300], Pool())
    # Rounding may put a sample on the other side of the rim, which now and then changes a path.
    same = np.abs(crept.positions - watched.ends.positions).max(axis=1) < 1e-5
    assert np.mean(same & (crept.steps == watched.ends.steps)) > 0.95
    hurried = climb_alone(replace(slope, stopping=Stopping(max_iter=4)), points[:300], Pool())
    np.testing.assert_array_equal(hurried.steps, crept.steps.clip(max=4))


def test_a_lone_climb_owes_nothing_to_its_companions_or_the_threads():
    points = CLOUDS["plane"]
    slope = slope_of(points)
    few, many = climb_alone(slope, points[:50], Pool()), climb_alone(slope, points, Pool(2))
    np.testing.assert_array_equal(few.positions, many.positions[:50])


def test_a_window_that_is_too_crowded_is_left_to_the_search():
    points = np.random.default_rng(0).uniform(0, 2, (100_000, 2))
    walkers = Walkers(points[:9].copy(), np.zeros(9, np.int64), np.ones(9, bool))
    rules = Rules(Stopping(), 0.0, cells_per_unit=0.0)
    assert not creep(slope_of(points).density.tree, rules, walkers, np.arange(9), Pool()).any()


def test_samples_that_balance_about_a_spheres_center_lead_nowhere():
    half = np.random.default_rng(0).normal(size=(2100, 3))
    half *= 0.49 / np.linalg.norm(half, axis=1, keepdims=True)
    points = np.concatenate([half, -half])
    walkers = Walkers(points.copy(), np.zeros(4200, np.int64), np.ones(4200, bool))
    rules = Rules(Stopping(), 0.49, cells_per_unit=0.0)
    creep(slope_of(points).density.tree, rules, walkers, np.arange(4200), Pool())
    np.testing.assert_array_equal(walkers.positions, points)
