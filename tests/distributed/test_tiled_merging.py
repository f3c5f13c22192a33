import numpy as np
import pytest

from modeseek import segment
from tests.scenes import fields

da = pytest.importorskip("dask.array")


def test_specks_join_the_same_regions_in_tiles():
    scene = fields()
    mask = np.random.default_rng(0).random(scene.shape[:2]) < 0.3
    mask[:, :50] = True
    tiled = segment(da.from_array(scene, (33, 40, -1)), mask=mask, n_regions=7)
    np.testing.assert_array_equal(tiled.compute(), segment(scene, mask=mask, n_regions=7))


def test_tiles_find_the_same_spots():
    squares = np.square(np.indices((500, 700)) % 100 - 50).sum(axis=0)
    counts = np.random.default_rng(0).poisson(400 + 200 * np.exp(-squares / 18))
    tiled = segment(da.from_array(counts, 250)).compute()
    assert tiled.max() == 36
    np.testing.assert_array_equal(tiled, segment(counts))
