"""Files that release 2caced8 wrote open whole, and give the answers that it gave.

format1.tar.xz holds a data set of 60 synthetic shapes, a small run of each shipped method, an
exported model and two saved classifiers. answers.json is what that release made of them. Never
write either again with later code.
"""

import importlib
import json
import tarfile
from pathlib import Path

import jax
import numpy as np
import pytest

from data_prep import store
from maml_pointnet import FewShotClassifier, config
from maml_pointnet.data.corpus import Corpus
from maml_pointnet.evaluation.results import summary
from maml_pointnet.evaluation.stored import evaluate
from maml_pointnet.experiments.runs import find_runs
from maml_pointnet.runs import formats, model
from maml_pointnet.runs.folder import RunFolder
from maml_pointnet.runs.model import method_of
from maml_pointnet.training.checkpointer import Checkpointer
from maml_pointnet.training.step import Trainer
from tests.commands import metrics, results

HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "answers.json").read_text())
RUNS = [name for name in ANSWERS["models"] if name.startswith("runs/")]
# Proto-MAML's inner steps were unstable in that release, so only their effect may differ.
STEADIED = {"runs/fast", "model.npz", "classifier.npz"}


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    with tarfile.open(HERE / "format1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def shapes(part):
    data = store.load("shapes.h5")
    rows = ANSWERS[part]
    return list(data.points[rows, :96]), [data.class_names[label] for label in data.label[rows]]


def assert_answers(classifier, expected, name):
    queries, _ = shapes("queries")
    if classifier.up == "y":
        queries = [cloud[:, [0, 2, 1]] * [1, 1, -1] for cloud in queries]
    assert classifier.predict(queries).tolist() == expected["labels"]
    np.testing.assert_allclose(classifier.embed(queries)[:, :8], expected["features"], atol=1e-3)
    tolerance = 0.1 if name in STEADIED else 2e-3
    chances = classifier.predict_proba(queries)
    np.testing.assert_allclose(chances, expected["probabilities"], atol=tolerance)


def test_the_data_set_is_the_one_that_its_runs_recorded():
    data = store.load("shapes.h5", trim=True)
    assert (data.points.shape, len(data.class_names), data.synthetic) == ((60, 96, 3), 15, True)
    assert not data.radius.any() and not data.is_mesh.any()
    assert Corpus("shapes.h5").identity["crc32"] == results(Path("runs/fast"))["data"]["crc32"]


@pytest.mark.parametrize("name", sorted(ANSWERS["models"].keys() - {"bundled"}))
def test_a_model_gives_its_answers(name):
    classifier = FewShotClassifier(name).fit(*shapes("support"))
    assert_answers(classifier, ANSWERS["models"][name], name)


@pytest.mark.parametrize("name", ANSWERS["classifiers"])
def test_a_saved_classifier_gives_its_answers(name):
    assert_answers(FewShotClassifier.load(name), ANSWERS["classifiers"][name], name)


def test_a_saved_classifier_takes_a_new_class_and_gives_it_up():
    grown = FewShotClassifier.load("classifier.npz").partial_fit(shapes("queries")[0][:1], ["new"])
    grown.save("classifier.npz")
    shrunk = FewShotClassifier.load("classifier.npz").remove("new")
    assert_answers(shrunk, ANSWERS["classifiers"]["classifier.npz"], "classifier.npz")


@pytest.mark.parametrize("name", sorted(set(RUNS) - STEADIED))
def test_a_run_repeats_its_test(name):
    assert evaluate(Path(name))["confusion"] == results(Path(name))["confusion"]


def test_proto_maml_repeats_its_test_up_to_the_inner_steps():
    run = Path("runs/fast")
    assert evaluate(run, inner_steps=0)["accuracy"] == ANSWERS["without_inner_steps"]
    assert evaluate(run)["accuracy"] > results(run)["accuracy"] - results(run)["ci95"]


def test_the_report_reads_every_run():
    runs, faults = find_runs(Path("runs"))
    assert not faults
    assert {run.name: run.method.title for run in runs if run.figures} == {
        "n3k3": "MAML",
        "fast": "Proto-MAML",
        "protonet": "ProtoNet",
        "siamese": "Siamese",
        "untrained": "untrained features",
        "scratch": "from scratch",
        "supervised": "supervised",
    }
    assert max(len(run.stored) for run in runs) == len([*Path("runs/fast/evaluations").iterdir()])


def test_a_run_trains_on(project, tmp_path):
    workdir = tmp_path / "runs" / "fast"
    before = metrics(workdir)
    (tmp_path / "stored.py").write_text(
        "from pathlib import Path\nfrom maml_pointnet.runs.folder import RunFolder\n"
        f"def get_config(): return RunFolder(Path({str(workdir)!r})).read()[0]"
    )
    flags = f"--workdir={workdir}", f"--config.data={tmp_path / 'shapes.h5'}", "--config.steps=40"
    output = project.train(*flags, config=tmp_path / "stored")
    assert "Steps 31 to 40 train only the head" in output.stderr
    assert metrics(workdir)[: len(before)] == before
    assert results(workdir)["steps"] == 40


@pytest.mark.parametrize("name", RUNS)
def test_a_runs_state_is_whole(name):
    folder = RunFolder(Path(name))
    settings, record = folder.read()
    trainer = Trainer(method_of(settings), len(record["train_classes"]))
    assert (
        Checkpointer(folder, jax.eval_shape(trainer.initial_state)).resumed.step == settings.steps
    )


def test_other_defaults_change_no_stored_model(monkeypatch):
    """All files of that release lack `precision`."""
    before = [config.flatten(model.load(name).config) for name in (None, "runs/n3k3", "model.npz")]
    changed = config.defaults()
    changed.update(min_max=True, precision="bfloat16", weight_decay=0.5)
    monkeypatch.setattr(config, "defaults", lambda: changed)
    importlib.reload(formats)

    after = [config.flatten(model.load(name).config) for name in (None, "runs/n3k3", "model.npz")]

    assert after == before
    assert {(c["min_max"], c["precision"]) for c in after} == {(False, "float32")}


def test_every_setting_has_a_value_for_files_that_lack_it():
    """If this fails, add the new setting to runs/when_absent.json."""
    migrated = formats.migrate({"format_version": 1, "config": {}}, "a file")["config"]
    assert config.flatten(migrated).keys() == config.flatten(config.defaults()).keys()


@pytest.mark.parametrize("name", ["protonet", "untrained"])
def test_a_stored_protonet_is_a_run_of_todays_config(name):
    stored, shipped = RunFolder(Path("runs", name)).read()[0], config.shipped(name)
    assert (stored.method, stored.pretrain.loss) == ("protonet", shipped.pretrain.loss)
    assert (shipped.method, shipped.inner_steps) == ("protonet", stored.inner_steps)


def test_a_finished_run_still_prints_its_result():
    assert "accuracy: " in summary(RunFolder(Path("runs/n3k3")).results())
