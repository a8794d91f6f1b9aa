"""Trees of arrays in NumPy's .npz format: checksummed, without pickle, and free of any device."""

import json
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from data_prep.atomic import replacing
from data_prep.errors import UserError

_NOTES = "notes.json"


def save(path: Path, tree: Any, notes: dict[str, Any]) -> None:
    """Stores each leaf under its path in `tree`, and `notes` as JSON."""
    arrays = {_name(key): leaf for key, leaf in jax.tree.leaves_with_path(tree)}
    arrays[_NOTES] = np.array(json.dumps(notes))
    with replacing(path) as stream:
        np.savez(stream, **arrays)


def load(path: Path, like: Any) -> tuple[Any, dict[str, Any]]:
    """The leaves that `like` has, checked against its shapes, and the notes."""

    def read(key: Any, expected: jax.ShapeDtypeStruct) -> np.ndarray:
        value = file[_name(key)]
        if (value.shape, value.dtype) != (expected.shape, expected.dtype):
            raise ValueError(f"{_name(key)} is {value.dtype}{list(value.shape)}")
        return value

    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
            return jax.tree.map_with_path(read, like), json.loads(str(file[_NOTES]))
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        raise UserError(
            f"{path} is damaged, is not a model, or does not fit its config ({error}). "
            "Restore it from a copy, or train again in another --workdir."
        ) from error


def notes(path: Path) -> dict[str, Any]:
    return load(path, None)[1]


def _name(key: Any) -> str:
    return jax.tree_util.keystr(key, simple=True, separator="/")
