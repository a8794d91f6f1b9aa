"""A tiny sweep, through the real command, in a copy with docs/code.md's new method added."""

import copy
import csv
import shutil

import jax
import numpy as np
import pytest
from matplotlib.image import imread
from sklearn import metrics

from data_prep import store
from maml_pointnet import FewShotClassifier, config, methods
from maml_pointnet.data.splits import split_shapes
from maml_pointnet.evaluation.stored import evaluate
from maml_pointnet.experiments import plan
from maml_pointnet.experiments.plan import Plan
from maml_pointnet.models.backbone import Clouds
from maml_pointnet.runs import model
from tests import browser, commands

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
RUNS = ["ridge", "scratch", "n5k7", "supervised"]


@pytest.fixture(scope="module")
def project(project, tmp_path_factory):
    extended = copy.copy(project)
    extended.source = source = tmp_path_factory.mktemp("source")
    for name in ("configs", "data_prep", "maml_pointnet"):
        shutil.copytree(commands.REPOSITORY / name, source / name)
    for block in commands.blocks(commands.REPOSITORY / "docs" / "code.md", "python"):
        (source / block.split()[1]).write_text(block)
    with pytest.MonkeyPatch.context() as patch:  # so that this process sees the two files as well
        patch.setattr(
            methods, "__path__", [*methods.__path__, str(source / "maml_pointnet/methods")]
        )
        patch.setattr(config, "shipped_file", lambda name: source / "configs" / f"{name}.py")
        patch.setattr(plan, "experiments", plan.experiments.__wrapped__)
        yield extended


def sweep(project, status, runs=RUNS):
    flags = [f"--config.{key}={value}" for key, value in SETTINGS.items()]
    flags += ["--quick", "--folds=1", f"--only={','.join(runs)}", "--shapenet=part"]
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

    row = rows[
        "Synthetic shapes: test classes, disjoint tasks",
        "ridge regression (shortened, modified)",
        "5×2",
    ]
    direct = evaluate(workdir / "fold1/ridge", protocol="disjoint", n_way=5, k_shot=2, n_query=2)
    assert (row["value"], row["ci95"]) == tuple(
        f"{100 * direct[k]:.1f}" for k in ("accuracy", "ci95")
    )
    assert direct["shapes"] == 20 * direct["episodes"] == 20 * int(row["episodes"])
    assert (row["steps"], row["points"], row["split"]) == ("150", "64", "paper:1")
    assert (row["data"], row["run"]) == ("synthetic", "shortened, modified")
    for form in ("one support set with 100 query sets", "100 tasks with new classes each"):
        for method in (
            "ridge regression (shortened, modified)",
            "from scratch (shortened, modified)",
        ):
            assert float(rows[f"Table 1: transfer, {form}", method, "3×3"]["value"]) > 50


def test_the_report_draws_and_turns_its_clouds_in_a_browser(swept):
    with browser.opened(swept[0] / "report.html") as page:
        assert "ridge regression" in page.locator("table.figures").first.inner_text()
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        browser.assert_drawn_and_turns(page.locator("canvas").last)


def test_the_new_method_learns(swept):
    losses = [line["loss"] for line in commands.metrics(swept[0] / "fold1/ridge")]
    assert losses[-1] < 0.8 * losses[0]
    assert abs(commands.arrays(swept[0] / "fold1/ridge")["params/log_scale"] - np.log(10)) > 0.01


def test_the_new_method_does_not_favour_a_large_class(swept):
    noise, found = np.random.default_rng(0).normal(size=(8, 38, 64, 3)), []
    for clouds in noise:
        classifier = FewShotClassifier(swept[0] / "fold1/ridge").fit(
            clouds[:18], [0] * 2 + [1] * 16
        )
        found.append(classifier.predict_proba(clouds[18:])[:, 1].mean())
    assert np.mean(found) == pytest.approx(0.5, abs=0.15)


def test_a_second_sweep_leaves_finished_runs_alone(project, swept):
    workdir, _ = swept
    before = commands.contents(workdir / "fold1")
    output = sweep(project, status=0, runs=["ridge", "scratch"])
    assert "0 of 2 runs to do" in output.stdout
    assert commands.contents(workdir / "fold1") == before


def test_the_plan_sees_what_is_missing_or_stale(project, swept, tmp_path):
    workdir = shutil.copytree(swept[0], tmp_path / "copy")
    (workdir / "fold1/ridge/evaluations/3x1-test-random.json").unlink()

    def remaining(name="shapenet.h5", **changes):
        transfer = project.data.with_name(name)
        settings = SETTINGS | {"data": str(project.data)} | changes
        (work,) = Plan(workdir, transfer, settings, ["1"], ["ridge"], "quick").remaining()
        return work.conflict or work.step, [spec.name for spec in work.evaluations]

    assert remaining() == (None, ["3x1-test-random"])
    assert len(remaining(project.data.name)[1]) == 1 + 6
    assert remaining(steps=200)[0] == 150
    assert "seed was 0 and is now 1" in remaining(seed=1)[0]


def test_the_supervised_figures_equal_scikit_learns(project, swept):
    workdir, data = swept[0] / "supervised", store.load(project.data)
    found = evaluate(workdir, num_points=2500)
    trained, test = model.load(workdir), split_shapes("official", data).test
    classify = jax.jit(trained.method.classify)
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
