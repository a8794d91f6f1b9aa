import json
import logging
import pickle

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier
from sklearn.model_selection import LeaveOneOut, cross_val_predict, cross_val_score

from data_prep import clouds
from maml_pointnet import FewShotClassifier, UserError
from maml_pointnet.runs import model
from tests.data_prep import samples


def labelled(folder):
    paths = sorted(folder.rglob("*.off"))
    return paths, [path.stem.rpartition("_")[0] for path in paths]


@pytest.fixture(scope="module")
def fitted(parts):
    return FewShotClassifier().fit(*labelled(parts / "examples"))


@pytest.fixture(scope="module")
def scan(parts):
    """Multiples of 1/1024, which every format stores exactly."""
    return np.round(clouds.from_file(labelled(parts / "scans")[0][4])[:1500] * 1024.0) / 1024


def test_it_recognises_new_shapes(fitted, parts):
    paths, labels = labelled(parts / "scans")
    chances = fitted.predict_proba(paths)
    np.testing.assert_allclose(chances.sum(1), 1)
    np.testing.assert_array_equal(fitted.classes_[chances.argmax(1)], fitted.predict(paths))
    assert fitted.score(paths, labels) >= 14 / 15
    assert fitted.predict_proba([]).shape == (0, 5)


@given(st.integers(0, 999), st.sampled_from([1e-6, 1e-3, 1e3, 1e6]), st.floats(-1e6, 1e6))
def test_order_metric_unit_offset_and_neighbours_change_no_answer(fitted, scan, seed, unit, offset):
    rng = np.random.default_rng(seed)
    moved = (rng.permutation(scan).astype(float) + offset) * unit
    found = fitted.predict_proba([rng.normal(size=(seed + 8, 3)), moved])[1]
    np.testing.assert_allclose(found, fitted.predict_proba([scan])[0], atol=1e-4)


def test_every_format_and_either_up_axis_give_one_answer(fitted, parts, scan, tmp_path):
    files = {
        "a.npy": samples.npy(scan),
        "b.XYZ": samples.rows(scan, end="\r\n"),
        "c.csv": "\ufeffz;x;y\n" + samples.rows(scan, "{2};{0};{1}").replace(".", ","),
        "d.ply": samples.ply(scan, [], "binary_little_endian"),
        "e.off": samples.off(scan, []),
    }
    expected = fitted.predict_proba([scan] * len(files))
    found = fitted.predict_proba(sorted(samples.write(tmp_path, files).iterdir()))
    np.testing.assert_array_equal(found, expected)

    fitted.save(tmp_path / "saved")
    y_up = FewShotClassifier.load(tmp_path / "saved").set_params(up="y")
    np.testing.assert_array_equal(y_up.predict_proba([scan[:, [0, 2, 1]] * [1, 1, -1]]), found[:1])


def test_the_examples_may_have_another_up_axis(parts, scan, tmp_path):
    paths, labels = labelled(parts / "examples")
    upright = [clouds.from_file(path) for path in paths]
    expected = FewShotClassifier().fit(upright, labels).predict_proba([scan])
    classifier = FewShotClassifier(up="-z", support_up="y")
    classifier.fit([cloud[:, [0, 2, 1]] * [1, 1, -1] for cloud in upright], labels)
    classifier.save(tmp_path / "parts.npz")
    for each in (classifier, FewShotClassifier.load(tmp_path / "parts.npz")):
        np.testing.assert_allclose(each.predict_proba([scan * [1, -1, -1]]), expected, atol=1e-5)


def bolts(length, count, seed):
    """Synthetic scans of one side of a bolt."""
    rng = np.random.default_rng(seed)
    angles, heights = rng.uniform(0, np.pi, (count, 700)), rng.uniform(-6, length, (count, 700))
    radii = np.where(heights < 0, 8.5, 5)
    return list(np.stack([radii * np.cos(angles), radii * np.sin(angles), heights], axis=-1))


def test_parts_that_differ_a_little_are_told_apart():
    classifier = FewShotClassifier().fit(bolts(40, 5, 0) + bolts(50, 5, 1), [40] * 5 + [50] * 5)
    assert classifier.score(bolts(40, 10, 2) + bolts(50, 10, 3), [40] * 10 + [50] * 10) >= 0.95


def test_leave_one_out_tries_every_example_of_many_in_a_few_folds(monkeypatch):
    monkeypatch.setattr("maml_pointnet.prediction.support._FOLDS_TIMES_EXAMPLES", 1)
    labels = [20] * 8 + [50] * 3 + [20]
    classifier = FewShotClassifier().fit(bolts(20, 8, 0) + bolts(50, 4, 1), labels)
    np.testing.assert_equal(classifier.leave_one_out(), (range(12), [20] * 8 + [50] * 4))


def test_a_program_that_turns_on_float64_gets_the_same_answers(fitted, parts, scan):
    with jax.enable_x64():
        found = FewShotClassifier().fit(*labelled(parts / "examples")).predict_proba([scan])
    np.testing.assert_allclose(found, fitted.predict_proba([scan]), atol=1e-4)


def test_a_new_cloud_size_compiles_nothing(fitted, scan, caplog):
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        fitted.predict([scan[:9], scan[:700], np.tile(scan, (3, 1))])
    assert not caplog.records


def test_another_number_of_examples_compiles_nothing(scan, caplog):
    examples, labels = bolts(40, 7, 0), [0, 1] * 3 + [0]
    FewShotClassifier(size="off").fit(examples[:4], labels[:4]).predict([scan])
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        FewShotClassifier(size="off").fit(examples, labels).predict([scan])
    assert not caplog.records


def test_an_iterators_cloud_is_answered_before_the_next_is_taken(fitted, scan):
    taken = []
    answers = fitted.answers(taken.append(index) or scan for index in range(3))
    assert [len(taken) for _ in answers] == [1, 2, 3]


def test_more_examples_do_not_make_a_class_likelier(parts, scan):
    paths, labels = (column[2:5] for column in labelled(parts / "examples"))
    once = FewShotClassifier().fit(paths, labels)
    repeated = FewShotClassifier().fit(paths + 9 * paths[:1], labels + 9 * labels[:1])
    np.testing.assert_allclose(repeated.predict_proba([scan]), once.predict_proba([scan]), 1e-4)


def test_scikit_learn_takes_it_and_agrees_on_leave_one_out(parts):
    paths = labelled(parts / "examples")[0][:6]
    labels = np.array([7, 7, 2, 2, 2, 7])  # partly wrong, so that there are mistakes to agree on
    classifier = FewShotClassifier()
    assert is_classifier(classifier) and clone(classifier).get_params() == {
        "model": None,
        "up": None,
        "support_up": None,
        "columns": None,
        "size": "auto",
        "unknown": None,
        "support_scene": "no",
    }

    positions, found = classifier.fit(paths, labels).leave_one_out()

    assert positions.tolist() == list(range(6)) and (found != labels).any()
    expected = cross_val_predict(classifier, paths, labels, cv=LeaveOneOut())
    np.testing.assert_array_equal(found, expected)
    arrays = [clouds.from_file(path)[: 900 + n] for n, path in enumerate(paths)]
    assert cross_val_score(classifier, arrays, list("aaabbb"), cv=3).tolist() == [1, 1, 1]


def test_embeddings_need_no_examples(fitted, scan):
    found = FewShotClassifier().embed([scan, scan * [1, 1, 3]])
    np.testing.assert_allclose(np.linalg.norm(found, axis=1), 1, rtol=1e-5)
    np.testing.assert_array_equal(found[:1], fitted.embed([scan]))


def test_a_stranger_is_unfamiliar(fitted, parts):
    blob = np.random.default_rng(0).normal(size=(1000, 3))
    assert fitted.familiarity([blob]).tolist() == [0]
    assert np.median(fitted.familiarity(labelled(parts / "scans")[0])) > 0.25


def test_copies_of_examples_do_not_vouch_for_each_other(fitted, parts):
    (paths, labels), scans = labelled(parts / "examples"), labelled(parts / "scans")[0]
    doubled = FewShotClassifier().fit(paths + paths, labels + labels)
    np.testing.assert_array_equal(doubled.familiarity(scans), fitted.familiarity(scans))
    np.testing.assert_equal(doubled.leave_one_out(), fitted.leave_one_out())


def test_a_fitted_classifier_pickles(fitted, scan):
    copy = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(copy.predict_proba([scan]), fitted.predict_proba([scan]))


def test_a_papers_model_takes_its_own_number_of_classes_and_saves(finished, parts, tmp_path):
    (paths, labels), (scans, truth) = labelled(parts / "examples"), labelled(parts / "scans")
    classifier = FewShotClassifier(finished[0])
    with pytest.raises(UserError, match="fixed number of classes, 3"):
        classifier.fit(paths, labels)

    classifier.fit(paths[1:9], labels[1:9]).save(tmp_path / "parts.npz")

    assert classifier.score(scans[:9], truth[:9]) > 0.6
    assert len(classifier.leave_one_out()[1]) == 8
    loaded = FewShotClassifier.load(tmp_path / "parts.npz")
    for method in ("predict", "predict_proba", "embed", "familiarity"):
        np.testing.assert_array_equal(*(getattr(c, method)(scans) for c in (loaded, classifier)))


def test_each_mistake_is_named(fitted, scan, tmp_path):
    with np.load(model.BUNDLED) as file:
        arrays = dict(file)
    newer = json.loads(str(arrays["notes.json"])) | {"format_version": 99}
    np.savez(tmp_path / "newer.npz", **arrays | {"notes.json": json.dumps(newer)})
    (tmp_path / "cut.npz").write_bytes(model.BUNDLED.read_bytes()[:10_000])
    fresh = FewShotClassifier()
    for message, action in {
        "Call fit first": lambda: fresh.predict([scan]),
        "at least two classes": lambda: fresh.fit([scan, scan], ["a", "a"]),
        "as many labels": lambda: fresh.fit([scan, scan], [1, 2, 3]),
        r"(?s)absent\.ply.*cloud 1": lambda: fresh.fit(["absent.ply", np.ones((9, 3))], [0, 1]),
        r"pass \[cloud\]": lambda: fitted.predict(scan),
        "cloud 1: .*finite": lambda: fitted.predict([scan, scan * np.nan]),
        "has no examples": lambda: FewShotClassifier.load(model.BUNDLED),
        "newer release": lambda: model.load(tmp_path / "newer.npz"),
        "cut.npz is damaged": lambda: model.load(tmp_path / "cut.npz"),
    }.items():
        with pytest.raises(UserError, match=message):
            action()


def test_the_bundled_model_is_small_and_knows_its_classes():
    assert model.BUNDLED.stat().st_size < 12_000_000
    assert (model.load().config.split, len(model.load().train_classes)) == ("all", 40)
