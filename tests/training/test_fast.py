"""The two-stage run of configs/fast.py, shrunk, and the model that it exports."""

import shutil
import signal

import h5py
import numpy as np
import pytest

from maml_pointnet.evaluation.stored import evaluate
from maml_pointnet.runs import model
from tests.commands import arrays, finish, metrics, results, wait_for_step


@pytest.fixture(scope="module")
def workdir(project):
    project.train(config="fast", devices=2)
    return project.root / "runs" / "fast"


def test_both_stages_learn_and_the_result_comes_from_the_second(workdir):
    loss = {line["step"]: line["loss"] for line in metrics(workdir)}
    assert loss[100] < 0.7 * loss[10]
    assert results(workdir)["step"] > 100
    assert arrays(workdir)["params/head/rate"] != 0
    assert results(workdir)["accuracy"] > evaluate(workdir, checkpoint="initial")["accuracy"]


def test_a_stopped_run_ends_the_same_whatever_the_test_classes_hold(project, workdir, tmp_path):
    with h5py.File(shutil.copy(project.data, tmp_path / "other.h5"), "r+") as file:
        for shape in np.flatnonzero(file["label"][()] % 5 == 0):
            file["points"][shape] = np.random.default_rng(shape).normal(size=(2500, 3))
    flags = (f"--workdir={tmp_path / 'run'}", f"--config.data={tmp_path / 'other.h5'}")

    for step, number, status in [(10, signal.SIGTERM, 130), (110, signal.SIGKILL, -9)]:
        process = project.start("train", *flags, config="fast", devices=2)
        wait_for_step(process, tmp_path / "run", step)
        process.send_signal(number)
        finish(process, status)
    project.train(*flags, config="fast", devices=2)

    for name in ("latest", "best"):
        np.testing.assert_equal(arrays(tmp_path / "run", name), arrays(workdir, name))


def test_an_exported_model_equals_its_run_at_any_number_of_classes(project, workdir, tmp_path):
    out = tmp_path / "model.npz"
    project.run("export", f"--workdir={workdir}", f"--out={out}")
    task = {"data": project.data, "n_way": 7, "k_shot": 1, "episodes": 9, "unseen": True}

    exported, original = evaluate(out, **task), evaluate(workdir, **task)

    assert exported | {"model": ""} == original | {"model": ""}
    assert (len(exported["classes"]), exported["seen_classes"]) == (16, [])
    assert exported["temperature"] == results(workdir)["temperature"]
    assert model.load(out).config.data == "modelnet40.h5"


def test_a_random_heading_costs_nothing_and_a_cut_does(workdir):
    accuracy = results(workdir)["accuracy"]
    assert evaluate(workdir, perturb="heading")["accuracy"] == pytest.approx(accuracy, abs=0.005)
    assert evaluate(workdir, perturb="half")["accuracy"] < accuracy - 0.03


def test_the_papers_pointnet_serves_as_the_backbone_and_learns_from_episodes(project, tmp_path):
    settings = [
        "backbone=pointnet",
        "model.tnets=False",
        "model.trunk=(16, 32)",
        "model.head=(24,)",
    ]
    settings += ["method=protonet", "pretrain.lr=0.005", "pretrain.steps=200", "steps=200"]
    settings += ["n_way=8", "eval_every=20", "evaluation.validation_episodes=3"]
    project.train(f"--workdir={tmp_path}", *(f"--config.{s}" for s in settings), config="fast")
    losses = [line["loss"] for line in metrics(tmp_path)]
    assert np.mean(losses[-5:]) < 0.8 * np.mean(losses[:2])
    assert results(tmp_path)["accuracy"] > 0.4
    best = max(metrics(tmp_path), key=lambda line: line.get("validation_accuracy", 0))
    assert results(tmp_path)["step"] == best["step"] < 200


def test_more_steps_train_the_backbone_further(project, workdir, tmp_path):
    longer = shutil.copytree(workdir, tmp_path / "run")
    flags = f"--workdir={longer}", "--config.steps=150", "--config.pretrain.steps=140"
    output = project.train(*flags, config="fast", devices=2)
    assert "Steps 131 to 140 train the backbone" in output.stderr
    assert "Steps 141 to 150 train only the head" in output.stderr
    assert (
        arrays(longer)["params/backbone/pooled"] != arrays(workdir)["params/backbone/pooled"]
    ).any()
    assert results(longer)["step"] == 150
