"""The real commands, as a user runs them."""

import functools
import hashlib
import http.server
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from data_prep import store
from tests.commands import after, contents, full_disk
from tests.data_prep import samples

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2]), "no_proxy": "127.0.0.1"}


def run(cwd, *arguments):
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd,
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert "Traceback" not in result.stderr
    return result


FOLDER = ["-m", "data_prep.folder", "--source=set", "--out=out/set.h5"]


@pytest.fixture
def work(tmp_path):
    """A data set in `set`, and an earlier result in `out` that a failure must not harm."""
    meshes = {
        f"set/{name}/train/{i}.off": samples.off(samples.VERTICES * [1, i + 1, height])
        for height, name in enumerate(["hut", "tower"], 1)
        for i in range(10)
    }
    store.write(tmp_path / "out/set.h5", [store.Shape(np.eye(3), "a", "a")], source="earlier")
    return samples.write(tmp_path, meshes)


def assert_untouched(work):
    assert [path.name for path in (work / "out").iterdir()] == ["set.h5"]
    assert store.load(work / "out/set.h5").source == "earlier"


def test_same_bytes_for_any_worker_count_and_from_an_archive(work):
    result = run(work, "-m", "data_prep.modelnet40", "--source=set", "--workers=1")
    assert result.stdout == "Wrote 20 shapes of 2 classes to data/modelnet40.h5\n"
    assert "Preparing" in result.stderr
    shutil.make_archive(work / "set", "zip", work, "set")
    run(work, "-m", "data_prep.modelnet40", "--source=set.zip", "--workers=2", "--out=two.h5")
    assert (work / "two.h5").read_bytes() == (work / "data/modelnet40.h5").read_bytes()


def test_sampling_and_up_flags(work):
    assert run(work, *FOLDER, "--sampling=vertices", "--up=y", "--workers=1").returncode == 0
    data = store.load(work / "out/set.h5")
    assert set(data.num_points) == {10}
    upright = samples.VERTICES[:, [0, 2, 1]] * [1, -1, 1]
    samples.assert_same_points(data.points[0, :10], samples.normalised(upright))


def test_bad_inputs_are_reported_together_and_skipped_on_request(work):
    samples.write(work, {"set/hut/cut.off": "OFF\n3 1 0\n", "set/tower/nothing.xyz": ""})
    (work / "set/vacant").mkdir()
    refused = run(work, *FOLDER, "--workers=2")
    assert refused.returncode == 1 and "--skip_bad" in refused.stderr
    assert_untouched(work)
    skipped = run(work, *FOLDER, "--skip_bad", "--workers=1")
    assert skipped.returncode == 0
    for fault in ("cut.off: is truncated", "nothing.xyz: the file is empty", "'vacant' is empty"):
        assert fault in refused.stderr and fault in skipped.stderr
    data = store.load(work / "out/set.h5")
    assert (len(data.ids), data.class_names) == (20, ("hut", "tower"))


def test_copies_are_pointed_out(work):
    shutil.copy(work / "set/hut/train/0.off", work / "set/tower/copy.off")
    assert "tower/copy.off = hut/train/0.off" in run(work, *FOLDER, "--workers=1").stderr


@pytest.mark.parametrize("room", [100, 100_000, 605_000])
def test_full_disk_leaves_nothing(work, room):
    result = run(work, *full_disk(room), *FOLDER, "--workers=1")
    assert result.returncode == 1 and "cannot write out/set.h5" in result.stderr
    assert_untouched(work)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("workers", [1, 2])
def test_interruption_leaves_nothing(work, stop, workers):
    samples.write(work, {f"set/hut/more/{i}.off": samples.off() for i in range(3000)})
    launcher = after("signal.signal(signal.SIGINT, signal.SIG_DFL)")  # a background job ignores it
    with subprocess.Popen(
        [sys.executable, *launcher, *FOLDER, f"--workers={workers}"],
        cwd=work,
        env=ENVIRONMENT,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        while not any(p.stat().st_size > 100_000 for p in (work / "out").iterdir()):
            assert process.poll() is None
            time.sleep(0.005)
        os.killpg(process.pid, stop)  # to the whole group, as a terminal does
        try:
            errors = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert process.returncode == 130 and b"Traceback" not in errors
    assert_untouched(work)


@pytest.mark.parametrize(
    ("argument", "cause"),
    [("--source=absent", "no such folder"), ("--out=set/hut", "is a folder"), ("set", "--source=")],
)
def test_mistaken_argument(work, argument, cause):
    result = run(work, *FOLDER, argument)
    assert result.returncode == 1 and cause in result.stderr


@pytest.fixture
def server(tmp_path):
    """The address of a ShapeNet archive on loopback, and its checksum."""
    root = samples.write(tmp_path / "part", {"03001627/a.txt": samples.rows(samples.points())})
    archive = Path(shutil.make_archive(root, "zip", root))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01]).start()
        digest = hashlib.sha256(archive.read_bytes()).hexdigest()
        yield f"http://127.0.0.1:{httpd.server_port}/part.zip", f"sha256:{digest}"
        httpd.shutdown()


def download(cwd, url, checksum):
    program = (
        "from data_prep import command, download, shapenet\n"
        f"command.run(shapenet.find, 'data/s.h5', lambda: download.Download({url!r}, {checksum!r}))"
    )
    return run(cwd, "-c", program)


def test_download_is_prepared_and_kept(tmp_path, server):
    assert download(tmp_path, *server).returncode == 0
    assert store.load(tmp_path / "data/s.h5").class_names == ("chair",)
    (tmp_path / "part.zip").unlink()
    assert download(tmp_path, *server).returncode == 0


def test_failed_download_says_how_to_pass_a_source(tmp_path, server):
    url, checksum = server
    for arguments, cause in [((url + "x", checksum), "404"), ((url, "md5:" + "0" * 32), "hash")]:
        result = download(tmp_path, *arguments)
        assert result.returncode == 1 and cause in result.stderr and "--source=" in result.stderr
        assert not [path for path in (tmp_path / "data").rglob("*") if path.is_file()]


def test_a_download_does_not_replace_a_file_of_the_same_name(tmp_path, server):
    samples.write(tmp_path, {"data/downloads/part.zip": "mine"})
    assert "left as it is" in download(tmp_path, *server).stderr
    assert (tmp_path / "data/downloads/part.zip").read_text() == "mine"


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ("thesis.docx", "must end in .h5"),
        ("thesis.h5", "not a prepared"),
        ("set/hut/train/0.off", ".h5"),
    ],
)
def test_the_output_replaces_nothing_else(work, out, cause):
    before = contents(samples.write(work, {"thesis.docx": "words", "thesis.h5": "words"}))
    result = run(work, *FOLDER, f"--out={out}")
    assert result.returncode == 1 and cause in result.stderr
    assert contents(work) == before


def test_importing_takes_no_flags_and_no_heavy_libraries(tmp_path):
    program = (
        "import sys; from absl import flags\n"
        "from data_prep import clouds, folder, modelnet40, shapenet, synthetic\n"
        "print({'jax', 'trimesh', 'laspy', 'pypcd4', 'pooch'} & set(sys.modules), "
        "{'seed', 'out', 'up'} & set(flags.FLAGS))"
    )
    assert run(tmp_path, "-c", program).stdout == "set() set()\n"


def test_an_interrupt_in_a_callback_is_not_lost(work):
    program = (
        "import time, weakref\nfrom data_prep import command\n"
        "def interrupt(_): raise KeyboardInterrupt\n"
        "def find(_): s = set(); watch = weakref.ref(s, interrupt); del s; time.sleep(9)\n"
        "command.run(find)"
    )
    assert run(work, "-c", program, *FOLDER[2:]).returncode == 130
