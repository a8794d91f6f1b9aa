import numpy as np
import pytest

from data_prep.errors import UserError
from data_prep.store import Dataset
from maml_pointnet.data.splits import class_names, split_shapes

MODELNET40 = tuple(
    "airplane bathtub bed bench bookshelf bottle bowl car chair cone cup curtain desk door dresser "  # noqa: SIM905
    "flower_pot glass_box guitar keyboard lamp laptop mantel monitor night_stand person piano "
    "plant radio range_hood sink sofa stairs stool table tent toilet tv_stand vase wardrobe "
    "xbox".split()
)
BY_CLASS = [f"paper:{n}" for n in range(5)] + [f"cv4:{n}" for n in range(4)]


def dataset(names=MODELNET40, parts=("train",) * 20 + ("test",) * 5):
    label = np.repeat(np.arange(len(names)), len(parts))
    points = np.arange(len(label))[:, None]
    ids, zeros = tuple(map(str, range(len(label)))), np.zeros(len(label))
    return Dataset(points, None, label, names, ids, parts * len(names), "", True, zeros, zeros)


def classes(name):
    return [class_names(dataset(), part) for part in split_shapes(name, dataset())]


@pytest.mark.parametrize("name", [*BY_CLASS, "modelnet40-fs", "all", "official"])
def test_every_shape_is_in_exactly_one_part(name):
    np.testing.assert_array_equal(np.sum(split_shapes(name, dataset()), axis=0), 1)


@pytest.mark.parametrize("name", [*BY_CLASS, "modelnet40-fs", "all"])
def test_every_class_is_in_exactly_one_part(name):
    assert sorted(name for part in classes(name) for name in part) == list(MODELNET40)


@pytest.mark.parametrize("family", ["paper", "cv4"])
def test_the_folds_test_each_class_once(family):
    tested = [name for fold in BY_CLASS if fold.startswith(family) for name in classes(fold)[2]]
    assert sorted(tested) == list(MODELNET40)


def test_folds_hold_the_protocols_classes():
    train, validation, test = classes("paper:0")
    assert len(train) == 24
    assert " ".join(validation) == "bathtub bowl curtain glass_box mantel plant stairs tv_stand"
    assert " ".join(test) == "airplane bottle cup flower_pot laptop piano sofa toilet"
    assert classes("paper:4")[1] == test
    assert classes("cv4:1")[1:] == [[], list(MODELNET40[10:20])]
    assert [len(part) for part in classes("modelnet40-fs")] == [24, 6, 10]


def test_a_copy_of_a_shape_is_in_no_part():
    data = dataset()
    data.points[[1, 30, 60]] = data.points[0]  # in its own class, and in the other two parts
    unused = np.flatnonzero(~np.any(split_shapes("paper:0", data), axis=0))
    assert unused.tolist() == [1, 30, 60]


def test_official_split_validates_on_training_shapes():
    data = dataset()
    split = split_shapes("official", data)
    np.testing.assert_array_equal(split.test, np.array(data.official_split) == "test")
    np.testing.assert_array_equal(np.bincount(data.label[split.validation]), [2] * 40)


def test_a_source_without_a_split_gets_a_shuffled_one_with_a_fifth_for_testing():
    data = dataset(("a", "b"), ("",) * 50)
    split = split_shapes("official", data)
    assert [np.bincount(data.label[part]).tolist() for part in split] == [
        [36, 36],
        [4, 4],
        [10, 10],
    ]
    assert (split.test[:50] != split.test[50:]).any()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("paper:5", "no split 'paper:5'"),
        ("cv4:0", "needs 40 classes"),
        ("modelnet40-fs", "bookshelf"),
    ],
)
def test_a_split_that_does_not_fit_is_refused(name, message):
    with pytest.raises(UserError, match=message):
        split_shapes(name, dataset(("a", "b"), ("",)))
