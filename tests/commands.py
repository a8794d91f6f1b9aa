"""Runs the real commands, as a user would, on a tiny network."""

import json
import multiprocessing
import os
import re
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

REPOSITORY = Path(__file__).parents[1]
_AS_VERBS = ("try", "fit", "add", "remove", "search")
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["flax.linen", "optax", "h5py", "scipy.spatial", "tensorboardX", "matplotlib.figure"]
)
TINY = """
from maml_pointnet.config import defaults

def get_config():
    config = defaults()
    config.update(num_points=48, k_shot=2, steps=300, meta_batch=2, meta_lr=3e-3)
    config.update(eval_every=70, checkpoint_every=45, log_every=20)
    config.model.update(stem=(16,), trunk=(16, 64), head=(32,), tnets=False, dropout=0.05)
    config.augment.noise = 0.01
    config.evaluation.update(validation_episodes=20, test_episodes=101)
    return config
"""
FAST = f"""
import runpy

def get_config():
    config = runpy.run_path({str(REPOSITORY / "configs" / "fast.py")!r})["get_config"]()
    config.update(num_points=64, k_shot=2, steps=130, eval_every=60, checkpoint_every=60)
    config.local.update(radii=(0.2,), hidden=32, features=96, training_points=32)
    config.pretrain.update(steps=100, batch=16)
    config.whitening.update(rank=16, clouds=256)
    config.evaluation.update(validation_episodes=50, test_episodes=100)
    config.log_every = 10
    return config
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def after(statement):
    """Python's arguments to run `statement`, then become the Python of the arguments that follow.

    Unlike `preexec_fn`, this runs no Python in a fork of a process that has JAX's threads.
    """
    restart = "os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"
    return "-c", f"import os, resource, signal, sys; {statement}; {restart}"


def full_disk(room):
    """A limit on file size fails writes as a full disk does."""
    return *after(f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"), "-B"


class Project:
    """A folder with a config and, where the config expects ModelNet40, synthetic shapes."""

    def __init__(self, root):
        self.root = root
        self.source = REPOSITORY
        self.data = root / "data" / "modelnet40.h5"
        (root / "tiny.py").write_text(TINY)
        (root / "fast.py").write_text(FAST)

    def start(self, command, *flags, devices=1, launcher=(), config="tiny", stdin=None):
        settings = {name.upper(): str(value) for name, value in _settings(command, devices).items()}
        return subprocess.Popen(
            [sys.executable, *launcher, "-m", *_arguments(command, flags, config)],
            cwd=self.root,
            env=os.environ | settings | {"PYTHONPATH": str(self.source)},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, command, *flags, status=0, devices=1, launcher=(), config="tiny"):
        """Runs to the end. If it can, it forks a process that has the libraries loaded already."""
        if launcher or command == "sweep":
            options = {"devices": devices, "launcher": launcher, "config": config}
            return finish(self.start(command, *flags, **options), status)
        arguments = _arguments(command, flags, config)
        with tempfile.TemporaryDirectory() as name:
            outputs = Path(name, "stdout"), Path(name, "stderr")
            how = arguments, self.root, dict(os.environ), _settings(command, devices), outputs
            (process := _FORKS.Process(target=_become, args=how)).start()
            process.join(240)
            process.kill()
            return _checked(arguments, process.exitcode, status, *map(Path.read_text, outputs))

    def train(self, *flags, **options):
        return self.run("train", *flags, **options)


def finish(process, status=0):
    try:
        stdout, stderr = process.communicate(timeout=240)
    finally:
        process.kill()
    return _checked(process.args, process.returncode, status, stdout, stderr)


def _checked(arguments, found, status, stdout, stderr):
    assert found == status, stderr
    assert "Traceback" not in stderr, stderr
    return subprocess.CompletedProcess(arguments, status, stdout, stderr)


def _arguments(command, flags, config):
    config = [f"--config={config}.py"] if command in ("train", "demo") else []
    module = ["maml_pointnet", command] if command in _AS_VERBS else [f"maml_pointnet.{command}"]
    return [*module, *config, *map(str, flags)]


def _settings(command, devices):
    # Tiny networks spend their time compiling, and the bundled one running.
    return {
        "jax_platforms": "cpu",
        "jax_disable_most_optimizations": command not in ("predict", *_AS_VERBS),
        "jax_num_cpu_devices": devices,
    }


def _become(arguments, folder, environment, settings, outputs):
    """Does what `python -m` does, in a fork."""
    import jax

    os.chdir(folder)
    os.environ.update(environment, GLIBC_TUNABLES="")  # or the command would restart itself
    for name, value in settings.items():
        jax.config.update(name, value)
    jax.config.update("jax_dump_ir_to", environment.get("JAX_DUMP_IR_TO", ""))
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = arguments
    runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)


def wait_for_step(process, workdir, step):
    deadline = time.monotonic() + 240
    while not any(line["step"] >= step for line in metrics(workdir)):
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def metrics(workdir):
    path = workdir / "metrics.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def results(workdir):
    return json.loads((workdir / "results.json").read_text())


def arrays(workdir, name="latest"):
    with np.load(workdir / "checkpoints" / f"{name}.npz") as file:
        return {key: file[key] for key in file if key != "notes.json"}


def contents(workdir):
    return {path: path.read_bytes() for path in workdir.rglob("*") if path.is_file()}
