import os
import subprocess
import sys

from maml_pointnet.runtime import cache
from tests.commands import REPOSITORY

PROGRAM = """
from maml_pointnet.runtime import launch
launch.start_jax(1)
import jax
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
print(jax.jit(lambda x: 2 * x)(21))
"""


def test_a_damaged_program_is_replaced_without_a_word(tmp_path):
    def launch():
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(REPOSITORY)}
        command = [sys.executable, "-c", PROGRAM]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.stdout == "42\n" and "cache" not in done.stderr

    launch()
    (entry,) = tmp_path.glob("maml_pointnet/*lambda*-cache")
    whole = entry.read_bytes()
    assert whole[4] & 4  # the frame's flag for a checksum
    for damaged in (whole[:99], whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]):
        entry.write_bytes(damaged)
        launch()
        assert entry.read_bytes() != damaged


def test_the_entries_used_longest_ago_go_when_it_is_full(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 250)
    cache.folder().mkdir()
    for age, name in enumerate(["a-cache", "trace-b", "c-cache", "trace-d", "notes.txt"]):
        (cache.folder() / name).write_bytes(bytes(100))
        os.utime(cache.folder() / name, (99 - age, 99 - age))
    cache.prune()
    assert {path.name for path in cache.folder().iterdir()} == {"a-cache", "trace-b", "notes.txt"}
