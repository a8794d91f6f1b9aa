import jax
import numpy as np
import pytest

from maml_pointnet.runtime import devices, programs


@pytest.fixture
def scaled(tmp_path):
    """Scales ones by a compiled program, and counts how often it has been traced."""
    traces = []

    def run(factor, size=2, cache=tmp_path):
        def update(state, data):
            traces.append(factor)
            return {"x": factor * state["x"]}, data

        state, data = devices.replicate(({"x": np.ones(size, np.float32)}, np.int32(0)))
        program = programs.compile_update(update, state, data, settings=factor, folder=cache)
        return program(state, data)[0]["x"].tolist(), len(traces)

    return run


def test_a_trace_is_reused_until_anything_that_it_depends_on_changes(scaled, monkeypatch):
    assert scaled(2) == scaled(2) == ([2, 2], 1)
    assert scaled(3) == ([3, 3], 2)
    assert scaled(3, size=1) == ([3], 3)
    with jax.default_matmul_precision("bfloat16"):
        assert scaled(2) == ([2, 2], 4)
    monkeypatch.setattr("maml_pointnet.runtime.traces._CODE", "another release")
    assert scaled(2) == ([2, 2], 5)


def test_a_cache_that_cannot_be_written_is_done_without(scaled, tmp_path):
    (tmp_path / "file").touch()
    assert scaled(2, cache=tmp_path / "file" / "cache") == ([2, 2], 1)


def test_a_damaged_trace_is_made_again(scaled, tmp_path):
    scaled(2)
    (trace,) = tmp_path.iterdir()
    trace.write_bytes(trace.read_bytes()[:-9] + bytes(9 * [7]))
    assert scaled(2) == scaled(2) == ([2, 2], 2)
