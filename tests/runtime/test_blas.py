import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from modeseek import find_modes
from modeseek.core.search import blocked
from tests.blobs import blobs


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if "numpy" in each["filepath"]}


def test_our_threads_see_one_blas_thread_and_the_limit_is_lifted_after(monkeypatch):
    seen, window = [], blocked.window
    monkeypatch.setattr(blocked, "window", lambda *u: seen.append(blas_threads()) or window(*u))
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        find_modes(blobs(5000, 8)[0], 5, search="blocked", n_jobs=2)
        assert blas_threads() == before
    assert np.all([counts <= {1} for counts in seen])
    assert seen
