import numpy as np
import pytest

from data_prep import machine_parts
from maml_pointnet import FewShotClassifier, UserError
from maml_pointnet.methods.embedding import unit
from maml_pointnet.prediction.familiarity import Familiarity


def standard(features, labels, leniency=0.0):
    views = np.zeros(len(labels), int)
    return Familiarity(labels, views, lambda row, _: features @ features[row, :, None], leniency)


def draw(rng, labels):
    return unit(rng.normal(size=(4, 30))[labels] + rng.normal(size=(len(labels), 30)))


def test_the_share_ranks_the_cosine_to_the_nearest_mean_among_those_left_out():
    rng, labels = np.random.default_rng(0), np.array([0, 0, 0, 1, 1, 2, 3, 3, 3, 3])
    features, queries = np.split(draw(rng, [*labels, *labels]), 2)

    def cosine(vector, rows):
        return max(unit(features[rows & (labels == c)].sum(0)) @ vector for c in range(4))

    own = [cosine(features[row], np.arange(10) != row) for row in np.flatnonzero(labels != 2)]
    found = standard(features, labels)
    for query in queries:
        fit = found.fit(features @ query)
        assert fit == pytest.approx(cosine(query, labels >= 0))
        assert found.share(fit) == pytest.approx(np.mean(np.less(own, fit)))


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.3])
def test_the_threshold_loses_about_its_share_of_members(rate):
    rng, labels, lost = np.random.default_rng(0), np.arange(4).repeat(8), []
    for _ in range(150):
        features, queries = np.split(draw(rng, [*labels, *labels]), 2)
        found = standard(features, labels, leniency=0.3)
        lost += [found.fit(features @ query) < found.threshold(rate) for query in queries]
    assert np.mean(lost) == pytest.approx(rate, rel=0.3, abs=0.015)


def test_a_part_that_was_never_shown_is_unknown():
    rng, parts = np.random.default_rng(0), machine_parts.machine_parts()
    names = ["bolt"] * 5 + ["nut"] * 5 + ["bolt", "nut", "bracket", "gear"]
    scans = [machine_parts.scan(parts[name], rng, upright=True) for name in names]
    classifier = FewShotClassifier(unknown=0.02).fit(scans[:10], [4] * 5 + [9] * 5)
    assert classifier.predict(scans[10:]).tolist() == [4, 9, "unknown", "unknown"]
    assert classifier.set_params(unknown=None).predict(scans[10:]).dtype.kind == "i"

    for message, rate, labels in [
        ("needs two examples", 0.1, [0, 1]),
        ("is called 'unknown'", 0.1, ["unknown", "nut"]),
        ("a share below 1", 10, [0, 1]),
    ]:
        with pytest.raises(UserError, match=message):
            FewShotClassifier(unknown=rate).fit(scans[4:6], labels).predict(scans[:1])
