import signal
import socket

import numpy as np
import pytest

from maml_pointnet.runtime import devices
from maml_pointnet.training.loop import train
from tests.commands import TINY, arrays, finish, metrics, results, wait_for_step
from tests.reference import relative_error

# Few steps, because training amplifies rounding; and a meta-batch that two devices cannot halve.
SHORT = ("--config.steps=6", "--config.log_every=1", "--config.meta_batch=3")
SHORT += ("--config.model.head=()",)


@pytest.fixture(scope="module")
def single(project, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("single")
    project.train(f"--workdir={workdir}", *SHORT)
    return workdir


def assert_close_to(workdir, single):
    losses = [[line["loss"] for line in metrics(run)] for run in (workdir, single)]
    np.testing.assert_allclose(*losses, rtol=1e-3)
    assert relative_error(arrays(workdir), arrays(single)) < 1e-3
    assert results(workdir)["accuracy"] == pytest.approx(results(single)["accuracy"], abs=0.01)


def start_hosts(project, *flags):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    return [
        project.start("train", *flags, f"--coordinator={address}", "--hosts=2", f"--host_index={n}")
        for n in range(2)
    ]


def test_a_run_from_two_devices_resumes_on_one(project, single, tmp_path):
    output = project.train(f"--workdir={tmp_path}", *SHORT, "--config.steps=5", devices=2)
    assert "on 2 × cpu" in output.stderr
    (tmp_path / "checkpoints" / "best.npz").unlink()  # or step 5 could be the one tested
    project.train(f"--workdir={tmp_path}", *SHORT)
    assert relative_error(arrays(tmp_path), arrays(single)) < 1e-3


def test_two_hosts_equal_one_device_and_one_of_them_writes(project, single, tmp_path):
    first, second = map(finish, start_hosts(project, f"--workdir={tmp_path}", *SHORT))
    assert "on 2 hosts" in first.stderr
    assert "accuracy" in first.stdout
    assert "accuracy" not in second.stdout + second.stderr
    assert_close_to(tmp_path, single)


def test_a_signal_to_one_host_saves_and_stops_both(project, tmp_path):
    rare = ("--config.eval_every=100000", "--config.checkpoint_every=100000")
    hosts = start_hosts(project, f"--workdir={tmp_path}", *SHORT, *rare, "--config.steps=100000")
    try:
        wait_for_step(hosts[0], tmp_path, 3)
    finally:
        hosts[1].send_signal(signal.SIGTERM)
    for host in hosts:
        finish(host, 130)
    assert arrays(tmp_path)["step"] == metrics(tmp_path)[-1]["step"]


def test_the_accelerators_schedule_gives_the_same_run(project, single, tmp_path, monkeypatch):
    """Bursts of steps, late fetches and batched tasks, here on three CPU devices."""
    monkeypatch.setattr(devices, "is_cpu", lambda: False)
    monkeypatch.setattr(devices, "_ACCELERATOR_STEPS", 4)
    monkeypatch.setattr(devices, "_ACCELERATOR_POINTS", 2000)
    namespace = {}
    exec(TINY, namespace)
    settings = namespace["get_config"]()
    settings.update(data=str(project.data), steps=6, log_every=1, meta_batch=3)
    settings.model.head = ()

    train(settings, tmp_path)

    assert_close_to(tmp_path, single)
