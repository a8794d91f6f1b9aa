"""Pictures of a user's scans: beside each class's examples, or with their critical points."""

import collections
from pathlib import Path

import numpy as np

from data_prep.errors import UserError
from data_prep.files import File
from maml_pointnet.plots import gallery
from maml_pointnet.prediction.catalogue import Catalogue
from maml_pointnet.prediction.classifier import Answer, FewShotClassifier

_CLASSES, _EXAMPLES, _SCANS = 20, 3, 6
_COLUMNS, _MOST_FILES = 6, 60


class Overview:
    """Keeps each class's surest and least sure scans, so that any number fit."""

    def __init__(self, known: Catalogue | None) -> None:
        self._examples: dict[str, list[gallery.Tile | None]] = collections.defaultdict(list)
        for label, name, sketch in zip(*known[1:], strict=True) if known else ():
            tiles = self._examples[str(label)]
            if len(tiles) < _EXAMPLES and sketch.any():
                tiles.append(_tile(name, sketch / 127, "example", "Greys"))
        self._scans: dict[str, list[tuple[float, gallery.Tile]]] = collections.defaultdict(list)
        self._counts: collections.Counter[str] = collections.Counter()

    def add(self, name: str, answer: Answer) -> None:
        self._counts[label := str(answer.label)] += 1
        scans, chance = self._scans[label], answer.probabilities.max()
        scans.append((chance, _tile(name, answer.points, f"{chance:.0%}", "Blues")))
        scans.sort(key=lambda scan: -scan[0])
        del scans[_SCANS // 2 : -_SCANS // 2]

    def classes(self) -> list[str]:
        """Lists those of the examples, and any others that were predicted."""
        return sorted({*self._examples, *self._counts})

    def draw(self, path: Path) -> None:
        rows: dict[str, list[gallery.Tile | None]] = {}
        width, classes = max(map(len, self._examples.values()), default=0), self.classes()
        for name in classes[:_CLASSES]:
            examples = [*self._examples.get(name, []), *[None] * width][:width]
            scans = (tile for _, tile in self._scans[name])
            rows[f"{name}\n{self._counts[name]} predicted"] = [*examples, *scans]
        title = "Examples (grey), and the" if width else "The"
        title += " surest and least sure predictions (blue)"
        if len(classes) > _CLASSES:
            title += f"\nthe first {_CLASSES} of {len(classes)} classes"
        gallery.draw(list(rows.items()), title, path)


def _tile(name: str, points: np.ndarray, remark: str, colours: str) -> gallery.Tile:
    return gallery.Tile(points, f"{gallery.shortened(Path(name).name)}\n{remark}", colours)


def draw_critical_points(classifier: FewShotClassifier, files: list[File], out: Path) -> list[str]:
    """Writes the picture, and returns a line about each file."""
    if len(files) > _MOST_FILES:
        raise UserError(f"a picture holds {_MOST_FILES} clouds, and these are {len(files)}.")
    tiles, lines = [], []
    for file, (points, wins) in zip(files, classifier.critical_points(files), strict=True):
        name, count = Path(file.shown).name, f"{(wins > 0).sum()} of {len(points)} points"
        lines.append(f"{file.shown}: {count} are critical")
        tiles.append(gallery.Tile(points, f"{gallery.shortened(name)}\n{count}", "Greys", wins))
    rows = [("", tiles[start : start + _COLUMNS]) for start in range(0, len(tiles), _COLUMNS)]
    gallery.draw(rows, "Critical points (orange), larger where they win more channels", out)
    return lines
