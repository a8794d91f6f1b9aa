"""A colour for each class, the same on the page and in a PLY file."""

import colorsys

GROUND, UNKNOWN = (190, 194, 200), (33, 37, 41)
_FIRST = ["1971c2", "e8590c", "2f9e44", "ae3ec9", "c99700", "0c8599", "c2255c", "8d5a2b"]


def of_class(index: int) -> tuple[int, ...]:
    if index < len(_FIRST):
        return tuple(bytes.fromhex(_FIRST[index]))
    hue = index * (3 - 5**0.5) / 2  # the golden angle keeps any number apart
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, 0.7, 0.75))


def of_labels(classes: int) -> list[tuple[int, ...]]:
    """Gives each class's colour, and then that of "unknown"."""
    return [*map(of_class, range(classes)), UNKNOWN]
