"""Each data-set layout gives the right classes, splits and up axis."""

import io
import json
import shutil
import tarfile
import unicodedata
import zipfile

import h5py
import numpy as np
import pytest

from data_prep import folder, modelnet40, pipeline, shapenet, store, synsets
from data_prep.errors import UserError
from data_prep.sources import open_source
from tests.data_prep import samples
from tests.data_prep.samples import npy, off, rows

Z_UP = samples.points()
Y_UP = Z_UP[:, [0, 2, 1]] * [1, 1, -1]


@pytest.fixture
def prepare(tmp_path):
    def run(find, files):
        path = samples.write(tmp_path / "source", files) if isinstance(files, dict) else files
        with open_source(path) as source:
            pipeline.prepare(find(source), tmp_path / "out.h5", source=source.title)
        return store.load(tmp_path / "out.h5")

    return run


def classes_and_splits(data):
    return [(data.class_names[i], s) for i, s in zip(data.label, data.official_split, strict=True)]


def assert_upright(data):
    for points, count in zip(data.points, data.num_points, strict=True):
        samples.assert_same_points(points[:count], samples.normalised(Z_UP))


def shard(labels):
    stream = io.BytesIO()
    with h5py.File(stream, "w") as file:
        file["data"] = np.float32([Y_UP] * len(labels))
        file["label"] = np.uint8(labels)[:, None]
    return stream.getvalue()


def test_modelnet_folders_store_each_model_once(prepare):
    files = {
        "ModelNet40/bed/train/bed_0001.off": off(Z_UP, []),
        "ModelNet40/bed/train/bed_0001.npy": npy(Y_UP),
        "ModelNet40/cup/train/cup_0001.txt": rows(Z_UP),
        "ModelNet40/cup/test/cup_0001.txt": rows(Z_UP),
    }
    data = prepare(modelnet40.find, files)
    assert classes_and_splits(data) == [("bed", "train"), ("cup", "test")]
    assert data.ids == ("bed/bed_0001", "cup/cup_0001")
    assert_upright(data)


def test_modelnet_resampled(prepare):
    cloud = rows(Y_UP, "{},{},{},0,0,1")
    files = {
        "tv_stand/tv_stand_0001.txt": cloud,
        "tv_stand/tv_stand_0002.txt": cloud,
        "modelnet40_train.txt": "tv_stand_0001\nbed_0001\n",
        "modelnet40_test.txt": "tv_stand_0002\n",
        "modelnet40_shape_names.txt": "bed\ntv_stand\n",
    }
    data = prepare(modelnet40.find, {f"resampled/{name}": text for name, text in files.items()})
    assert classes_and_splits(data) == [("tv_stand", "train"), ("tv_stand", "test")]
    assert_upright(data)


def test_modelnet_shards(prepare):
    shards = {"ply_data_train0.h5": shard([1, 0]), "ply_data_test0.h5": shard([1])}
    with pytest.raises(UserError, match=r"no shape_names\.txt"):
        prepare(modelnet40.find, shards)
    data = prepare(modelnet40.find, {"shape_names.txt": "vase\nbed\n"})
    assert classes_and_splits(data) == [("bed", "test"), ("bed", "train"), ("vase", "train")]
    assert_upright(data)
    with pytest.raises(UserError, match=r"ply_data_test1\.h5: has a label outside"):
        prepare(modelnet40.find, {"ply_data_test1.h5": shard([2])})


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("{}/points/{}.pts", rows(Y_UP)),
        ("{}/{}.txt", rows(Y_UP, "{} {} {} 0 0 1 12")),
        ("{}/{}/models/model_normalized.obj", samples.obj(Y_UP, [])),
    ],
    ids=["part", "part with normals", "core"],
)
def test_shapenet(prepare, path, content):
    models = [("02992529", "a"), ("03001627", "b"), ("03001627", "c"), ("04401088", "a")]
    lists = {"train": ["03001627/b", "03001627/c", "03001627/absent"], "test": ["03001627/c"]}
    files = {f"v0/{path.format(*model)}": content for model in models}
    files["v0/03001627/points_label/b.txt"] = "1\n2\n"
    for split, names in lists.items():
        entries = json.dumps([f"shape_data/{name}" for name in names])
        files[f"v0/train_test_split/shuffled_{split}_file_list.json"] = entries
    data = prepare(shapenet.find, files)
    assert classes_and_splits(data) == [("cellphone", ""), ("chair", "train"), ("chair", "test")]
    assert_upright(data)


def test_shapenet_classes_are_words(prepare):
    assert len(set(synsets.NAMES.values())) == 57
    with pytest.raises(UserError, match="synset 01234567 has no name"):
        prepare(shapenet.find, {"01234567/a.txt": rows(Y_UP)})
    data = prepare(shapenet.find, {"synsetoffset2category.txt": "Tea Pot\t01234567\n"})
    assert data.class_names == ("tea_pot",)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a/1", "b/deep/1"], [("a", ""), ("b", "")]),
        (["outer/inner/a/1", "outer/inner/b/1"], [("a", ""), ("b", "")]),
        (["a/1"], [("a", "")]),
        (["a/test/1", "a/train/1"], [("a", "test"), ("a", "train")]),
        (["set/train/a/1", "set/valid/b/1"], [("a", "train"), ("b", "val")]),
        (["bus/1", "train/1"], [("bus", ""), ("train", "")]),
    ],
)
def test_class_folders(prepare, names, expected):
    data = prepare(folder.find, {f"{name}.xyz": rows(Z_UP) for name in names})
    assert classes_and_splits(data) == expected


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "xztar"])
def test_cluttered_folder_and_its_archive_give_one_file(prepare, tmp_path, form):
    decomposed = unicodedata.normalize("NFD", "pièce usée")
    clutter = [
        "__MACOSX/set/bolt/a.off",
        "set/.DS_Store",
        "set/bolt/._a.off",
        "set/bolt/README.txt",
    ]
    files = {f"set/{decomposed}/scan 1.XYZ": rows(Z_UP), "set/bolt/a.off": off()}
    data = prepare(folder.find, files | dict.fromkeys([*clutter, "set/bolt/a.jpg"], "junk"))
    assert data.ids == ("bolt/a.off", "pièce usée/scan 1.XYZ")
    from_folder = (tmp_path / "out.h5").read_bytes()
    archive = shutil.make_archive(tmp_path / "source", form, tmp_path / "source")
    prepare(folder.find, tmp_path / archive)
    assert (tmp_path / "out.h5").read_bytes() == from_folder


@pytest.mark.parametrize("member", ["../a.off", "/a/b.off", "a\\..\\..\\b.off"])
def test_member_outside_the_archive_is_refused(prepare, tmp_path, member):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr(member, off())
    with tarfile.open(tmp_path / "set.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo(member))
    for name in ("set.zip", "set.tar"):
        with pytest.raises(UserError, match=f"{name}: the member .* points outside"):
            prepare(folder.find, tmp_path / name)


def test_link_out_of_a_tar_is_refused(prepare, tmp_path):
    link = tarfile.TarInfo("a/1.off")
    link.type, link.linkname = (
        tarfile.SYMTYPE,
        str(samples.write(tmp_path, {"1.off": off()}) / "1.off"),
    )
    with tarfile.open(tmp_path / "set.tar", "w") as archive:
        archive.addfile(link)
    with pytest.raises(UserError, match="points outside"):
        prepare(folder.find, tmp_path / "set.tar")


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_truncated_archive_is_refused(prepare, tmp_path, form):
    root = samples.write(tmp_path / "set", {"a/1.xyz": rows(samples.points(9000))})
    archive = tmp_path / shutil.make_archive(root, form, root)
    archive.write_bytes(archive.read_bytes()[:-9000])
    with pytest.raises(UserError, match=f"{archive.name}: .*(truncated|complete)"):
        prepare(folder.find, archive)


def test_link_circle_is_walked_once(prepare, tmp_path):
    root = samples.write(tmp_path / "set", {"a/1.off": off()})
    (root / "a" / "again").symlink_to(root)
    assert prepare(folder.find, root).ids == ("a/1.off",)


def test_source_without_shapes_says_what_is_expected(prepare):
    with pytest.raises(UserError, match="Give each class a folder"):
        prepare(folder.find, {"loose.off": off()})
    with pytest.raises(UserError, match="no ShapeNet shapes"):
        prepare(shapenet.find, {})


def test_a_link_to_itself_is_one_bad_file(prepare, tmp_path):
    root = samples.write(tmp_path / "set", {"a/1.off": off()})
    (root / "a" / "2.off").symlink_to("2.off")
    with pytest.raises(UserError, match=r"1 bad input:\s.*2\.off: is a link to itself"):
        prepare(folder.find, root)


def test_a_tar_member_past_the_limit_is_refused_before_it_is_unpacked(prepare, tmp_path):
    member = tarfile.TarInfo("a/1.xyz")
    member.size = 5 << 30
    (tmp_path / "set.tar").write_bytes(member.tobuf() + bytes(2048))
    with pytest.raises(UserError, match=r"1\.xyz: .*size limit"):
        prepare(folder.find, tmp_path / "set.tar")
