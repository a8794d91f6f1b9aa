import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.neighbors import NearestCentroid

from data_prep import clouds, store
from data_prep.sampling import Sampling
from maml_pointnet import FewShotClassifier
from maml_pointnet.data.corpus import Corpus
from maml_pointnet.data.episodes import Sampler
from maml_pointnet.evaluation import evaluator as protocols
from maml_pointnet.evaluation.evaluator import Evaluator
from maml_pointnet.evaluation.metrics import Score
from maml_pointnet.methods.interface import Method
from maml_pointnet.runs import model
from tests.commands import results
from tests.reference import on_features


class NearestExtent(Method):
    def adapt(self, params, support):
        return support.inputs.points.max(1).reshape(3, 2, 3).mean(1)

    def predict(self, params, means, queries):
        return -jnp.square(queries.points.max(1)[:, None] - means).sum(-1)


def evaluator(points):
    task = {"k_shot": 2, "n_query": 4, "num_points": points, "evaluation__seed": 5}
    return Evaluator(on_features(NearestExtent, **task))


def test_accuracies_agree_with_scikit_learn(project):
    sampler = Sampler(3, 2, 4, 64)
    corpus = Corpus(project.data)
    pool = corpus.pool(corpus.data.label < 9)

    found = evaluator(64).episodes({}, pool, 20).accuracies()

    expected, draw = [], jax.jit(sampler.episode)
    for index in range(20):
        key = jax.random.fold_in(jax.random.key(5), index)
        support, query = jax.device_get(draw(pool, key))
        nearest = NearestCentroid().fit(support.inputs.points.max(1), support.labels)
        expected.append(nearest.score(query.inputs.points.max(1), query.labels))
    np.testing.assert_allclose(found, expected)
    assert Score.of(found) == pytest.approx((np.mean(expected), 1.96 * stats.sem(expected)))


def test_one_support_set_answers_all_the_query_sets(project):
    corpus = Corpus(project.data)

    found = evaluator(2500).episodes({}, corpus.pool(corpus.data.label < 9), 7, "one_support")

    extents = corpus.data.points.max(1)
    nearest = NearestCentroid().fit(extents[found.support[0].ravel()], np.arange(3).repeat(2))
    expected = [nearest.predict(extents[queries]) for queries in found.queries]
    np.testing.assert_array_equal(found.logits.argmax(-1), expected)


def test_the_confusion_matrix_and_the_example_are_of_the_true_classes(project, finished):
    result, data = results(finished[0]), store.load(project.data)
    counts = np.array(result["confusion"]["counts"])
    assert result["confusion"]["classes"] == result["classes"]
    assert counts.sum() == 101 * 3 * 2
    assert counts.trace() / counts.sum() == pytest.approx(result["accuracy"])

    example = result["example"]
    for support, queries in zip(example["support"], example["queries"], strict=True):
        assert len({data.label[data.ids.index(name)] for name in support + queries}) == 1
    assert example["found"] != [[0, 0], [1, 1], [2, 2]]


def test_another_data_set_is_evaluated_whole_and_seen_classes_are_named(
    project, finished, tmp_path
):
    data = store.load(project.data)
    names = {0: "new", 2: data.class_names[2].upper(), 3: data.class_names[3], 5: "other"}
    shapes = [
        store.Shape(points[:100], names[label], id)
        for points, label, id in zip(data.points, data.label, data.ids, strict=True)
        if label in names
    ]
    store.write(tmp_path / "other.h5", shapes, source="other", synthetic=True)

    output = project.run(
        "evaluate",
        f"--workdir={finished[0]}",
        f"--data={tmp_path / 'other.h5'}",
        f"--out={tmp_path / 'results.json'}",
        *("--k_shot=1", "--n_query=5", "--episodes=7"),
    )

    result = results(tmp_path)
    assert result["classes"] == sorted(names.values())
    assert result["seen_classes"] == sorted([names[2], names[3]])
    assert (result["k_shot"], result["n_query"], result["episodes"]) == (1, 5, 7)
    assert "was trained on" in output.stdout


def test_the_initial_checkpoint_is_a_run_of_no_steps(project, finished, tmp_path):
    project.train(f"--workdir={tmp_path / 'run'}", "--config.steps=0")
    out = f"--out={tmp_path / 'results.json'}"
    project.run("evaluate", f"--workdir={finished[0]}", "--checkpoint=initial", out)
    assert results(tmp_path)["accuracy"] == results(tmp_path / "run")["accuracy"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--n_way=5", "fixed number of classes, 3"),
        ("--k_shot=20", "needs 22 shapes"),
        ("--protocol=classes", "needs a supervised model"),
        ("--episodes=0", "at least 1"),
        ("--workdir=absent", "not a run folder"),
    ],
)
def test_a_mistake_gets_a_message(project, finished, flag, message):
    assert message in project.run("evaluate", f"--workdir={finished[0]}", flag, status=1).stderr


@pytest.mark.parametrize("which", ["bundled", "maml"])
def test_an_episode_gets_the_probabilities_that_a_user_would(project, finished, tmp_path, which):
    source, stored = finished[0] if which == "maml" else None, store.load(project.data)
    trained = model.load(source)
    shapes = (
        store.Shape(clouds.from_array(points[:48], Sampling(), name), str(label), name, radius=1)
        for points, label, name in zip(stored.points[:40], stored.label, stored.ids, strict=False)
    )
    store.write(tmp_path / "small.h5", shapes, source="small", synthetic=True)
    corpus = Corpus(tmp_path / "small.h5")
    data, pool = corpus.data, corpus.pool(corpus.data.label >= 0)

    found = Evaluator(trained.method).episodes(trained.params, pool, 2)

    for logits, support, queries in zip(found.logits, found.support, found.queries, strict=True):
        labels = np.indices(support.shape)[0].ravel()
        classifier = FewShotClassifier(source).fit(data.points[support.ravel()], labels)
        expected = softmax(logits / trained.temperature, axis=1)
        np.testing.assert_allclose(
            classifier.predict_proba(data.points[queries]), expected, atol=2e-3
        )


def test_only_the_shapes_that_are_drawn_are_embedded(project, monkeypatch):
    class Extents(NearestExtent):
        embeds = True

        def embed(self, params, clouds):
            return clouds.points.max(1)

        def adapt(self, params, support):
            return support.inputs.reshape(3, 2, 3).mean(1)

        def predict(self, params, means, queries):
            return -jnp.square(queries[:, None] - means).sum(-1)

    corpus = Corpus(project.data)
    pool, counts, each = corpus.pool(corpus.data.label >= 0), [], protocols._each
    monkeypatch.setattr(protocols, "_each", lambda *a: counts.append(len(a[2])) or each(*a))
    task = {"k_shot": 2, "n_query": 4, "num_points": 2500, "evaluation__seed": 5}

    found = Evaluator(on_features(Extents, **task)).episodes({}, pool, 3)

    assert counts[0] == len(np.union1d(found.support, found.queries)) <= 3 * 18
    np.testing.assert_allclose(found.logits, evaluator(2500).episodes({}, pool, 3).logits, 1e-5)
