"""Decides which columns of a table are x, y and z, and refuses to guess."""

import re
from collections.abc import Sequence

import numpy as np

type Columns = tuple[int, ...]

REMEDY = "Name the columns x, y and z, or choose them by name or number, as in --columns=2,3,4"

_SURVEY_WORDS = (
    {"easting", "east", "e"},
    {"northing", "north", "n"},
    {"elevation", "elev", "height", "altitude", "alt", "level", "rl", "h"},
)
_PLACE = r"pos(ition)?s?|points?|pt|coord(inate)?s?|loc(ation)?|vertex|world|global|cartesian"
_NOT_PLACE = {"n", "normal", "normals", "norm", "nor", "vel", "velocity", "dir", "direction", "std"}
_DEGREES = {"lon", "lng", "longitude"}


def by_name(names: Sequence[str], choice: str | None) -> Columns | None:
    """The columns that the user's choice names, or else those that are named as coordinates.

    One choice serves all the files of a command, so it does not overrule a file that is clear.
    """
    if not choice:
        return _named_as_coordinates(names)
    known, wanted = [name.strip().casefold() for name in names], split_choice(choice.casefold())
    if all(name in known and not name.isdecimal() for name in wanted):
        return tuple(map(known.index, wanted))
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
    """For a header that names no coordinates: only three columns leave no doubt."""
    if len(names) > 3:
        raise ValueError(f"its header names no x, y and z: {', '.join(names)[:200]}. {REMEDY}")


def check_upright(rows: int, width: int) -> None:
    if width > max(16, 2 * rows) and rows <= 32:
        raise ValueError(
            f"has {rows} rows of {width:,} columns: transpose it, so that a row is a point"
        )


def check_first_three(first: np.ndarray, rest: np.ndarray) -> None:
    """Refuses to take the `first` three columns for x, y and z if they look like something else.

    `rest` has the other columns, of some rows at least.
    """
    if not rest.shape[1]:
        return
    first = first[:: max(1, len(first) // 20_000)].astype(np.float64)
    first = first[np.isfinite(first).all(axis=1) & first[:, 1:].any(axis=1)]
    rest = np.nan_to_num(rest[:20_000].astype(np.float64), posinf=0, neginf=0)
    if len(first) < 8:
        return
    whole = [bool((part == part.round()).all()) for part in (*first.T, *rest.T)]
    steps = np.diff(first[:, 0] / 2)
    dwarfs = abs(first[:, 0]).min() / 1e5 > abs(first[:, 1:]).max()
    if dwarfs or ((steps >= 0).all() and (steps > 0).mean() > 0.9):
        cause = "its first column counts the rows, or is a time"
    # Three whole columns before one or two others can only be coordinates and their attributes.
    elif whole[0] and not all(whole) and (not all(whole[:3]) or whole.count(False) >= 3):
        cause = "its leading whole numbers may be ids, or a pixel's row and column"
    elif rest.shape[1] >= 3 and _are_unit(first) and not _are_unit(rest[:, :3]):
        cause = "its first three columns seem to be normals"
    else:
        return
    raise ValueError(f"{cause}. {REMEDY}")


def _named_as_coordinates(names: Sequence[str]) -> Columns | None:
    """The columns whose names make them the coordinates, if there are three."""
    words = [_words(name) for name in names]
    found = [_plainest(axis, words) for axis in range(3)]
    if all(found) and len({columns[0] for columns in found}) == 3:
        if rivals := next((columns for columns in found if len(columns) > 1), None):
            first, second = (names[column] for column in rivals[:2])
            raise ValueError(f"both {first!r} and {second!r} may be a coordinate. {REMEDY}")
        return tuple(columns[0] for columns in found)
    if any(_DEGREES & set(name) for name in words) and any("lat" in "".join(n) for n in words):
        raise ValueError(
            "holds longitude and latitude, which are not lengths. Export it in a projected system, "
            "such as UTM"
        )
    return None


def _are_unit(vectors: np.ndarray) -> bool:
    return bool(np.allclose(np.hypot.reduce(vectors, axis=1), 1, atol=1e-3))


def _words(name: str) -> list[str]:
    """Splits "PosX (m)" into pos and x, and "Points:0" into points and 0."""
    name = re.sub(r"\(\D*?\)|\[\D*?\]|/\s*[mc]?m\b", "", name)
    name = re.sub(r"([a-z])([A-Z])|([XYZ])([A-Z][a-z])", r"\1\3 \2\4", name).lower()
    name = re.sub(rf"\b({_PLACE})(?=[xyz]\b)|\b[xyz](?=({_PLACE})\b)", r"\g<0> ", name)
    return re.findall(r"[a-z]+|\d+", name)


def _plainest(axis: int, names: list[list[str]]) -> list[int]:
    """The columns that best name an axis: "x", then "pos_x", "Points:0" or "Easting", then "a_x"."""
    letter, ranks = "xyz"[axis], {}
    for column, words in enumerate(names):
        places = [word for word in words if re.fullmatch(_PLACE, word)]
        others = [word for word in words if word not in (letter, *places, "m", "mm", "cm")]
        if letter in words and not _NOT_PLACE & set(others):
            ranks[column] = (2 * bool(others), len(others), len(places))
        elif (places and others == [str(axis)]) or (others and set(others) <= _SURVEY_WORDS[axis]):
            ranks[column] = (1, len(others[0]) == 1, 0)
    return [column for column, rank in ranks.items() if rank == min(ranks.values())]
