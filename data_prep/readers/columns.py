"""Decides which columns of a table are x, y and z, and refuses to guess."""

import collections
import re
from collections.abc import Sequence

import numpy as np

type Columns = tuple[int, ...]

REMEDY = (
    "Name the columns x, y and z, or choose them by name or number, as in --columns=2,3,4 "
    '(in Python, columns="2,3,4")'
)

_SURVEY_WORDS = (
    {"easting", "east", "e"},
    {"northing", "north", "n"},
    {"elevation", "elev", "height", "altitude", "alt", "level", "rl", "h"},
)
_PLACE = r"p|pos(ition)?s?|points?|pt|coord(inate)?s?|loc(ation)?|vertex|world|global|cartesian"
_NOT_PLACE = {"n", "normal", "normals", "norm", "nor", "vel", "velocity", "dir", "direction", "std"}
_MIXED = 3  # the rank of a set such as Easting, Northing and Z
_ROWS_TRIED = 20_000
_UNITS = {"m", "mm", "cm", "xyz"}
_ANGLES = {
    "longitude and latitude. Export it in a projected system, such as UTM": r"lon|lng|longitude",
    "ranges and angles. Export it with x, y and z": r"azimuth|theta|phi",
}


def by_name(names: Sequence[str], choice: str | None) -> Columns | None:
    """The columns that the user's choice names, or else those that are named as coordinates.

    One choice serves all the files of a command, so it does not overrule a file that is clear.
    """
    if not choice:
        return _named_as_coordinates(names)
    for spelling in (str, str.casefold):
        known, wanted = [spelling(name.strip()) for name in names], split_choice(choice)
        if all(known.count(spelling(name)) == 1 and not name.isdecimal() for name in wanted):
            return tuple(known.index(spelling(name)) for name in wanted)
    try:
        return _named_as_coordinates(names)
    except ValueError:
        return None


def by_number(choice: str, width: int) -> Columns:
    """The user's choice, counted from 1. It is not meant for a table of just three columns."""
    wanted = split_choice(choice)
    missing = [column for column in wanted if not column.isdecimal() or int(column) > width]
    if missing and width > 3:
        raise ValueError(f"has no column {missing[0]!r} among its {width}")
    return (0, 1, 2) if missing else tuple(int(column) - 1 for column in wanted)


def split_choice(choice: str) -> list[str]:
    columns = [column.strip() for column in choice.split(",")] if isinstance(choice, str) else []
    if len(columns) != 3 or len(set(columns) - {"", "0"}) != 3:
        raise ValueError(
            f"columns is {choice!r}. It takes three names, or three numbers that count from 1, "
            "in one string such as 2,3,4"
        )
    return columns


def check_unnamed_header(names: Sequence[str]) -> None:
    """For a header that names no coordinates: only three columns, in order, leave no doubt."""
    words = [_words(name) for name in names]
    for cause, pattern in _ANGLES.items():
        if any(re.fullmatch(pattern, word) for name in words for word in name):
            raise ValueError(f"holds {cause}")
    misplaced = any(role[0] != i for i, name in enumerate(words) if (role := _role(name)))
    if len(names) > 3 or misplaced:
        raise ValueError(f"its header names no x, y and z: {', '.join(names)[:200]}. {REMEDY}")


def check_upright(rows: int, width: int) -> None:
    if width > max(16, rows / 4):
        raise ValueError(
            f"has {rows:,} rows of {width:,} columns: transpose it, so that a row is a point. "
            "If it is a depth image or a grid of heights, convert it to points"
        )


def check_first_three(first: np.ndarray, rest: np.ndarray) -> None:
    """Refuses to take the `first` three columns for x, y and z if they look like something else.

    `rest` has the other columns, of some rows at least.
    """
    if not rest.shape[1]:
        return
    start, first = (
        rows[np.isfinite(rows).all(axis=1) & rows[:, 1:].any(axis=1)].astype(np.float64)
        for rows in (first[:_ROWS_TRIED], first[:: max(1, len(first) // _ROWS_TRIED)])
    )
    rest = np.nan_to_num(rest.astype(np.float64), posinf=0, neginf=0)
    if len(first) < 8:
        return
    whole = [bool((part == part.round()).all()) for part in (*first.T, *rest.T)]
    has_normals = rest.shape[1] >= 3 and _are_unit(rest[:, :3])
    # A cloud may be sorted by x. It is clearly so if the fourth column is no coordinate.
    is_sorted = has_normals or (whole[3] and not any(whole[:3]))
    rises = (np.diff(first[:, 0] / 2) > 0).mean() > 0.9 and not is_sorted
    if rises or abs(first[:, 0]).min() / 1e5 > abs(first[:, 1:]).max():
        cause = "its first column counts the rows, or is a time or a sorted coordinate"
    elif whole[0] and not has_normals and _are_indices(first, start, whole):
        cause = "its leading whole numbers may be ids, or a pixel's row and column"
    elif rest.shape[1] >= 3 and _are_unit(first) and not has_normals:
        cause = "its first three columns seem to be normals"
    else:
        return
    raise ValueError(f"{cause}. {REMEDY}")


def _are_indices(first: np.ndarray, start: np.ndarray, whole: list[bool]) -> bool:
    """For a table that starts with whole numbers. `start` has its first rows, one after another."""
    # Three whole columns before one or two others can be coordinates and their attributes.
    if not all(whole[:3]) or whole.count(False) >= 3:
        return True
    # So many coordinates in so narrow a range would repeat.
    ids = first[:, 0]
    are_ids = len(np.unique(ids)) == len(ids) and np.ptp(ids / 2) < len(ids) ** 2 / 40
    steps = np.diff(start[:, :2] / 2, axis=0)
    are_pixels = len(whole) >= 5 and ((steps == 0.5).sum(axis=0) > 0.8 * len(start)).any()
    return bool(are_ids or are_pixels)


def _named_as_coordinates(names: Sequence[str]) -> Columns | None:
    """A full set before a mixed one, and "x" before "pos_x", which is before "sensor_x"."""
    sets: dict[tuple, list[list[int]]] = collections.defaultdict(lambda: [[], [], []])
    for column, name in enumerate(names):
        if role := _role(_words(name)):
            axis, rank, stem = role
            sets[rank, stem][axis].append(column)
            sets[_MIXED, ()][axis].append(column)
    full = {key: axes for key, axes in sets.items() if all(axes)}
    best = [axes for (rank, _), axes in full.items() if rank == min(full)[0]]
    for claims in zip(*best, strict=True):
        if len(rivals := [names[column] for columns in claims for column in columns]) > 1:
            raise ValueError(f"both {rivals[0]!r} and {rivals[1]!r} may be a coordinate. {REMEDY}")
    return tuple(columns[0] for columns in best[0]) if best else None


def _are_unit(vectors: np.ndarray) -> bool:
    return bool(np.allclose(np.hypot.reduce(vectors, axis=1), 1, atol=1e-3))


def _words(name: str) -> list[str]:
    """Splits "PosX (m)" into pos and x, and "Points:0" into points and 0."""
    name = re.sub(r"\(\D*?\)|\[\D*?\]|/\s*[mc]?m\b", "", name)
    name = re.sub(r"([a-z])([A-Z])|([XYZ])([A-Z][a-z])", r"\1\3 \2\4", name).lower()
    name = re.sub(rf"\b({_PLACE})(?=[xyz]\b)|\b[xyz](?=({_PLACE})\b)", r"\g<0> ", name)
    return re.findall(r"[a-z]+|\d+", name)


def _role(words: list[str]) -> tuple[int, int, tuple[str, ...]] | None:
    """The axis that a name stands for, how plainly (0 is best), and the rest of the name."""
    words = [word for word in words if word not in _UNITS]
    places = [word for word in words if re.fullmatch(_PLACE, word)]
    for axis, letter in enumerate("xyz"):
        others = [word for word in words if word not in (letter, *places)]
        if letter in words and not _NOT_PLACE & set(others):
            return axis, 2 if others else len(places[:1]), (*places, *others)
        if places and others == [str(axis)]:
            return axis, 1, tuple(places)
        if others and set(others) <= _SURVEY_WORDS[axis]:
            return axis, 1, ("survey", "letter" if len(others[0]) == 1 else "word")
    return None
