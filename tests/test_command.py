"""The one command's help and its messages."""

import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from maml_pointnet import config
from maml_pointnet.__main__ import VERBS


def run(*arguments):
    command = [Path(sys.executable).with_name("maml-pointnet"), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("verb", VERBS)
def test_each_verbs_help_has_an_example_and_no_librarys_flags(verb):
    done = run(verb, "-h")
    assert done.returncode == 0 and f"\n    maml-pointnet {verb}" in done.stdout
    listed = re.findall(r"^  --(\w+)", done.stdout, re.M)
    assert len(listed) < (22 if verb == "evaluate" else 20)
    assert not {"logtostderr", "pdb", "flagfile", "helpfull"} & {*listed}
    assert {*re.findall(rf"maml-pointnet {verb} .*--(\w+)", done.stdout)} <= {*listed}


def test_the_version_the_verbs_and_slips():
    assert run("--version").stdout == f"maml-pointnet {metadata.version('maml-pointnet')}\n"
    assert all(f"\n  {verb} " in run("--help").stdout for verb in ("try", "predict", "demo"))
    listed = run("train", "-h").stdout
    assert all(name.rpartition(".")[2] in listed for name in config.flatten(config.defaults()))
    assert "--release" in run("prepare", "modelnet40", "--help").stdout
    for cause, arguments in {
        "Did you mean predict?": ["predcit"],
        "scene": ["predict", "--scne", "a.ply"],
        "num_points": ["train", "--config=configs/n3k3.py", "--config.num_pionts=9"],
        "dropout": ["train", "--config=configs/n3k3.py", "--config.model.dropuot=0.1"],
        "_ between": ["train", "--config=configs/n3k3.py", "--config.k-shot=1"],
        "--config.steps": ["train", "--config=configs/n3k3.py", "--steps=5"],
        "is (0,).": [
            "train",
            "--config=configs/n3k3.py",
            "--config.model.head=(4,)",
            "--config.model.head=(0,)",
        ],
        "Add --scene": ["predict", "--ply=out", "a.ply"],
        "add parts.npz nut": ["add", "parts.npz"],
    }.items():
        done = run(*arguments)
        (line,) = done.stderr.splitlines()
        assert done.returncode == 1 and line.startswith("error: ") and cause in line
