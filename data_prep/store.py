"""The HDF5 data-set file: a checking loader and a streaming, atomic writer."""

import dataclasses
import hashlib
import math
import os
from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np

from data_prep import atomic, outputs
from data_prep.errors import UserError

ROWS = 2500
FORMAT_VERSION = 2
SPLITS = ("train", "val", "test", "")

_ALIGNMENT, _SHAPES_AT_ONCE = 64, 256
_NUMBERS = ("points", "num_points", "label")
_SINCE_FORMAT_2 = ("radius", "is_mesh")
_TEXTS = ("class_names", "ids", "official_split")
_PREPARE = (
    "`maml-pointnet prepare modelnet40`, `maml-pointnet prepare shapenet` or "
    "`maml-pointnet prepare --source=FOLDER --out=FILE`"
)


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled clouds, each z-up, centred on its centroid and scaled to the unit sphere."""

    points: np.ndarray  # float32 [shapes, ROWS, 3]: real points in random order, then zeros
    num_points: np.ndarray  # int32 [shapes]
    label: np.ndarray  # int32 [shapes], an index into class_names
    class_names: tuple[str, ...]  # sorted
    ids: tuple[str, ...]
    official_split: tuple[str, ...]  # one of SPLITS for each shape; "" where the source has none
    source: str
    synthetic: bool
    radius: np.ndarray  # float64 [shapes]: of that sphere in the file's unit; 0 where unknown
    is_mesh: np.ndarray  # bool [shapes]


@dataclasses.dataclass(frozen=True, eq=False)
class Shape:
    """One row of a data set, on its way into the file."""

    points: np.ndarray  # [at most ROWS, 3]
    class_name: str
    id: str
    official_split: str = ""
    radius: float = 0.0
    is_mesh: bool = False


def copy_keys(points: np.ndarray, label: str | int, radius: float) -> list[tuple]:
    """Gives keys of which a copy shares one. One of another class and size is no copy."""
    digest = hashlib.sha256(points.tobytes()).digest()
    return [(digest, "class", label), (digest, "radius", radius)]


def load(path: str | os.PathLike[str], trim: bool = False) -> Dataset:
    """Reads and checks a data set. `trim` leaves out the rows that are padding in every shape."""
    path = Path(path)
    if not path.exists():
        raise UserError(f"{path} does not exist. Make it with {_PREPARE}.")
    try:
        return _check(_read(path, trim))
    except UserError:
        raise
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"{path}: {error}. Make a data set with {_PREPARE}.") from error


def _read(path: Path, trim: bool) -> Dataset:
    if not h5py.is_hdf5(path):
        raise ValueError("not an HDF5 file")
    with h5py.File(path, "r") as file:
        if "format_version" not in file.attrs:
            raise ValueError("an HDF5 file of another layout (it has no format_version)")
        if (version := int(file.attrs["format_version"])) > FORMAT_VERSION:
            raise UserError(
                f"{path} has format_version {version}, newer than the {FORMAT_VERSION} that this "
                "release reads. Upgrade maml-pointnet, or prepare the data again with this release."
            )
        for name in _NUMBERS + _TEXTS + (_SINCE_FORMAT_2 if version > 1 else ()):
            if not isinstance(file.get(name), h5py.Dataset) or not file[name].ndim:
                raise ValueError(f"an HDF5 file of another layout (it has no array {name!r})")
        if not len(points := file["points"]) or points.shape[1:] != (ROWS, 3):
            raise ValueError(f"points has shape {points.shape}, not [shapes, {ROWS}, 3]")
        num_points = file["num_points"][()].astype(np.int32, casting="same_kind")
        rows = int(num_points.max(initial=1)) if trim else ROWS
        radius, is_mesh = (file[n][()] if version > 1 else 0 * num_points for n in _SINCE_FORMAT_2)
        return Dataset(
            points=_aligned(points, rows),
            num_points=num_points,
            label=file["label"][()].astype(np.int32, casting="same_kind"),
            class_names=tuple(file["class_names"].asstr()[()]),
            ids=tuple(file["ids"].asstr()[()]),
            official_split=tuple(file["official_split"].asstr()[()]),
            source=str(file.attrs.get("source", "")),
            synthetic=bool(file.attrs.get("synthetic", False)),
            radius=radius.astype(np.float64, casting="same_kind"),
            is_mesh=is_mesh.astype(bool),
        )


def _aligned(points: h5py.Dataset, rows: int) -> np.ndarray:
    """Reads into memory that is aligned as JAX's own, which CPU devices then share uncopied."""
    if not np.can_cast(points.dtype, np.float32, "same_kind"):
        raise ValueError(f"points holds {points.dtype}, not numbers")
    shape = len(points), min(max(rows, 1), ROWS), 3
    room = np.empty(4 * math.prod(shape) + _ALIGNMENT, np.uint8)
    array = np.ndarray(shape, np.float32, room, offset=-room.ctypes.data % _ALIGNMENT)
    for start in range(0, len(array), _SHAPES_AT_ONCE):  # HDF5 keeps kilobytes for each of a read
        shapes = slice(start, start + _SHAPES_AT_ONCE)
        array[shapes] = points[shapes, : shape[1]]
    return array


def _check(data: Dataset) -> Dataset:
    shapes = len(data.points)
    for name in ("num_points", "label", "ids", "official_split", *_SINCE_FORMAT_2):
        if np.shape(getattr(data, name)) != (shapes,):
            raise ValueError(f"{name} does not have one entry for each of the {shapes} shapes")
    if data.num_points.min() < 1 or data.num_points.max() > ROWS:
        raise ValueError(f"num_points is not between 1 and {ROWS}")
    if list(data.class_names) != sorted(set(data.class_names)):
        raise ValueError("class_names is not sorted, or repeats a name")
    if data.label.min() < 0 or data.label.max() >= len(data.class_names):
        raise ValueError(f"a label is outside the {len(data.class_names)} classes")
    if unknown := set(data.official_split) - set(SPLITS):
        raise ValueError(f"official_split holds {min(unknown)!r}, which is not one of {SPLITS}")
    if not (np.isfinite(data.radius) & (data.radius >= 0)).all():
        raise ValueError("a radius is negative or not finite")
    # The extremes carry any NaN or infinity, and need no second array of the data's size.
    if not np.isfinite([data.points.min(), data.points.max()]).all():
        raise ValueError("points holds NaN or infinity")
    return data


def _is_data_set(path: Path) -> bool:
    with h5py.File(path, "r") as file:
        return "format_version" in file.attrs and all(name in file for name in _NUMBERS + _TEXTS)


KIND = outputs.Kind("a prepared data set", (".h5", ".hdf5", ".hdf", ""), _is_data_set)


def write(
    path: Path, shapes: Iterable[Shape], *, source: str, synthetic: bool = False, **notes: str | int
) -> None:
    """Stores `shapes` one at a time, and `notes` as attributes. On failure `path` is untouched."""
    path = KIND.check(path)
    rows = []
    with atomic.replacing(path) as stream, h5py.File(stream, "w") as file:
        points = file.create_dataset(
            "points", (0, ROWS, 3), np.float32, maxshape=(None, ROWS, 3), chunks=(1, ROWS, 3)
        )
        for index, shape in enumerate(shapes):
            padded = np.zeros((ROWS, 3), np.float32)
            padded[: len(shape.points)] = shape.points
            points.resize(index + 1, axis=0)
            # Past the chunk cache, which would put off a full disk's error until the file closes.
            points.id.write_direct_chunk((index, 0, 0), padded.tobytes())
            rows.append(
                (
                    len(shape.points),
                    shape.class_name,
                    shape.id,
                    shape.official_split,
                    shape.radius,
                    shape.is_mesh,
                )
            )
        if not rows:
            raise UserError(f"there is no shape to write to {path}.")
        num_points, classes, ids, splits, radii, meshes = zip(*rows, strict=True)
        class_names = sorted(set(classes))
        file["num_points"] = np.array(num_points, np.int32)
        file["radius"], file["is_mesh"] = np.array(radii, np.float64), np.array(meshes, bool)
        file["label"] = np.searchsorted(class_names, classes).astype(np.int32)
        for name, texts in zip(_TEXTS, (class_names, ids, splits), strict=True):
            file.create_dataset(name, data=texts, dtype=h5py.string_dtype())
        file.attrs.update(
            format_version=FORMAT_VERSION, source=source, synthetic=synthetic, **notes
        )
