"""Pictures of a user's scans: beside each class's examples, or with their critical points."""

import collections
from pathlib import Path

from data_prep import clouds
from data_prep.errors import UserError
from data_prep.files import File
from data_prep.pipeline import ShapeFile
from data_prep.sampling import Sampling
from maml_pointnet.plots import gallery
from maml_pointnet.prediction.classifier import Answer, FewShotClassifier

_CLASSES, _EXAMPLES, _SCANS = 20, 3, 6
_COLUMNS, _MOST_FILES = 6, 60


class Overview:
    """Keeps each class's surest and least sure scans, so that any number fit."""

    def __init__(self, examples: list[ShapeFile]) -> None:
        self._examples: dict[str, list[File]] = collections.defaultdict(list)
        for shape in examples:
            self._examples[shape.class_name].append(shape.file)
        self._scans: dict[str, list[tuple[float, File]]] = collections.defaultdict(list)
        self._counts: collections.Counter[str] = collections.Counter()

    def add(self, file: File, answer: Answer) -> None:
        self._counts[answer.label] += 1
        scans = self._scans[answer.label]
        scans.append((answer.probabilities.max(), file))
        scans.sort(key=lambda scan: -scan[0])
        del scans[_SCANS // 2 : -_SCANS // 2]

    def classes(self) -> list[str]:
        """Lists those of the examples, or with none those that were predicted."""
        return list(self._examples) or sorted(self._counts)

    def draw(self, path: Path, of_examples: Sampling, of_scans: Sampling) -> None:
        def tile(file: File, sampling: Sampling, remark: str, colours: str) -> gallery.Tile:
            name = gallery.shortened(Path(file.shown).name)
            return gallery.Tile(clouds.from_file(file, sampling), f"{name}\n{remark}", colours)

        rows: dict[str, list[gallery.Tile | None]] = {}
        width = min(_EXAMPLES, max(map(len, self._examples.values()), default=0))
        classes = self.classes()
        for name in classes[:_CLASSES]:
            files = self._examples.get(name, [])
            examples = [tile(file, of_examples, "example", "Greys") for file in files[:width]]
            scans = [tile(file, of_scans, f"{p:.0%}", "Blues") for p, file in self._scans[name]]
            gap = [None] * (width - len(examples))
            rows[f"{name}\n{self._counts[name]} predicted"] = [*examples, *gap, *scans]
        title = "Examples (grey), and the" if width else "The"
        title += " surest and least sure predictions (blue)"
        if len(classes) > _CLASSES:
            title += f"\nthe first {_CLASSES} of {len(classes)} classes"
        gallery.draw(list(rows.items()), title, path)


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
