import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from modeseek import find_modes
from modeseek.runtime.pool import Pool, count_threads, open_pool
from tests.blobs import blobs


@pytest.mark.parametrize("n_threads", [1, 3])
def test_chunks_come_back_in_order_with_progress(n_threads):
    reports = []
    with open_pool(n_threads, lambda *report: reports.append(report)) as pool:
        assert pool.map(lambda *span: span, 7, 2, "Work") == [(0, 2), (2, 4), (4, 6), (6, 7)]
    assert reports == [("Work", 0.25), ("Work", 0.5), ("Work", 0.75), ("Work", 1.0)]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_drops_the_chunks_not_begun(request):
    # A shell's background jobs inherit an ignored SIGINT.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    begun, never = [], threading.Event()

    def task(start, stop):
        begun.append(start)
        if start == 20:
            os.kill(os.getpid(), signal.SIGINT)
        never.wait(0.01)

    with pytest.raises(KeyboardInterrupt):
        Pool(2).map(task, 2000, 1)
    assert len(begun) < 2000
    assert not any(thread.name.startswith("modeseek") for thread in threading.enumerate())


def test_worker_limits_are_honoured(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [count_threads(n_jobs) for n_jobs in (None, -1, -5, 3)] == [1, 1, 1, 3]
    with pytest.raises(ValueError, match="n_jobs"):
        count_threads(0)


def labels_on_threads(n_jobs):
    return find_modes(blobs(20_000)[0], 1.0, n_jobs=n_jobs).labels


def test_concurrent_callers_agree_whatever_their_threads():
    with ThreadPoolExecutor(4) as callers:
        first, *others = callers.map(labels_on_threads, [1, 2, 3, 2])
    np.testing.assert_array_equal(others, [first] * 3)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_works_after_its_parent_has():
    expected = labels_on_threads(2)
    with multiprocessing.get_context("fork").Pool(1) as children:
        np.testing.assert_array_equal(
            children.apply_async(labels_on_threads, [2]).get(120), expected
        )
