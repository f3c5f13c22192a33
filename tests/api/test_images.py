from importlib.resources import files

import numpy as np
import pytest
from PIL import Image

from modeseek import region_table, segment, segment_tree, smooth
from tests.reference.images import count_pieces

METHODS = ["merging", "hierarchical", "classic"]
ROWS, COLUMNS = np.indices((48, 66))
QUADRANTS = 2 * (ROWS >= 20) + (COLUMNS >= 30)


@pytest.fixture(scope="module")
def photo():
    with Image.open(files("modeseek.samples") / "coffee.jpg") as image:
        return np.array(image.resize((210, 140)))


def quadrants():
    return 40 + 50 * QUADRANTS + np.random.default_rng(0).integers(-3, 4, QUADRANTS.shape)


@pytest.mark.parametrize("image", [100 + 60 * (ROWS == 9), 200 * (COLUMNS % 2)])
def test_lines_and_stripes_are_unchanged(image):
    color = np.dstack([image] * 3).astype(np.uint8)
    np.testing.assert_array_equal(smooth(image, 5, 30), image)
    np.testing.assert_array_equal(smooth(color, 5, 30, color_space=None), color)
    np.testing.assert_array_equal(smooth(color), color)


def test_float64_loses_no_digits():
    image = np.array([0.1, 0.3, 0.7, np.pi])[QUADRANTS]
    np.testing.assert_array_equal(smooth(image, 5, 0.1), image)


@pytest.mark.parametrize("turn", [np.fliplr, np.flipud, lambda image: image.swapaxes(0, 1)])
@pytest.mark.parametrize("bandwidths", [(), (8, 8), (5, 30)])
@pytest.mark.parametrize("color_space", ["auto", None])
def test_smoothing_commutes_with_mirroring(photo, turn, bandwidths, color_space):
    turned = smooth(turn(photo), *bandwidths, color_space=color_space)
    same = turned == turn(smooth(photo, *bandwidths, color_space=color_space))
    assert same.all(axis=-1).mean() > 0.99


KINDS = {
    "grey": lambda x: x.astype(np.uint8),
    "one band": lambda x: x.astype(np.uint8)[..., None],
    "RGB": lambda x: np.dstack([x, 255 - x, x // 2]).astype(np.uint8),
    "uint16": lambda x: (x * 257).astype(np.uint16),
    "big-endian": lambda x: (x - 100).astype(">i2"),
    "float16": lambda x: x.astype(np.float16),
    "float32": lambda x: np.asfortranarray(x / 255, np.float32),
    "tiny": lambda x: x * 1e-60,
    "huge": lambda x: x * 1e60,
    "offset": lambda x: x + 10**12,
}


@pytest.mark.parametrize("kind", KINDS)
def test_smooth_keeps_shape_and_dtype_and_removes_noise(kind):
    image, clean = KINDS[kind](quadrants()), KINDS[kind](40 + 50 * QUADRANTS).astype(float)
    image.flags.writeable = False
    result = smooth(image)
    assert (result.shape, result.dtype) == (image.shape, image.dtype)
    assert np.abs(result - clean).mean() < 0.4 * np.abs(image - clean).mean()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", KINDS)
def test_segment_needs_no_arguments_whatever_the_units(kind, method):
    labels = segment(KINDS[kind](quadrants()), method=method)
    assert labels.dtype == np.int32
    np.testing.assert_array_equal(labels, QUADRANTS + 1)


@pytest.mark.parametrize("method", METHODS)
def test_a_volume(method):
    octants = np.stack([QUADRANTS + 1] * 6 + [QUADRANTS + 5] * 6)
    volume = np.random.default_rng(0).normal(50 * octants, 2)
    labels = segment(volume, method=method, channel_axis=None, spacing=(2, 1, 1))
    names = np.array([np.bincount(labels[octants == k + 1]).argmax() for k in range(8)])
    assert len(set(names)) == 8
    assert np.mean(labels == names[octants - 1]) > 0.99


def test_channels_can_come_first(photo):
    result = smooth(np.moveaxis(photo, -1, 0), 4, 8, channel_axis=0)
    np.testing.assert_array_equal(np.moveaxis(result, 0, -1), smooth(photo, 4, 8))


@pytest.mark.parametrize("space", ["lab", "luv"])
def test_a_color_space_takes_floats_and_16_bits(photo, space):
    expected = smooth(photo, 4, 8, color_space=space)
    for image, unit in [(photo / 255, 1 / 255), (photo * np.uint16(257), 257)]:
        assert (
            np.mean(np.abs(smooth(image, 4, 8, color_space=space) / unit - expected) < 0.51) > 0.99
        )


def test_alpha_is_no_color_and_masks_where_it_is_zero(photo):
    alpha = np.random.default_rng(0).integers(1, 256, photo.shape[:2], np.uint8)
    alpha[:30, :50] = 0
    rgba, opaque = np.dstack([photo, alpha]), alpha > 0
    np.testing.assert_array_equal(smooth(rgba), np.dstack([smooth(photo, mask=opaque), alpha]))
    np.testing.assert_array_equal(smooth(rgba)[~opaque], rgba[~opaque])
    np.testing.assert_array_equal(segment(rgba), segment(photo, mask=opaque))
    np.testing.assert_array_equal(segment(rgba) > 0, opaque)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 3), (1, 50), (100, 100), (100, 100, 3)])
@pytest.mark.parametrize("bandwidths", [(), (20, 20)])
def test_a_constant_image_is_one_region(shape, method, bandwidths):
    image = np.full(shape, 77, np.uint8)
    np.testing.assert_array_equal(smooth(image, *bandwidths), image)
    np.testing.assert_array_equal(segment(image, *bandwidths, method=method), np.ones(shape[:2]))


@pytest.mark.parametrize("method", METHODS)
def test_nine_fields_in_four_bands_with_nodata(method):
    rows, columns = np.indices((90, 96))
    fields = rows // 30 * 3 + columns // 32
    means = np.stack([1000 + 800 * (fields // 3)] * 3 + [2000 + 400 * (fields % 3)], axis=-1)
    valid = rows + columns > 20
    image = (means + np.random.default_rng(0).normal(0, 25, means.shape)).astype(np.uint16)
    results = []
    for nodata in (0, 1000, 65535):
        image[~valid] = nodata
        np.testing.assert_array_equal(
            segment(image, method=method, mask=valid), (fields + 1) * valid
        )
        results.append(smooth(image, mask=valid)[valid])
    np.testing.assert_array_equal(results[1:], results[:-1])


@pytest.mark.parametrize("method", METHODS)
def test_nan_infinity_and_masked_arrays_all_mask(method):
    image, hole = quadrants().astype(float), (ROWS - 9) ** 2 + (COLUMNS - 9) ** 2 < 20
    spoilt = [np.where(hole, bad, image) for bad in (np.nan, -np.inf)]
    for holed in [*spoilt, np.ma.array(image, mask=hole)]:
        np.testing.assert_array_equal(segment(holed, method=method), (QUADRANTS + 1) * ~hole)
        np.testing.assert_array_equal(smooth(holed)[hole], holed[hole])
    assert not segment(np.full((9, 9), np.nan), method=method).any()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_unmasked_nodata_value_is_a_region_of_its_own(method, dtype):
    image = np.where(COLUMNS < 12, -3.4e38, quadrants()).astype(dtype)
    result = smooth(image, 5, 9)
    np.testing.assert_array_equal(result[:, :12], image[:, :12])
    np.testing.assert_allclose(result[:, 12:], smooth(image[:, 12:], 5, 9), atol=1e-3)
    labels = segment(image, 5, 9, method=method)
    np.testing.assert_array_equal(labels == labels[0, 0], COLUMNS < 12)


@pytest.mark.parametrize("method", METHODS)
def test_labels_are_connected_large_enough_and_repeatable(photo, method):
    labels = segment(photo, method=method, min_size=30, n_jobs=1)
    assert count_pieces(labels) == labels.max() > 3
    assert np.bincount(labels.ravel())[1:].min() >= 30
    np.testing.assert_array_equal(segment(photo, method=method, min_size=30, n_jobs=3), labels)


@pytest.mark.parametrize("method", METHODS[:2])
def test_a_tree_is_cut_by_count_or_scale(photo, method):
    tree = segment_tree(photo, method=method)
    np.testing.assert_array_equal(segment(photo, method=method, scale=0.7), tree.cut(0.7))
    assert count_pieces(segment(photo, method=method, n_regions=12)) == 12
    assert segment(np.zeros((9, 9)), method=method, n_regions=12).max() == 1


def test_progress_is_reported(photo):
    reports = []
    smooth(photo, progress=lambda *report: reports.append(report))
    assert len(reports) > 1
    assert reports[-1] == ("Smoothing", 1.0)


def test_region_table_matches_numpy():
    rng = np.random.default_rng(0)
    image, labels = 1e9 + rng.normal(size=(5, 6, 7, 2)), rng.choice([0, 3, 10**9], (5, 6, 7))
    image[0, :, :, 1] = np.nan
    table = region_table(image, labels, spacing=(2, 1, 0.5))
    assert table["label"].tolist() == [3, 10**9]
    inside = (labels == 3) & np.isfinite(image).all(axis=-1)
    places, row = np.argwhere(inside), {name: column[0] for name, column in table.items()}
    assert row["n_pixels"] == row["volume"] == len(places)
    assert [row[f"centroid_{x}"] for x in "zyx"] == pytest.approx(places.mean(0) * (2, 1, 0.5))
    assert [row[f"min_{x}"] for x in "zyx"] == places.min(0).tolist()
    assert [row[f"max_{x}"] for x in "zyx"] == places.max(0).tolist()
    assert [row["mean_0"], row["mean_1"]] == pytest.approx(image[inside].mean(0), abs=1e-5)
    assert [row["std_0"], row["std_1"]] == pytest.approx(image[inside].std(0))
    assert {len(column) for column in region_table(image, 0 * labels).values()} == {0}


GREY = np.zeros((30, 40))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: smooth("photo.jpg"), "array of real numbers"),
        (lambda: smooth(GREY + 1j), "complex"),
        (lambda: smooth(np.zeros(5)), "two or three axes"),
        (lambda: smooth(np.zeros((0, 5))), "empty"),
        (lambda: smooth(np.zeros((3, 30, 40))), "channel_axis=None for a volume"),
        (lambda: smooth(GREY, channel_axis=5), "channel_axis"),
        (lambda: smooth(Image.new("P", (4, 4))), "convert it first"),
        (lambda: smooth(np.broadcast_to(0, (40_000, 40_000))), "limits"),
        (lambda: smooth(np.zeros((2000, 2000), np.uint8), 5000), "many hours"),
        (lambda: smooth(GREY, 0), "spatial_bandwidth"),
        (lambda: smooth(GREY, 5, np.nan), "range_bandwidth"),
        (lambda: smooth(GREY, 5, [1, 2]), "one for each band"),
        (lambda: smooth(GREY, max_iter=0), "max_iter"),
        (lambda: smooth(GREY, kernel="box"), "kernel"),
        (lambda: smooth(GREY, mask=GREY.T), "mask"),
        (lambda: smooth(GREY, spacing=(1, 1, 1)), "spacing"),
        (lambda: smooth(GREY, color_space="lab"), "needs RGB"),
        (lambda: smooth(GREY, color_space="hsv"), "color_space"),
        (lambda: smooth(np.full((4, 4, 3), 200.0), color_space="lab"), "from 0 to 1"),
        (lambda: segment(GREY, method="slic"), "method"),
        (lambda: segment(GREY, anisotropic=True), "option of method='hierarchical'"),
        (lambda: segment(GREY, method="classic", n_regions=3), "n_regions is an option"),
        (lambda: segment(GREY, method="classic", edge_confidence=0.3), "edge_confidence"),
        (lambda: segment(GREY, n_regions=3, scale=0.5), "not both"),
        (lambda: segment(GREY, scale=12), "use n_regions"),
        (lambda: segment(GREY, min_size=2.5), "min_size"),
        (lambda: segment(GREY, 5, method="hierarchical", schedule=[4, 8]), "not both"),
        (lambda: segment(GREY, method="hierarchical", schedule=[8, 4]), "never fall"),
        (lambda: segment(GREY, method="hierarchical", schedule=[]), "schedule"),
        (lambda: segment_tree(GREY, method="classic"), "makes no tree"),
        (lambda: region_table(GREY, GREY), "whole numbers"),
        (lambda: region_table(GREY, np.ones((4, 4), int)), "do not fit"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()
