"""The benchmark's own parts. No test here depends on how long anything takes."""

import pytest

from benchmarks import processes


def test_the_peer_computes_the_same_meta_gradient(tmp_path):
    pytest.importorskip("torch", reason="./run.sh benchmark installs it")
    finished = processes.run("benchmarks.agreement", env={"XDG_CACHE_HOME": str(tmp_path)})
    assert finished.figures()["error"] < 1e-9


def test_a_process_reports_its_own_peak_memory():
    small, large = (
        processes.run("timeit", "-n1", "-r1", f"b'x' * {size}").peak_bytes for size in (1, 10**8)
    )
    assert large - small == pytest.approx(10**8, rel=0.1)


def test_a_process_without_a_figure_says_why():
    with pytest.raises(processes.Failed, match="ZeroDivisionError"):
        processes.run("timeit", "1 / 0")
    with pytest.raises(processes.Failed, match="out of time"):
        processes.run("timeit", "import time; time.sleep(60)", timeout=0.5)
