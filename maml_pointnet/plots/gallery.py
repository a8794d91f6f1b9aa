"""A picture of clouds in labelled rows."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from data_prep import atomic, outputs

# Right, up and towards the viewer, who looks from the front left and a little above.
VIEW = np.array([[0.819, -0.574, 0], [0.242, 0.346, 0.906], [-0.520, -0.742, 0.423]])
_INCHES, _DPI = 1.5, 100
_RED = "#c92a2a"


class Tile(NamedTuple):
    points: np.ndarray  # z-up, in the unit sphere
    caption: str
    colours: str  # a Matplotlib colour map, for depth
    wins: np.ndarray | None = None  # marks the critical points, larger for more channels won
    wrong: bool = False  # marks the cloud as a mistake


Rows = Sequence[tuple[str, Sequence[Tile | None]]]  # each with its label


def shortened(name: str) -> str:
    """Keeps the end of a name, as much as fits above a tile."""
    return name if len(name) <= 22 else f"…{name[-21:]}"


def draw(rows: Rows, title: str, path: Path) -> None:
    """Writes the format that the suffix of `path` names."""
    from matplotlib.figure import Figure  # slow to load, and most predictions draw nothing

    columns = max(5, *(len(tiles) for _, tiles in rows))
    size = (_INCHES * columns + 0.6, (_INCHES + 0.35) * len(rows) + 0.5)
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title, parse_math=False)
    grid = figure.subplots(len(rows), columns, squeeze=False)
    for line, (name, tiles) in zip(grid, rows, strict=True):
        for axes in line:
            axes.set(xlim=(-1, 1), ylim=(-1, 1), aspect=1, xticks=[], yticks=[], frame_on=False)
        line[0].set_ylabel(name, parse_math=False)
        for axes, tile in zip(line, tiles, strict=False):
            if tile:
                _draw_tile(axes, tile)
    with atomic.replacing(PICTURE.check(path)) as stream:
        save(figure, stream, path.suffix[1:].lower())


def save(figure: Any, stream: BinaryIO, kind: str) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in a bitmap it is drawn as a box
        figure.savefig(stream, format=kind, dpi=_DPI)


def _draw_tile(axes: Any, tile: Tile) -> None:
    seen = tile.points @ VIEW.T
    order = np.argsort(seen[:, 2])
    x, y, depth = seen[order].T
    axes.scatter(x, y, c=depth, s=2.5, linewidths=0, cmap=tile.colours, vmin=-1.8, vmax=0.8)
    if tile.wins is not None:
        axes.scatter(x, y, s=2 * np.sqrt(tile.wins[order]), linewidths=0, color="#d9480f")
    if tile.wrong:
        axes.plot(0.8, 0.75, "x", color=_RED, markersize=11, markeredgewidth=3)
    colour = _RED if tile.wrong else "black"
    axes.set_title(tile.caption, fontsize=8, color=colour, parse_math=False, pad=0)


def _is_plot(path: Path) -> bool:
    """Tells a plot from a photograph or a document, by what Matplotlib writes into one."""
    start = outputs.head(path)
    if start.startswith(b"%PDF"):
        return b"/Producer (Matplotlib" in path.read_bytes()
    if start.startswith(b"\xff\xd8"):  # a JPEG names no maker, but has our resolution and no Exif
        return start[13:18] == bytes([1, 0, _DPI, 0, _DPI]) and b"Exif" not in start
    return start.startswith((b"\x89PNG", b"<?xml")) and b"Matplotlib" in start


PICTURE = outputs.Kind("a plot", (".png", ".jpg", ".pdf", ".svg"), _is_plot)
