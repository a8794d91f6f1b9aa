"""Synthetic files in ScanObjectNN's layout."""

import h5py
import numpy as np
import pytest

from data_prep import pipeline, scanobjectnn, store
from data_prep.errors import UserError
from data_prep.sources import open_source


def test_a_variant_is_read_with_its_class_names_parts_and_up_axis(tmp_path):
    rng = np.random.default_rng(0)
    for folder, labels in {
        "main_split": [14, 0, 10],
        "main_split_nobg": [4],
        "split1": [5],
    }.items():
        (tmp_path / "h5_files" / folder).mkdir(parents=True)
        for part in ("training", "test"):
            with h5py.File(
                tmp_path / "h5_files" / folder / f"{part}_objectdataset.h5", "w"
            ) as file:
                file["data"] = rng.random((len(labels), 2048, 3), "f") * [1, 5, 1]
                file["label"], file["mask"] = labels, np.zeros((len(labels), 2048))

    for copy in ("h5_files", "h5_files/main_split"):
        with open_source(tmp_path / copy) as source:
            pipeline.prepare(scanobjectnn.find(source, "OBJ_BG"), tmp_path / "a.h5", source="")
            with pytest.raises(UserError, match="augmentedrot_scale75"):
                scanobjectnn.find(source, "PB_T50_RS")
        data = store.load(tmp_path / "a.h5")
        assert [data.class_names[label] for label in data.label] == ["toilet", "bag", "bed"] * 2
        assert data.official_split == ("train",) * 3 + ("test",) * 3
        assert (data.points.std(1).argmax(1) == 2).all()
