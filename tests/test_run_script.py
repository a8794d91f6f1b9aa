"""How run.sh finds its Python, among stand-ins that install nothing."""

import os
import shutil
import subprocess
import sys

import absl
import pytest

from tests.commands import REPOSITORY

WANTED = (REPOSITORY / ".python-version").read_text().strip()
PYTHON = """#!/bin/sh
case "$1 $2" in
  -c*) test "$3" = {version} ;;
  "-m venv") eval to=\\${{$#}}; rm -rf "$to"; mkdir -p "$to/bin"; cp "$0" "$to/bin/python" ;;
esac
"""


@pytest.fixture
def install(tmp_path):
    for name in ("run.sh", ".python-version", "setup.cfg"):
        shutil.copy(REPOSITORY / name, tmp_path)
    (tmp_path / "bin").mkdir()
    for tool in ["bash", "sh", "dirname", "tr", "mktemp", "rm", "mkdir", "cp", "cmp", "grep"]:
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))

    def run(programs):
        for name, text in {"bin/python3": PYTHON.format(version="3.99"), **programs}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
            (tmp_path / name).chmod(0o755)
        command, environment = [tmp_path / "run.sh", "install"], {"PATH": str(tmp_path / "bin")}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


def test_it_replaces_a_venv_of_another_version(install, tmp_path):
    wanted = PYTHON.format(version=WANTED)
    done = install(
        {f"bin/python{WANTED}": wanted, ".venv/bin/python": PYTHON.format(version="3.11")}
    )
    assert done.returncode == 0, done.stderr
    assert (tmp_path / ".venv/bin/python").read_text() == wanted


def test_it_has_uv_install_a_missing_python(install, tmp_path):
    uv = f"""#!/bin/sh
    test "$2" = install && cp {tmp_path}/download {tmp_path}/got && exit
    test -e {tmp_path}/got && echo {tmp_path}/got
    """
    wanted = PYTHON.format(version=WANTED)
    assert install({"bin/uv": uv, "download": wanted}).returncode == 0
    assert (tmp_path / ".venv/bin/python").read_text() == wanted


def test_it_says_in_one_line_that_there_is_none_and_keeps_the_venv(install, tmp_path):
    done = install({".venv/bin/python": PYTHON.format(version="3.11")})
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert f"needs Python {WANTED}" in line
    assert (tmp_path / ".venv/bin/python").exists()


def test_gpu_runs_the_source_with_the_python_that_is_there_and_names_what_it_lacks(tmp_path):
    """That Python has absl alone."""
    (tmp_path / "absl").symlink_to(absl.__path__[0])
    (python := tmp_path / "python").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"')
    python.chmod(0o755)
    environment = os.environ | {"PYTHON": str(python), "PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        [REPOSITORY / "run.sh", "gpu"], env=environment, capture_output=True, text=True
    )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "lacks torch, jax" in line
