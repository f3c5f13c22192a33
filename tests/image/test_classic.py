import numpy as np
import pytest

from modeseek import segment, smooth
from tests.reference import images as reference

ROWS, COLUMNS = np.indices((64, 72))
DISC = np.hypot(ROWS - 32, COLUMNS - 36) < 20


def classic(image, *bandwidths, **options):
    return segment(image, *bandwidths, method="classic", **options)


@pytest.mark.parametrize("shape", [(31, 45), (7, 12, 17), (1, 60), (60, 1)])
@pytest.mark.parametrize("min_size", [1, 9])
def test_matches_the_reference(shape, min_size):
    rng = np.random.default_rng(0)
    image = np.indices(shape).sum(axis=0)[..., None] // 7 * 9 + rng.normal(0, 4, (*shape, 3))
    image[rng.random(shape) < 0.05] = np.nan
    image = image.astype(np.float32)
    expected = reference.classic(smooth(image, 3, 8), 8, min_size)
    assert expected.max() > 2
    np.testing.assert_array_equal(classic(image, 3, 8, min_size=min_size), expected)


def test_the_partition_does_not_depend_on_scan_order():
    image = DISC * 20 + np.random.default_rng(0).normal(0, 6, DISC.shape)
    labels, turned = classic(image, 3, 6, min_size=1), classic(image[::-1].T, 3, 6, min_size=1)
    pairs = np.unique(np.c_[labels.ravel(), turned.T[::-1].ravel()], axis=0)
    assert len(pairs) == labels.max() == turned.max() > 10


def test_edge_confidence_keeps_a_faint_edge():
    image = DISC * 3 + np.random.default_rng(0).normal(0, 0.4, DISC.shape)
    assert classic(image, 8, 10).max() == 1
    labels = classic(image, 8, 10, edge_confidence=True)
    assert np.mean((labels == labels[32, 36]) == DISC) > 0.97


def test_edge_confidence_takes_neither_shading_nor_the_mask_for_an_edge():
    labels = classic(100 + 0.6 * COLUMNS, 8, 10, edge_confidence=True, mask=DISC)
    np.testing.assert_array_equal(labels, DISC)


def test_a_confidence_map_of_zeros_changes_nothing_and_a_border_of_ones_blocks():
    image = DISC * 20 + np.random.default_rng(0).normal(0, 6, DISC.shape)
    plain = classic(image, 4, 8)
    np.testing.assert_array_equal(classic(image, 4, 8, edge_confidence=0.0 * DISC), plain)
    labels = classic(1.0 * (COLUMNS > 30), 4, 10, edge_confidence=COLUMNS == 30)
    assert labels[0, 0] != labels[0, -1]


def test_a_sliver_that_few_pixels_converge_to_is_merged():
    image = np.select([COLUMNS < 30, COLUMNS == 30], [0, 40], 100)
    assert classic(image, 8, 10).max() == classic(image, 8, 10, min_support=0).max() == 3
    np.testing.assert_array_equal(classic(image, 8, 10, min_support=20), 1 + (COLUMNS > 30))
