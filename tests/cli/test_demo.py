from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image


def test_the_demo_leaves_a_picture_of_each_job(modeseek_command):
    assert modeseek_command("demo").status == 0
    for job in ("cluster", "segment", "track"):
        assert np.array(Image.open(f"modeseek-demo/{job}.png")).std() > 10
    assert pd.read_csv("modeseek-demo/clustered.csv").cluster.nunique() == 5
    assert modeseek_command("demo --quiet") == (0, "", "")


def test_the_demo_replaces_no_file_of_the_user(modeseek_command):
    Path("points.csv").write_text("mine")
    assert "would replace points.csv" in modeseek_command("demo -o .").err
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]
