import os
import subprocess
import sys

import numba.core.caching

from modeseek.runtime.jit import jit

HELPER = "from modeseek.runtime.jit import jit\n@jit(inline=True)\ndef value():\n    return {}\n"
KERNEL = """
from helper import jit, value
@jit
def kernel():
    return value()
print(kernel(), len(kernel.stats.cache_hits))
"""


def test_the_cache_is_used_until_a_helper_in_another_file_changes(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)

    def run(value):
        (tmp_path / "helper.py").write_text(HELPER.format(value))
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output(
            [sys.executable, tmp_path / "kernel.py"], env=environment
        ).split()

    assert [run(1), run(1), run(2)] == [[b"1", b"0"], [b"1", b"1"], [b"2", b"0"]]


def test_kernels_run_with_nowhere_to_cache(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    assert jit(lambda x: x + 1)(2) == 3
