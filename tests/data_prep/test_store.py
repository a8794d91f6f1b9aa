import h5py
import numpy as np
import pytest

from data_prep import store
from data_prep.errors import UserError

SHAPES = [
    store.Shape(np.full((2, 3), 0.5), "thé", "thé/1", "test", radius=40.5, is_mesh=True),
    store.Shape(np.full((2500, 3), -0.25), "bowl", "bowl/1"),
]


@pytest.fixture
def path(tmp_path):
    store.write(tmp_path / "set.h5", SHAPES, source="kitchen")
    return tmp_path / "set.h5"


def test_file_has_the_documented_format(path):
    with h5py.File(path) as file:
        assert file.attrs["format_version"] == 2
        assert (file["points"].shape, file["points"].dtype) == ((2, 2500, 3), np.float32)
        assert file["num_points"].dtype == file["label"].dtype == np.int32
        assert (file["points"][0, :2] == 0.5).all() and not file["points"][0, 2:].any()


def test_round_trip(path):
    data = store.load(path)
    assert (data.class_names, data.label.tolist()) == (("bowl", "thé"), [1, 0])
    assert (data.num_points.tolist(), data.ids) == ([2, 2500], ("thé/1", "bowl/1"))
    assert (data.official_split, data.source, data.synthetic) == (("test", ""), "kitchen", False)
    assert (data.radius.tolist(), data.is_mesh.tolist()) == ([40.5, 0], [True, False])
    assert (data.points[1] == -0.25).all()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.attrs.modify("format_version", 3), "newer.*Upgrade"),
        (lambda file: file.attrs.pop("format_version"), "another layout"),
        (lambda file: file.pop("label"), "another layout"),
        (lambda file: file["points"].resize(1, axis=0), "one entry for each"),
        (lambda file: file["points"].__setitem__((1, 5, 0), np.nan), "NaN"),
        (lambda file: file["radius"].__setitem__(0, -1), "radius"),
        (lambda file: file["label"].__setitem__(0, 2), "label is outside"),
        (lambda file: file["num_points"].__setitem__(0, 0), "num_points"),
        (lambda file: file["class_names"].__setitem__(0, "vase"), "not sorted"),
    ],
)
def test_damaged_content_is_refused(path, damage, cause):
    with h5py.File(path, "r+") as file:
        damage(file)
    with pytest.raises(UserError, match=rf"set\.h5.*{cause}"):
        store.load(path)


def test_missing_foreign_and_truncated_files_are_refused(path):
    with pytest.raises(UserError, match=r"does not exist.*prepare modelnet40"):
        store.load(path.with_name("absent.h5"))
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(UserError, match="truncated"):
        store.load(path)
    path.write_text("x,y,z")
    with pytest.raises(UserError, match="not an HDF5 file"):
        store.load(path)
