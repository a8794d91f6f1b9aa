"""The bundled model on synthetic parts, seen from one side in any pose by a simulated camera."""

import copy

import numpy as np
import pytest

from data_prep import machine_parts as machine
from maml_pointnet import FewShotClassifier, UserError

PARTS = machine.machine_parts()
SIZES = machine.in_three_sizes(PARTS["bracket"])


@pytest.fixture(scope="module")
def sized(tmp_path_factory):
    files, scans, labels = machine.task(SIZES, 8, tmp_path_factory.mktemp("sizes"), seed=5)
    return FewShotClassifier().fit(files, SIZES), files, scans, labels


def test_one_cad_file_each_is_enough_for_scans_in_any_pose(tmp_path):
    three = {name: PARTS[name] for name in ("bolt", "flange", "nut")}
    files, scans, labels = machine.task(three, 8, tmp_path, seed=5)
    assert FewShotClassifier().fit(files, three).score(scans, labels) > 0.9


def test_sizes_are_told_apart_in_metres_as_in_millimetres(sized):
    classifier, _, scans, labels = sized
    assert classifier.score(scans, labels) > 0.95
    found = classifier.predict_proba([scan / 1000 for scan in scans[::3]])
    np.testing.assert_allclose(found, classifier.predict_proba(scans[::3]), atol=1e-3)


def test_without_size_no_scale_changes_an_answer(sized):
    _, files, scans, _ = sized
    classifier = FewShotClassifier(size="off").fit(files, SIZES)
    found = classifier.predict_proba([scans[0], scans[0] * 1.44])
    np.testing.assert_allclose(found, 1 / 3, atol=0.05)
    np.testing.assert_allclose(*found, atol=1e-4)
    later = copy.copy(sized[0]).set_params(size="off")
    np.testing.assert_array_equal(later.predict_proba([scans[0], scans[0] * 1.44]), found)
    with pytest.raises(UserError, match="Choose 'auto' or 'off'"):
        FewShotClassifier(size=False).fit(files, SIZES)


def test_meshes_and_scans_mix_as_examples_and_are_saved(sized, tmp_path):
    _, files, scans, labels = sized
    classifier = FewShotClassifier().fit([files[0], scans[8], files[2]], SIZES)
    classifier.save(tmp_path / "sizes.npz")
    found = FewShotClassifier.load(tmp_path / "sizes.npz").predict_proba(scans[::8])
    np.testing.assert_array_equal(found, classifier.predict_proba(scans[::8]))
    assert classifier.predict(scans[::8]).tolist() == labels[::8]


def test_a_larger_twin_is_no_copy_but_one_in_metres_is(sized):
    scan, other = sized[2][0], sized[2][20]
    classifier = FewShotClassifier().fit([scan, scan / 1000, scan * 1.2, other], list("aaab"))
    assert classifier.distinct_.tolist() == [0, 2, 3]


def test_one_part_as_two_classes_gives_near_even_odds():
    rng = np.random.default_rng(0)
    scans = [machine.scan(PARTS["bracket"], rng) for _ in range(15)]
    odds = []
    for _ in range(6):
        mixed = [scans[index] for index in rng.permutation(15)]
        odds.append(FewShotClassifier().fit(mixed[:10], [0, 1] * 5).predict_proba(mixed[10:]))
    assert np.max(odds, -1).mean() < 0.7


def test_flat_straight_and_tiny_clouds_get_probabilities(sized):
    points = np.random.default_rng(0).random((500, 3))
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * 40.0
    odd = [points * [1, 1, 0], points * [0, 0, 1], corners, points * 1e200]
    np.testing.assert_allclose(sized[0].predict_proba(odd).sum(1), 1)
    assert FewShotClassifier().fit(odd, list("abba")).predict(odd).tolist() == list("abba")
