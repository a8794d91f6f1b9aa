"""FewShotClassifier inside scikit-learn's own tools."""

import copy
import datetime
import enum
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks
from sklearn.utils.validation import check_is_fitted

from maml_pointnet import FewShotClassifier, UserError

KINDS = np.array([0, 0, 0, 1, 1, 1])
# Synthetic rods and plates.
CLOUDS = (
    np.random.default_rng(0).uniform(size=(6, 300, 3))
    * np.array([[1, 1, 9], [9, 9, 1]])[KINDS, None]
)


class Part(enum.Enum):
    ROD, PLATE = 1, 2


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_valid_tag_types,
        estimator_checks.check_estimators_unfitted,
    ],
)
def test_it_passes_the_checks_that_need_no_table_of_features(check):
    check("FewShotClassifier", FewShotClassifier())


@pytest.mark.parametrize("routing", [False, True])
def test_a_grid_search_tunes_it_inside_a_pipeline(routing):
    pipeline = make_pipeline(FunctionTransformer(np.negative), FewShotClassifier())
    search = GridSearchCV(
        pipeline, {"fewshotclassifier__up": ["-z", "x"]}, cv=3, error_score="raise"
    )
    with config_context(enable_metadata_routing=routing):
        search.fit(CLOUDS, KINDS)
        assert (search.best_score_, search.score(CLOUDS, KINDS)) == (1, 1)
    assert search.best_params_ == {"fewshotclassifier__up": "-z"}
    direct = FewShotClassifier(up="-z").fit(-CLOUDS, KINDS).predict_proba(-CLOUDS)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(CLOUDS), direct)
    assert "FewShotClassifier" in search._repr_html_()


def test_clones_are_unfitted_and_copies_are_fitted():
    fitted = FewShotClassifier(up="y").fit(CLOUDS, KINDS)
    check_is_fitted(copy.deepcopy(fitted))
    assert clone(fitted).get_params() == fitted.get_params()
    with pytest.raises(NotFittedError):
        check_is_fitted(clone(fitted))


@pytest.mark.parametrize(
    "pair",
    [
        ("b", "a"),
        (7, -2),
        (True, False),
        (0.5, 2),
        (2**70, 1),
        ("1", 1),
        (None, "a"),
        (b"x", b"y"),
        (np.datetime64("2020-01-02"), np.datetime64("2020-01-01")),
        (("bolt", 4), ("bolt", 5)),
        (Part.ROD, Part.PLATE),
        (datetime.date(2020, 1, 2), datetime.date(2020, 1, 1)),
    ],
    ids=repr,
)
def test_labels_of_any_type_come_back_as_they_went_in(pair, tmp_path):
    labels = [pair[kind] for kind in KINDS]
    classifier = FewShotClassifier().fit(CLOUDS, labels)
    assert classifier.predict(CLOUDS).tolist() == labels
    assert classifier.score(CLOUDS, labels) == 1
    assert pickle.loads(pickle.dumps(classifier)).predict(CLOUDS[:1]).tolist() == labels[:1]
    if all(isinstance(label, str | int | float) for label in pair):
        classifier.save(tmp_path / "parts.npz")
        assert FewShotClassifier.load(tmp_path / "parts.npz").predict(CLOUDS).tolist() == labels
    else:
        with pytest.raises(UserError, match="text or numbers"):
            classifier.save(tmp_path / "parts.npz")
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("wrap", [np.array, pd.Series, pd.Categorical, pd.DataFrame, iter])
def test_labels_may_come_in_any_container(wrap):
    labels = ["rod"] * 3 + ["plate"] * 3
    classifier = FewShotClassifier().fit(
        pd.Series(list(CLOUDS), index=range(6, 0, -1)), wrap(labels)
    )
    assert classifier.classes_.tolist() == ["plate", "rod"]
    assert classifier.predict(CLOUDS).tolist() == labels


def test_probabilities_are_in_the_order_of_the_classes():
    chances = cross_val_predict(
        FewShotClassifier(), CLOUDS, 5 - KINDS, cv=3, method="predict_proba"
    )
    np.testing.assert_array_equal(chances.argmax(1), 1 - KINDS)


@pytest.fixture(scope="module")
def fitted():
    return FewShotClassifier().fit(CLOUDS, KINDS)


@given(st.lists(st.tuples(st.integers(0, 2), st.floats(0.1, 9)), min_size=2, max_size=2))
def test_the_score_is_the_weighted_accuracy(fitted, pairs):
    labels, weights = zip(*pairs, strict=True)
    expected = accuracy_score(labels, KINDS[2:4], sample_weight=weights)
    assert fitted.score(CLOUDS[2:4], labels, weights) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "as many labels"),
        ([0, 1], "as many labels"),
        ([1] * 6, "at least two classes"),
        ([0, 0, np.nan, 1, 1, 1], "missing"),
        (pd.Series(["a", "a", None, "b", "b", "b"], dtype="string"), "missing"),
        ([[0, 1]] * 6, "one label"),
    ],
)
def test_bad_labels_are_a_value_error_and_leave_a_fit_as_it_was(fitted, labels, message):
    with pytest.raises(ValueError, match=message):
        fitted.fit(CLOUDS, labels)
    assert fitted.predict(CLOUDS[2:4]).tolist() == [0, 1]


def test_a_bad_parameter_is_a_value_error_at_fit():
    with pytest.raises(ValueError, match="sideways"):
        FewShotClassifier(up="sideways", support_up="z").fit(CLOUDS, KINDS)
    with pytest.raises(ValueError, match="colour"):
        FewShotClassifier().set_params(colour="red")


def test_not_being_fitted_is_scikit_learns_error_and_ours(monkeypatch):
    with pytest.raises(NotFittedError) as caught:
        FewShotClassifier().predict(CLOUDS)
    assert isinstance(caught.value, UserError)
    monkeypatch.setitem(sys.modules, "sklearn.exceptions", None)  # as if it were not installed
    with pytest.raises(UserError, match="Call fit first"):
        FewShotClassifier().predict(CLOUDS)
