"""A picture of clouds in labelled rows."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from data_prep import atomic

# Right, up and towards the viewer, who looks from the front left and a little above.
_VIEW = np.array([[0.819, -0.574, 0], [0.242, 0.346, 0.906], [-0.520, -0.742, 0.423]])
_INCHES = 1.5


class Tile(NamedTuple):
    points: np.ndarray  # z-up, in the unit sphere
    caption: str
    colours: str  # a Matplotlib colour map, for depth


def draw_gallery(rows: dict[str, list[Tile | None]], title: str, path: Path) -> None:
    """Writes a PNG, or the format that the suffix of `path` names."""
    columns = max(5, *map(len, rows.values()))
    size = (_INCHES * columns + 0.6, (_INCHES + 0.35) * len(rows) + 0.5)
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title, parse_math=False)
    grid = figure.subplots(len(rows), columns, squeeze=False)
    for line, (name, tiles) in zip(grid, rows.items(), strict=True):
        for axes in line:
            axes.set(xlim=(-1, 1), ylim=(-1, 1), aspect=1, xticks=[], yticks=[], frame_on=False)
        line[0].set_ylabel(name, parse_math=False)
        for axes, tile in zip(line, tiles, strict=False):
            if tile:
                _draw_tile(axes, tile)
    with atomic.replacing(path) as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
        figure.savefig(stream, format=path.suffix[1:].lower() or "png", dpi=100)


def _draw_tile(axes: Axes, tile: Tile) -> None:
    seen = tile.points @ _VIEW.T
    x, y, depth = seen[np.argsort(seen[:, 2])].T
    axes.scatter(x, y, c=depth, s=2.5, linewidths=0, cmap=tile.colours, vmin=-1.8, vmax=0.8)
    axes.set_title(tile.caption, fontsize=8, parse_math=False, pad=0)
