"""A saved classifier that grows and shrinks, and the commands that use one."""

import csv
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from data_prep import clouds
from maml_pointnet import FewShotClassifier, UserError
from tests.commands import finish


@pytest.fixture(scope="module")
def shapes(parts):
    """Three examples each of three classes, their labels, and a scan of each class."""
    paths = sorted(parts.glob("examples/*/*"))[:9]
    return paths, [path.parent.name for path in paths], sorted(parts.glob("scans/*"))[:9:3]


@pytest.fixture(scope="module")
def afresh(shapes):
    return FewShotClassifier().fit(*shapes[:2])


@pytest.fixture
def saved(afresh, tmp_path):
    afresh.save(tmp_path / "parts.npz")
    return tmp_path / "parts.npz"


def assert_same(classifier, other, scans):
    assert classifier.classes_.tolist() == other.classes_.tolist()
    for a, b in zip(classifier.answers(scans), other.answers(scans), strict=True):
        np.testing.assert_allclose(a.probabilities, b.probabilities, rtol=1e-3)
        assert (a.familiarity, a.fit) == pytest.approx((b.familiarity, b.fit), rel=1e-5)


@settings(max_examples=3, phases=[Phase.generate])
@given(st.permutations(range(9)), st.integers(1, 8))
def test_adding_in_any_order_equals_fitting_afresh(shapes, afresh, order, cut):
    paths, labels, scans = shapes
    grown = FewShotClassifier()
    for rows in (order[:cut], order[cut:]):
        grown.partial_fit([paths[row] for row in rows], [labels[row] for row in rows])
    assert_same(grown, afresh, scans)


def test_removing_a_class_of_meshes_or_one_example_equals_never_having_it(shapes, afresh, saved):
    _, labels, scans = shapes
    grown = FewShotClassifier.load(saved).partial_fit(scans[:1], ["mesh"])
    grown.partial_fit([clouds.from_file(scans[1])], labels[:1]).save(saved)
    assert_same(
        FewShotClassifier.load(saved).remove("mesh").remove(labels[0], "cloud 0"), afresh, scans
    )


def test_a_mistake_changes_nothing(shapes, afresh, saved):
    paths, labels, scans = shapes
    classifier = FewShotClassifier.load(saved)
    for message, action in {
        "absent.ply": lambda: classifier.partial_fit([paths[0], "absent.ply"], ["new", "new"]),
        "no class 'gone', only": lambda: classifier.remove("gone"),
        "no example 'a.ply'": lambda: classifier.remove(labels[0], ["a.ply"]),
        "not among the classes": lambda: classifier.partial_fit(paths[:1], [7], classes=[8]),
        "would have 1": lambda: FewShotClassifier.load(saved).remove(labels[0]).remove(labels[3]),
    }.items():
        with pytest.raises(UserError, match=message):
            action()
    assert_same(classifier, afresh, scans)


def test_the_commands_keep_a_catalogue_without_the_old_scans(project, shapes, afresh, tmp_path):
    (paths, labels, scans), saved = shapes, tmp_path / "parts.npz"
    for name, source in {labels[0]: paths[0], "spare": paths[6]}.items():
        shutil.copytree(source.parent, tmp_path / "secret" / name)
    project.run("fit", tmp_path / "secret", f"--out={saved}")
    shutil.rmtree(tmp_path / "secret")
    saved.chmod(0o600)

    both = [project.start("add", saved, labels[row], paths[row].parent) for row in (3, 6)]
    assert all("leave-one-out" in finish(process).stderr for process in both)
    project.run("remove", saved, "spare")

    assert_same(FewShotClassifier.load(saved), afresh, scans)
    before = saved.read_bytes()
    assert saved.stat().st_mode & 0o777 == 0o600 and "secret".encode("utf-32-le") not in before
    assert "absent.ply" in project.run("add", saved, "new", "absent.ply", status=1).stderr
    assert "Name the class first" in project.run("add", saved, *paths[:2], status=1).stderr
    assert saved.read_bytes() == before


def test_each_path_on_standard_input_is_answered_before_the_next(project, shapes, afresh, saved):
    process = project.start("predict", f"--model={saved}", "-", stdin=subprocess.PIPE)
    assert process.stdout.readline() == "file,label,probability\n"
    for before, scan in zip(["\ufeff", "\nabsent.ply\n", ""], shapes[2], strict=True):
        print(f"{before}{scan}\r", file=process.stdin, flush=True)
        assert process.stdout.readline().startswith(f"{scan},{afresh.predict([scan])[0]},")
    assert "1 of the inputs" in finish(process, status=1).stderr


@pytest.mark.parametrize("is_saved", [False, True])
def test_search_finds_a_turned_duplicate_and_then_its_kind(project, parts, shapes, saved, is_saved):
    paths, labels, _ = shapes
    points, radius, _ = clouds.read(paths[4])
    np.save(twin := saved.with_name("=twin.npy"), Rotation.random(rng=0).apply(points) * radius)
    library = saved if is_saved else parts / "examples"

    output = project.run("search", library, twin, paths[0], "--top=3")

    header, *rows = csv.reader(output.stdout.splitlines())
    assert header == ["file", "rank", "match", "similarity"]
    assert [row[:2] for row in rows] == [[str(f), n] for f in (twin, paths[0]) for n in "123"]
    assert rows[0][2].endswith(f"{labels[4]}/{paths[4].name}") and labels[4] in rows[1][2]
    found = [float(row[3]) for row in rows]
    assert found[0] > 0.9 and found[0] > found[1] > found[2] and found[3] == 1
