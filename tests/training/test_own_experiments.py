"""A researcher's own split, code, starting model and episodes, through the real commands."""

import dataclasses
import json
import shlex

import jax
import numpy as np
import pytest

from data_prep import store
from data_prep.errors import UserError
from maml_pointnet import config
from maml_pointnet.data.splits import split_of
from maml_pointnet.evaluation import episode_files
from maml_pointnet.evaluation.stored import evaluate
from maml_pointnet.runs import model
from maml_pointnet.training.start import resolved, start_of, started
from tests.commands import arrays, metrics, results

OUTSIDE = """
import pathlib
import flax.linen as nn
import jax
from maml_pointnet.methods.embedding import Embedding

pathlib.Path(__file__).with_suffix(".imported").touch()

class Extremes(nn.Module):
    @nn.compact
    def __call__(self, points, mask):
        return nn.Dense(16)(points).max(1, where=mask[..., None], initial=-9), 0.0

class Nearest(Embedding):
    def adapt(self, params, support):
        return jax.nn.one_hot(support.labels, self.way).T @ support.inputs

    def predict(self, params, sums, queries):
        return 9 * queries @ sums.T
"""


@pytest.fixture(scope="module")
def data(project):
    return store.load(project.data)


def test_outside_code_trains_on_a_listed_split_and_its_episodes_replay(
    project, data, finished, tmp_path
):
    names, marker = data.class_names, project.root / "outside.imported"
    parts = {
        "train": names[1:5],
        "test": names[0:20:5],
    }  # those are the other run's test classes too
    (tmp_path / "parts.json").write_text(json.dumps(parts))
    (project.root / "outside.py").write_text(OUTSIDE)
    run, saved = f"--workdir={tmp_path / 'run'}", tmp_path / "episodes.json"
    code = "--config.method=outside:Nearest", "--config.backbone=outside:Extremes"

    output = project.train(
        run, *code, f"--config.split={tmp_path / 'parts.json'}", "--config.steps=3"
    )

    (tmp_path / "parts.json").unlink()
    marker.unlink()
    assert code[0] in project.run("evaluate", run, status=1).stderr and not marker.exists()
    again = shlex.split(output.stdout.splitlines()[-1])[2:]
    project.run(
        "evaluate", *again, f"--save_episodes={saved}", f"--out={tmp_path / 'results.json'}"
    )
    ours = results(tmp_path)
    assert ours["accuracy"] == results(tmp_path / "run")["accuracy"] > 0.5
    assert ours["classes"] == list(parts["test"])

    flags = f"--load_episodes={saved}", f"--out={tmp_path / 'results.json'}"
    project.run("evaluate", f"--workdir={finished[0]}", *flags)
    theirs, episodes = results(tmp_path), json.loads(saved.read_text())["episodes"]
    assert (theirs["episodes"], theirs["shapes"]) == (ours["episodes"], ours["shapes"])
    example = theirs["example"]
    assert {part: example[part] for part in episodes[0]} == episodes[example["episode"]]


def test_fine_tuning_keeps_the_start_if_no_step_beats_it(project, finished, tmp_path):
    source, run = tmp_path / "source.npz", tmp_path / "run"
    dataclasses.replace(model.load(finished[0]), temperature=7.0).save(source)
    flags = f"--workdir={run}", f"--config.init_from={source}", "--config.meta_lr=0.5"
    refused = project.train(*flags, "--config.model.head=(8,)", status=1)
    assert "has model.head=(32,). Set the same" in refused.stderr

    output = project.train(*flags, "--config.steps=2")

    first, last = (line["validation_accuracy"] for line in metrics(run))
    assert first == results(finished[0])["validation_accuracy"] > last
    np.testing.assert_equal(arrays(run, "best"), arrays(finished[0], "best"))
    assert (results(run)["step"], results(run)["temperature"]) == (0, 7.0)
    assert "the model is unchanged" in output.stderr

    source.unlink()
    np.testing.assert_equal(model.load(run, "initial").params, model.load(finished[0]).params)
    assert "Resuming at step 2" in project.train(*flags, "--config.steps=3").stderr


def test_the_fine_tuning_config_takes_the_bundled_model_and_knows_what_that_saw():
    settings, bundled = resolved(config.shipped("finetune")), model.load()
    fresh = jax.eval_shape(lambda: model.initial_params(model.method_of(settings), 3))
    params = started(settings, fresh)
    np.testing.assert_equal(params["backbone"], bundled.params["backbone"])
    assert params["classes"] is fresh["classes"] and "chair" in settings.classes.earlier
    with pytest.raises(UserError, match="has backbone=local"):
        start_of(config.from_flat(config.flatten(settings) | {"backbone": "hybrid"}))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"train": ["bowl"], "test": ["bowl"]}, "'bowl' in both train and test"),
        ({"train": ["bowll"]}, "lacks. Did you mean bowl"),
        ({"train": ["bowl"], "val": []}, "has a part 'val'"),
        ({"train": [], "test": ["bowl"]}, 'no classes in "train"'),
        ({"train": "bowl"}, "must hold lists"),
    ],
)
def test_a_bad_split_is_refused(data, parts, message, tmp_path):
    (path := tmp_path / "parts.json").write_text(json.dumps(parts), "utf-8-sig")
    settings = config.defaults()
    settings.split = str(path)
    with pytest.raises(UserError, match=message):
        split_of(resolved(settings), data)


def test_a_run_resumes_without_its_splits_file(tmp_path):
    (path := tmp_path / "parts.json").write_text('{"train": ["b", "a"], "test": ["c"]}')
    settings = config.defaults()
    settings.split = str(path)
    stored = resolved(settings)
    path.unlink()
    assert resolved(settings, stored).to_json() == stored.to_json()
    assert stored.classes.train == ("a", "b")


def test_replayed_episodes_give_the_figure_that_they_were_saved_with(finished, tmp_path):
    saved = evaluate(finished[0], seed=3, save_episodes=tmp_path / "a.json")
    loaded = evaluate(finished[0], load_episodes=tmp_path / "a.json")
    for figure in ("accuracy", "calibration_error", "episode_seed"):
        assert loaded[figure] == saved[figure]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[0, 1], [8, 16]], "mixes '.+' into"),
        ([[0, 0], [8, 9]], "repeats the shape '"),
        ([[0, 1], [2, 3]], "repeats the class '"),
        ([[0, 1], [24, 25]], "not in it"),
    ],
)
def test_episodes_that_would_flatter_a_model_are_refused(data, rows, message, tmp_path):
    episode_files.save(tmp_path / "a.json", np.array([rows]), 1, data)
    with pytest.raises(UserError, match=message):
        episode_files.load(tmp_path / "a.json", data, data.label < 3, "it")
