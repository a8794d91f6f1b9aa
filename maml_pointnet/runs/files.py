"""Reads and writes JSON, and trees of arrays as NumPy's .npz: checksummed and without pickle."""

import json
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from data_prep.atomic import replacing
from data_prep.errors import UserError

_NOTES = "notes.json"


def write_arrays(path: Path, tree: Any, notes: dict[str, Any]) -> None:
    """Stores each leaf under its path in `tree`, and `notes` as JSON."""
    arrays = {_name(key): leaf for key, leaf in jax.tree.leaves_with_path(tree)}
    arrays[_NOTES] = np.array(json.dumps(notes))
    with replacing(path) as stream:
        np.savez(stream, **arrays)


def read_arrays(path: Path, like: Any) -> tuple[Any, dict[str, Any]]:
    """Reads the leaves that `like` has, checked against its shapes, and the notes."""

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
            "Restore it from a copy, or else fit it again, or train in another --workdir."
        ) from error


def read_notes(path: Path) -> dict[str, Any]:
    return read_arrays(path, None)[1]


def read_json(path: Path, remedy: str = "Restore it from a copy") -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). {remedy}.") from error


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as stream:
        stream.write(json.dumps(value, indent=2).encode() + b"\n")


def _name(key: Any) -> str:
    return jax.tree_util.keystr(key, simple=True, separator="/")
