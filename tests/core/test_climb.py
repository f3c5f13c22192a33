from dataclasses import replace

import numpy as np
import pytest

from modeseek.core.climb import COINCIDENT, Climber, Slope, climb_alone
from modeseek.core.density import Samples
from modeseek.core.kernels import BIWEIGHT, FLAT, GAUSSIAN
from modeseek.core.search import build_density
from modeseek.core.stopping import Stopping
from modeseek.runtime.pool import Pool
from tests.blobs import blobs


def slope_of(points, kernel, **stopping):
    density = build_density(Samples(points, np.ones(len(points))), kernel, Pool())
    return Slope(density, Stopping(**stopping))


def test_climbs_that_meet_end_where_and_when_they_would_alone():
    points = blobs(1500)[0] / 1.5
    slope = slope_of(points, FLAT)
    alone, climber = climb_alone(slope, points, Pool()), Climber(slope, COINCIDENT, Pool())
    climber.climb(points[:700])
    climber.climb(points[700:])
    shared = climber.ends
    assert len(shared.of_leaders()) < 150
    np.testing.assert_allclose(shared.positions[shared.leaders], alone.positions, atol=1e-5)
    np.testing.assert_array_equal(shared.total_steps(), alone.steps)


@pytest.mark.parametrize(("kernel", "scale"), [(GAUSSIAN, 2.0), (BIWEIGHT, 0.7)])
def test_quasi_newton_steps_reach_the_same_mode_sooner_on_a_broad_peak(kernel, scale):
    points = np.random.default_rng(0).normal(size=(20_000, 2)) * scale
    slope = slope_of(points, kernel, tol=1e-5)
    plain = climb_alone(slope, points[:100], Pool())
    quick = climb_alone(replace(slope, plain_steps=0), points[:100], Pool())
    np.testing.assert_allclose(quick.positions, plain.positions, atol=1e-3)
    assert quick.steps.sum() < plain.steps.sum() / 2


def test_a_guide_stops_the_climbs_that_it_answers_for():
    points = blobs(200)[0] / 1.5
    slope = slope_of(points, GAUSSIAN)
    free = climb_alone(slope, points, Pool())
    guided = climb_alone(slope, points, Pool(), lambda climbs, _: climbs % 2 == 0)
    assert free.steps.min() > 1
    assert (guided.steps[::2] == 1).all()
    np.testing.assert_array_equal(guided.positions[1::2], free.positions[1::2])
