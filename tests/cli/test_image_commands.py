from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

QUARTERS = np.kron([[0, 1], [2, 3]], np.ones((12, 20), int))
COLORS = np.array([(200, 30, 30), (30, 200, 30), (30, 30, 200), (230, 230, 60)], np.uint8)


@pytest.fixture
def photo(modeseek_command):
    noise = np.random.default_rng(0).integers(0, 5, (*QUARTERS.shape, 3), np.uint8)
    Image.fromarray(COLORS[QUARTERS] + noise).save("in.png")


def same_partition(a, b):
    return len(set(zip(a.flat, b.flat, strict=True))) == len(np.unique(a)) == len(np.unique(b))


def test_segment_writes_labels_pictures_and_a_table(modeseek_command, photo):
    outputs = "-o l.png --mean-color m.png --overlay v.png --table t.csv"
    run = modeseek_command(f"segment in.png --n-regions 4 {outputs}")
    assert (run.status, "into 4 regions" in run.err) == (0, True)
    assert same_partition(np.array(Image.open("l.png")), QUARTERS)
    np.testing.assert_array_equal(Image.open("m.png"), COLORS[QUARTERS] + 2)
    changed = (np.array(Image.open("v.png")) != np.array(Image.open("in.png"))).any(axis=-1)
    assert changed.sum() == changed[11].sum() + changed[:, 19].sum() - 1 == 63
    assert pd.read_csv("t.csv").n_pixels.tolist() == [240] * 4


def test_smooth_keeps_depth_and_alpha(modeseek_command):
    rgba = np.full((8, 8, 4), 40_000, np.uint16)
    rgba[4, 4, :3], rgba[0, 0] = 40_020, (40_050, 1, 2, 0)
    Path("in.png").write_bytes(imagecodecs.png_encode(rgba))
    line = "smooth in.png -o out.png --spatial-bandwidth 5 --range-bandwidth 99 -q"
    assert modeseek_command(line) == (0, "", "")
    rgba[4, 4] = 40_000
    np.testing.assert_array_equal(imagecodecs.imread("out.png"), rgba, strict=True)


def test_a_fourth_band_is_a_measurement_and_nodata_gets_label_0(modeseek_command):
    bands = np.full((*QUARTERS.shape, 4), 50, np.uint8)
    bands[..., 3], bands[0, 0] = QUARTERS * 60, 255
    options = {"photometric": "minisblack", "planarconfig": "contig"}
    tifffile.imwrite("in.tif", bands, extratags=[(42113, "s", 0, "255")], **options)
    assert modeseek_command("segment in.tif -o out.tif --n-regions 4").status == 0
    labels = tifffile.imread("out.tif")
    assert np.argwhere(labels == 0).tolist() == [[0, 0]]
    assert same_partition(labels[1:], QUARTERS[1:])


def test_a_volume_is_segmented_in_its_own_space(modeseek_command):
    volume = np.repeat(QUARTERS[..., None] * 100, 3, axis=-1).astype(np.int16)
    nibabel.Nifti1Image(volume, np.diag([1, 1, 2, 1.0])).to_filename("in.nii.gz")
    line = "segment in.nii.gz -o out/ --table out/ --overlay out/ --n-regions 4"
    assert modeseek_command(line).status == 0
    assert same_partition(np.asarray(nibabel.load("out/in.nii.gz").dataobj), volume)
    assert pd.read_csv("out/in.csv").volume.tolist() == [1440] * 4
    assert Image.open("out/in-overlay.png").size == (40, 24)


def test_one_bad_file_does_not_stop_the_rest(modeseek_command, photo):
    Path("bad.png").write_text("not a picture")
    run = modeseek_command("smooth bad.png in.png -o out/{name}.jpg")
    assert (run.status, "1 of 2 inputs failed" in run.err) == (1, True)
    assert list(Path("out").iterdir()) == [Path("out/in.jpg")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("smooth in.png -o in.png", "also an input"),
        ("smooth in.png -o .", "also an input"),
        ("smooth in.png void.tif -o out.png", "Give a folder"),
        ("smooth in.png in.png -o out/", "also another output"),
        ("smooth void.tif -o out.tif", "every pixel is nodata"),
        ("smooth in.png -o out.png --range-bandwidth 0", "positive"),
        ("segment in.png -o out.jpg", "must end in one of .png"),
    ],
)
def test_refusals_leave_the_folder_as_it_was(modeseek_command, photo, line, cause):
    tifffile.imwrite("void.tif", np.full((2, 2), np.nan))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    run = modeseek_command(line)
    assert (run.status, cause in run.err) == (1, True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_forbidden_file_does_not_stop_the_rest(modeseek_command, photo, monkeypatch):
    def guarded(path, *arguments, **options):
        if path.name == "private.png":
            raise PermissionError(13, "Permission denied", str(path))
        return unguarded(path, *arguments, **options)

    Path("private.png").write_bytes(Path("in.png").read_bytes())
    unguarded = Path.open
    monkeypatch.setattr(Path, "open", guarded)
    run = modeseek_command("smooth private.png in.png -o out/")
    assert (run.status, "private.png: permission is denied" in run.err) == (1, True)
    assert Path("out/in.png").exists()


def test_a_last_slash_marks_a_folder_whose_name_has_a_dot(modeseek_command, photo):
    assert modeseek_command("smooth in.png -o out.v2").status == 1
    assert modeseek_command("smooth in.png -o out.v2/").status == 0
    assert modeseek_command("segment in.png --method classic --table t.v2/").status == 0
    assert Path("out.v2/in.png").is_file()
    assert Path("t.v2/in.csv").is_file()


def test_a_dash_is_not_taken_for_a_folder(modeseek_command, photo):
    run = modeseek_command("segment in.png -o -")
    assert (run.status, "standard output" in run.err, Path("-").exists()) == (1, True, False)
