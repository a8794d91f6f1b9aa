"""What a user installs: the wheel, used from a folder outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

from tests.commands import REPOSITORY, results


def test_the_wheel_predicts_prepares_and_trains(parts, tmp_path):
    def python(*arguments, is_tiny=True):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        # As in the other tests' commands, whose compiled programs it then shares.
        environment |= {"JAX_DISABLE_MOST_OPTIMIZATIONS": str(is_tiny), "JAX_NUM_CPU_DEVICES": "1"}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    clutter = shutil.ignore_patterns("__pycache__")
    source = tmp_path / "source"
    for name in ("configs", "data_prep", "maml_pointnet"):
        shutil.copytree(REPOSITORY / name, source / name, ignore=clutter)
    expected = {
        path.relative_to(source).as_posix().replace("configs/", "maml_pointnet/configs/")
        for path in source.rglob("*.*")
    }
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, source)

    python("-m", "pip", "wheel", "--no-deps", source)

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
        wheel.extractall(tmp_path / "site")
    code = "from maml_pointnet.runs import model; print(model.BUNDLED)"
    assert "site" in python("-c", code)
    entry_points = next(tmp_path.glob("site/*/entry_points.txt")).read_text()
    assert "maml-pointnet = maml_pointnet.__main__:main" in entry_points
    python("-m", "data_prep.folder", "--source", parts / "all", "--out=data/modelnet40.h5")
    small = (
        "steps=1",
        "num_points=16",
        "model.tnets=False",
        "model.head=()",
        "model.stem=(8,)",
        "model.trunk=(8, 8)",
        "evaluation.test_episodes=2",
        "evaluation.validation_episodes=2",
    )
    overrides = (f"--config.{setting}" for setting in small)
    python("-m", "maml_pointnet.train", "--config=configs/n3k1.py", *overrides)
    assert results(tmp_path / "runs" / "n3k1")["k_shot"] == 1

    flags = f"--support={parts / 'examples'}", "--report=a.html"
    answers = python("-m", "maml_pointnet", "predict", *flags, parts / "scans", is_tiny=False)
    assert len(answers.splitlines()) == 1 + 15
