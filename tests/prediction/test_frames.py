"""Scenes through the classifier and the commands, on synthetic machine parts."""

import collections
import csv

import numpy as np
import pytest
import trimesh

from data_prep import camera, clouds, machine_parts
from data_prep.primitives import box
from data_prep.readers import geometry
from maml_pointnet import FewShotClassifier, UserError, find_objects
from maml_pointnet.prediction import frames
from tests import browser
from tests.commands import REPOSITORY, blocks

PARTS = machine_parts.machine_parts()


def on_a_table(part, width=300, seed=0):
    parts = [box(width, width, 5).at(z=-5), part.turned("z", 50 * seed)]
    return camera.frame(parts, (0, -190, 210), 0.1, 200, seed)[0]


def test_try_labels_a_scene_and_its_files_serve_predict(project, tmp_path):
    folder, expected = tmp_path / "try", [name for name, _ in machine_parts.on_a_table()[1]]
    tried = [*csv.DictReader(project.run("try", f"--out={folder}").stdout.splitlines())]
    assert collections.Counter(row["label"] for row in tried) == collections.Counter(expected)
    (shown,) = blocks(REPOSITORY / "README.md", "csv")
    for row, printed in zip(tried, csv.DictReader(shown.splitlines()), strict=True):
        assert (row.keys(), row["label"]) == (printed.keys(), printed["label"])
        assert float(row["length"]) == pytest.approx(float(printed["length"]), abs=1)
    with browser.opened(folder / "check.html") as page:
        assert page.locator("#scans figure").count() == 6
        browser.assert_drawn_and_turns(page.locator("#scenes canvas"))

    flags = f"--support={folder / 'examples'}", "--scene", f"--ply={tmp_path / 'out'}"
    (tmp_path / "few.xyz").write_text("1 2 3\n4 5 7\n")
    output = project.run("predict", *flags, tmp_path / "few.xyz", folder / "table.npy", status=1)

    assert "few.xyz: is no scene" in output.stderr
    rows = [*csv.DictReader(output.stdout.splitlines())]
    assert [(row["label"], row["object"]) for row in rows] == [
        (row["label"], str(number)) for number, row in enumerate(tried)
    ]
    (gear,) = (row for row in rows if row["label"] == "gear")
    sizes = [float(gear[side]) for side in ("length", "width", "height")]
    np.testing.assert_allclose(sizes, [50, 50, 8], atol=1.5)
    coloured = trimesh.load(tmp_path / "out" / "table.labelled.ply")
    fields = coloured.metadata["_ply_raw"]["vertex"]["data"]
    own = fields["scalar_object"] == int(gear["object"])
    assert own.sum() == int(gear["points"]) and {*fields["scalar_label"][own]} == {3}
    centre = [float(gear[axis]) for axis in "xyz"]
    np.testing.assert_allclose(coloured.vertices[own].mean(0), centre, atol=5)
    assert len(np.unique(coloured.colors, axis=0)) == 5 + 1

    (folder / "table.npy").write_text("mine")
    assert "left as it is" in project.run("try", f"--out={folder}", status=1).stderr


def test_examples_may_be_scenes_and_a_part_with_a_crease_stays_whole():
    names = ["flange", "flange", "nut", "nut"]
    examples = [on_a_table(PARTS[name], seed=seed) for seed, name in enumerate(names)]
    classifier = FewShotClassifier(support_scene="auto").fit(examples, names)
    frame = on_a_table(PARTS["flange"], seed=7)

    found = classifier.predict_scene(frame)

    assert find_objects(frame).max() == 1  # the hub and the disc
    assert [one.label for one in found.objects] == ["flange"]
    np.testing.assert_array_equal(found.numbers >= 0, find_objects(frame) >= 0)


def test_a_frame_is_told_from_a_cut_out_scan_and_from_a_batch():
    rng, frame = np.random.default_rng(0), machine_parts.on_a_table()[0]
    for part in PARTS.values():
        scan = camera.scan(part, rng, upright=True)
        assert not frames.examples(geometry.cloud(scan), False)
        assert not frames.looks_like_one(clouds.from_array(scan))
    assert frames.looks_like_one(clouds.from_array(frame))
    with pytest.raises(UserError, match=r"pass \[cloud\]"):
        FewShotClassifier().embed(frame)


def test_a_doubtful_or_empty_scene_is_no_example():
    doubtful, empty = on_a_table(PARTS["nut"], 135), on_a_table(PARTS["nut"].at(z=-99))
    with pytest.raises(UserError, match="support_scene to yes or no"):
        FewShotClassifier(support_scene="auto").fit([doubtful] * 2, [0, 1])
    with pytest.raises(UserError, match="has no object"):
        FewShotClassifier(support_scene="yes").fit([empty] * 2, [0, 1])
