"""A tiny sweep, through the real command, and what it leaves."""

import csv
import itertools
import json
import os
import shutil
import signal
import sys
import threading
import time

import jax
import numpy as np
import pytest
from matplotlib.image import imread
from sklearn import metrics

from data_prep import store
from data_prep.errors import UserError
from maml_pointnet import learner, model
from maml_pointnet.data.episodes import Clouds
from maml_pointnet.data.splits import split_shapes
from maml_pointnet.evaluation.stored import evaluate
from maml_pointnet.sweeping.plan import Plan
from maml_pointnet.sweeping.runner import Job, run_jobs
from tests import commands

SETTINGS = {
    "steps": 150,
    "num_points": 64,
    "cycle.steps": 150,
    "model.stem": (16,),
    "model.trunk": (16, 64),
    "model.head": (32,),
    "model.tnets": False,
    "local.radii": (0.2,),
    "scratch.steps": 8,
    "scratch.lr": 0.01,
    "evaluation.validation_episodes": 10,
    "evaluation.test_episodes": 30,
}
# n5k7 fails, since no class has 14 shapes.
RUNS = ["siamese", "scratch", "n5k7", "supervised"]


def sweep(project, status):
    flags = [f"--config.{key}={value}" for key, value in SETTINGS.items()]
    flags += ["--quick", "--folds=1", f"--only={','.join(RUNS)}", "--shapenet=part"]
    return project.run("sweep", *flags, status=status)


@pytest.fixture(scope="module")
def swept(project):
    """Its ShapeNet is three synthetic classes in ShapeNet's layout, which it prepares itself."""
    data = store.load(project.data)
    for label, synset in enumerate(("02691156", "03001627", "04379243")):
        folder = project.root / "part" / synset / "points"
        folder.mkdir(parents=True)
        for shape in np.flatnonzero(data.label == 5 * label + 1):
            np.savetxt(folder / f"{shape}.pts", data.points[shape, :99, [0, 2, 1]].T)
    return project.root / "runs" / "quick", sweep(project, status=1)


def test_the_sweep_plans_first_survives_a_failure_and_reports(swept):
    workdir, output = swept
    assert output.stdout.index("In all, about") < output.stdout.index("report.html")
    assert "fold1/n5k7: an episode needs 14 shapes" in output.stderr.split("error:")[-1]
    with (workdir / "report-tables.csv").open(encoding="utf-8-sig") as file:
        rows = {(row["table"], row["method"], row["row"]): row for row in csv.DictReader(file)}

    row = rows["Table 2: test classes, disjoint tasks", "Siamese (shortened, modified)", "5×2"]
    direct = evaluate(workdir / "fold1/siamese", protocol="disjoint", n_way=5, k_shot=2, n_query=2)
    assert (row["value"], row["ci95"]) == tuple(
        f"{100 * direct[k]:.1f}" for k in ("accuracy", "ci95")
    )
    assert direct["shapes"] == 20 * direct["episodes"] == 20 * int(row["episodes"])
    assert (row["steps"], row["points"], row["split"]) == ("150", "64", "paper:1")
    assert (row["data"], row["run"]) == ("synthetic", "shortened, modified")
    for form in ("one support set with 100 query sets", "100 tasks with new classes each"):
        for method in ("Siamese (shortened, modified)", "from scratch (shortened, modified)"):
            assert float(rows[f"Table 1: transfer, {form}", method, "3×3"]["value"]) > 50


def test_a_second_sweep_leaves_finished_runs_alone(project, swept):
    workdir, _ = swept
    before = commands.contents(workdir / "fold1")
    output = sweep(project, status=1)
    assert "1 of 4 runs to do" in output.stdout
    assert commands.contents(workdir / "fold1") == before


def test_the_plan_sees_what_is_missing_or_stale(project, swept, tmp_path):
    workdir = shutil.copytree(swept[0], tmp_path / "copy")
    (workdir / "fold1/siamese/evaluations/3x1-test-random.json").unlink()

    def remaining(name="shapenet.h5", **changes):
        transfer = project.data.with_name(name)
        settings = SETTINGS | {"data": str(project.data)} | changes
        (work,) = Plan(workdir, transfer, settings, ["1"], ["siamese"], True).remaining()
        return work.conflict or work.step, [question.name for question in work.questions]

    assert remaining() == (None, ["3x1-test-random"])
    assert len(remaining(project.data.name)[1]) == 1 + 6
    assert remaining(steps=200)[0] == 150
    assert "seed was 0 and is now 1" in remaining(seed=1)[0]


def test_the_supervised_figures_equal_scikit_learns(project, swept):
    workdir, data = swept[0] / "supervised", store.load(project.data)
    found = evaluate(workdir, num_points=2500)
    trained, test = model.load(workdir), split_shapes("official", data).test
    classify = jax.jit(learner.build(trained.config)[1].classify)
    clouds = Clouds(data.points[test], np.ones(data.points[test].shape[:2], bool))
    true, predicted = data.label[test], np.argmax(classify(trained.params, clouds), axis=1)

    assert found["confusion"]["counts"] == metrics.confusion_matrix(true, predicted).tolist()
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(true, predicted))
    assert found["mcc"] == pytest.approx(metrics.matthews_corrcoef(true, predicted))
    recalls = metrics.recall_score(true, predicted, average=None)
    assert found["class_accuracy"] == pytest.approx(
        dict(zip(data.class_names, recalls, strict=True))
    )
    assert found["mean_class_accuracy"] == pytest.approx(recalls.mean())
    assert commands.results(workdir)["accuracy"] > 0.4  # of 40 classes


def test_a_supervised_model_is_not_scored_on_its_training_shapes(project, swept, tmp_path):
    model.load(swept[0] / "supervised").save(tmp_path / "model.npz")
    found = evaluate(tmp_path / "model.npz", data=project.data)
    assert found["confusion"] == commands.results(swept[0] / "supervised")["confusion"]


def test_a_supervised_model_predicts_without_examples(project, swept, parts, tmp_path):
    flags = f"--workdir={swept[0] / 'supervised'}", f"--plot={tmp_path / 'a.png'}"
    rows = list(csv.DictReader(project.run("predict", *flags, parts / "all").stdout.splitlines()))
    assert np.mean([f"/{row['label']}/" in row["file"] for row in rows]) > 0.4
    assert (tmp_path / "a.png").exists()


def test_a_mistyped_setting_gets_a_message(project):
    assert "stpes" in project.run("sweep", "--config.stpes=3", status=1).stderr


def test_a_supervised_model_finds_its_classes_by_name_or_takes_episodes(project, swept):
    workdir, other = swept[0] / "supervised", project.data.with_name("shapenet.h5")
    found = evaluate(workdir, data=other)
    assert (found["n_way"], list(found["class_accuracy"])) == (40, ["airplane", "chair", "table"])
    found = evaluate(workdir, data=other, k_shot=2)
    assert (found["protocol"], found["n_way"]) == ("random", 3)
    assert found["accuracy"] > 0.6


def test_any_model_draws_critical_points(project, swept, parts, tmp_path):
    scan, out = next((parts / "scans").iterdir()), f"--out={tmp_path / 'a.png'}"
    adapting = f"--workdir={swept[0] / 'fold1/scratch'}"
    assert "--support=DIR" in project.run("critical", adapting, out, scan, status=1).stderr
    output = project.run("critical", adapting, f"--support={parts / 'examples'}", out, scan)
    assert output.stdout.endswith(" of 64 points are critical\n")
    red, _, blue, _ = imread(tmp_path / "a.png").T
    assert (red > blue + 0.3).any()


def test_overrides_reach_every_run_but_leave_the_baselines_what_they_are(tmp_path):
    changes = {"steps": 86, "inner_steps": 3, "seed": 9}
    runs = {
        r.name: r.config for r in Plan(tmp_path, tmp_path, changes, ["0", "3"], None, True).runs
    }
    assert len(runs) == 2 * 15 + 2
    assert {config.seed for config in runs.values()} == {9}
    assert (runs["fold3/n5k2"].split, runs["fold3/n5k2"].steps) == ("paper:3", 86)
    assert (runs["fold0/fast"].pretrain.steps, runs["fold0/siamese"].cycle.steps) == (80, 86)
    assert runs["fold0/untrained"].steps == runs["fold0/scratch"].steps == 0
    assert runs["fold0/protonet"].inner_steps == 0


@pytest.mark.parametrize(
    ("changes", "folds", "only", "message"),
    [
        ({}, ["5"], None, "0 to 4"),
        ({}, ["0"], ["n4k4"], "n4k4"),
        ({"n_way": 4}, ["0"], None, "n_way"),
    ],
)
def test_a_plan_that_cannot_work_is_refused(tmp_path, changes, folds, only, message):
    with pytest.raises(UserError, match=message):
        Plan(tmp_path, tmp_path, changes, folds, only, False)


def job(tmp_path, name, code):
    imports = "import json, os, pathlib, signal, sys, time\n"
    return Job(name, [[sys.executable, "-c", imports + code]], tmp_path / f"{name}.log")


def test_each_gpu_takes_one_job_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    code = "t = time.time(); time.sleep(0.1); print(json.dumps([os.environ[{!r}], t, time.time()]))"
    jobs = [job(tmp_path, str(n), code.format("CUDA_VISIBLE_DEVICES")) for n in range(5)]
    jobs.insert(1, job(tmp_path, "killed", "os.kill(os.getpid(), 9)"))

    assert list(run_jobs(jobs, gpus=2)) == ["killed"]

    spans = sorted(json.loads((tmp_path / f"{n}.log").read_text()) for n in range(5))
    assert {gpu for gpu, _, _ in spans} == {"4", "7"}
    assert all(a[0] != b[0] or a[2] <= b[1] for a, b in itertools.pairwise(spans))


def test_a_signal_lets_the_running_job_save_and_starts_no_other(tmp_path):
    code = "signal.signal(15, lambda *_: (time.sleep(0.2), sys.exit('saved')))\n"
    jobs = [job(tmp_path, name, code + "print('up', flush=True); time.sleep(60)") for name in "ab"]

    def stop():
        while not (jobs[0].log.exists() and jobs[0].log.read_text()):
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        run_jobs(jobs, gpus=0)
    assert jobs[0].log.read_text().split() == ["up", "saved"]
    assert not jobs[1].log.exists()
