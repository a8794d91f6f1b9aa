import shutil
import signal

import numpy as np
import pytest

from data_prep.errors import UserError
from maml_pointnet import config
from maml_pointnet.runs.folder import RunFolder
from tests.commands import arrays, contents, finish, full_disk, metrics, results, wait_for_step


def assert_same_run(workdir, expected):
    for name in ("latest", "best"):
        np.testing.assert_equal(arrays(workdir, name), arrays(expected, name))
    untimed = [[line | {"seconds": 0} for line in metrics(run)] for run in (workdir, expected)]
    assert untimed[0] == untimed[1]
    assert results(workdir)["accuracy"] == results(expected)["accuracy"]


def test_a_run_stopped_in_every_way_ends_bit_for_bit_the_same(project, finished, tmp_path):
    flag = f"--workdir={tmp_path}"
    stops = [(20, signal.SIGINT, 130), (100, signal.SIGKILL, -9), (160, signal.SIGTERM, 130)]
    for step, number, status in stops:
        process = project.start("train", flag)
        wait_for_step(process, tmp_path, step)
        process.send_signal(number)
        output = finish(process, status)
        if number != signal.SIGKILL:
            assert arrays(tmp_path)["step"] >= step
            assert f"Stopped at step {arrays(tmp_path)['step']}" in output.stderr
    with (tmp_path / "metrics.jsonl").open("a") as log:
        log.write('{"step": 9')
    (tmp_path / "checkpoints" / ".latest.npz.1.partial").write_bytes(b"PK")

    assert "Resuming at step" in project.train(flag).stderr

    assert_same_run(tmp_path, finished[0])
    assert not list(tmp_path.rglob("*.partial"))


def test_a_full_disk_loses_nothing_and_more_steps_continue_a_run(project, finished, tmp_path):
    flag = f"--workdir={tmp_path}"
    project.train(flag, "--config.steps=140")
    saved = arrays(tmp_path)

    output = project.train(flag, status=1, launcher=full_disk(20_000))
    assert "cannot write" in output.stderr
    np.testing.assert_equal(arrays(tmp_path), saved)

    project.train(flag)
    assert_same_run(tmp_path, finished[0])


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.inner_lr=0.1", "inner_lr was 0.4 and is now 0.1"),
        ("--config.steps=100", "already at step 300"),
    ],
)
def test_a_changed_config_is_refused(project, finished, flag, message):
    before = contents(finished[0])
    assert message in project.train(flag, status=1).stderr
    assert contents(finished[0]) == before


def test_another_programs_files_are_left_alone(project, tmp_path):
    (tmp_path / "metrics.jsonl").write_text("theirs")
    assert "another --workdir" in project.train(f"--workdir={tmp_path}", status=1).stderr
    assert (tmp_path / "metrics.jsonl").read_text() == "theirs"


def test_a_second_process_is_refused(project, finished, tmp_path):
    first = project.start("train", f"--workdir={tmp_path}")
    wait_for_step(first, tmp_path, 20)
    first.send_signal(signal.SIGSTOP)
    try:
        second = project.train(f"--workdir={tmp_path}", status=1)
    finally:
        first.send_signal(signal.SIGCONT)
        finish(first)
    assert "another process" in second.stderr
    assert_same_run(tmp_path, finished[0])


def test_a_damaged_checkpoint_is_named(project, finished, tmp_path):
    workdir = shutil.copytree(finished[0], tmp_path / "run")
    path = workdir / "checkpoints" / "latest.npz"
    data = bytearray(path.read_bytes())
    data[data.index(b"pooled/kernel") + 1000] ^= 1
    path.write_bytes(data)
    output = project.train(f"--workdir={workdir}", "--config.steps=301", status=1)
    assert "latest.npz is damaged" in output.stderr


def test_a_non_finite_loss_leaves_the_last_good_checkpoint(project, tmp_path):
    flags = ("--config.meta_lr=1e30", "--config.checkpoint_every=1", "--config.log_every=1")
    output = project.train(f"--workdir={tmp_path}", *flags, status=1)
    assert "not finite" in output.stderr
    assert all(np.isfinite(value).all() for value in arrays(tmp_path).values())
    assert all(np.isfinite(line["loss"]) for line in metrics(tmp_path))
    assert not (tmp_path / "results.json").exists()


@pytest.mark.parametrize("lost", [["latest"], ["latest", "best"]])
def test_a_run_without_its_latest_checkpoint_is_not_started_again(
    project, finished, tmp_path, lost
):
    workdir = shutil.copytree(finished[0], tmp_path / "run")
    for name in lost:
        (workdir / "checkpoints" / f"{name}.npz").unlink()
    before = contents(workdir)
    output = project.train(f"--workdir={workdir}", "--config.steps=301", status=1)
    assert "latest.npz is missing" in output.stderr
    assert contents(workdir) == before


@pytest.mark.parametrize("names", [["run.json"], ["run.json", "config.json"], ["evaluations"]])
def test_a_folder_with_another_programs_names_is_refused(tmp_path, names):
    for name in names:
        (tmp_path / name).write_text("{}")
    with pytest.raises(UserError, match="another --workdir"):
        RunFolder(tmp_path).check_compatible(config.defaults(), None)
