"""Whole processes: starting up, and the first run, which compiles."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Table, duration, race

_SCIKIT_LEARN = """
import numpy, sklearn.cluster, sys
points = numpy.loadtxt(sys.argv[1], delimiter=",", skiprows=1, usecols=(0, 1))
labels = sklearn.cluster.MeanShift().fit_predict(points)
numpy.savetxt("out.csv", numpy.c_[points, labels], delimiter=",")
"""


def processes(data: Path) -> Table:
    table = (data / "points" / "old_faithful.csv").resolve()
    photo = min((data / "bsds500" / "val").glob("*.jpg")).resolve()
    video = (data / "tracking" / "ball1" / "video.mp4").resolve()
    command = ["-m", "modeseek"]
    jobs = {
        "`import modeseek`": ["-c", "import modeseek"],
        "`modeseek --help`": [*command, "--help"],
        "A scikit-learn script on 272 rows": ["-c", _SCIKIT_LEARN, table],
        "`modeseek cluster` on the same": [*command, "cluster", table, "-o", "out.csv"],
        "`modeseek smooth` on 481 × 321": [*command, "smooth", photo, "-o", "out.png"],
        "`modeseek segment` on the same": [*command, "segment", photo, "-o", "out.png"],
        "`modeseek track` on 105 frames": [*command, "track", video, "--box", "492,417,47,46"],
    }
    rows = []
    for label, arguments in jobs.items():
        with tempfile.TemporaryDirectory() as folder:
            run = functools.partial(
                subprocess.run,
                [sys.executable, *map(str, arguments)],
                cwd=folder,
                env={**os.environ, "NUMBA_CACHE_DIR": folder},
                capture_output=True,
                check=True,
            )
            (first,), (later,) = race(run, budget=1e-9), race(run)
        rows.append([label, duration(first.seconds), duration(later.seconds)])
    return Table("Whole processes", ["Process", "First run", "Later runs"], rows)


TABLES = (processes,)
