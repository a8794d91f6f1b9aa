"""The critical command's work: files in, a picture of their critical points out."""

import contextlib
import sys
from pathlib import Path

from data_prep.errors import UserError
from data_prep.sources import open_source
from maml_pointnet import model
from maml_pointnet.prediction.classifier import FewShotClassifier
from maml_pointnet.prediction.engine import Engine
from maml_pointnet.prediction.scans import fit_to_folders, query_files
from maml_pointnet.reporting import gallery

_COLUMNS, _MOST_FILES = 6, 60


def draw_critical_points(
    classifier: FewShotClassifier, support: Path | None, paths: list[Path], out: Path
) -> None:
    trained = model.load(classifier.model)
    if support:
        with open_source(support) as examples:
            fit_to_folders(classifier, examples)
    elif not Engine(trained).embeds:
        raise UserError(
            f"{trained.name} adapts its whole network, so its critical points depend on the "
            "examples. Name them with --support=DIR, where DIR has a folder per class."
        )
    print(f"model: {trained.name}", file=sys.stderr)
    with contextlib.ExitStack() as stack:
        files = [file for path in paths for file in query_files(path, stack)]
        if len(files) > _MOST_FILES:
            raise UserError(f"a picture holds {_MOST_FILES} clouds, and these are {len(files)}.")
        found = classifier.critical_points(files)
    tiles: list[gallery.Tile | None] = []
    for file, (points, wins) in zip(files, found, strict=True):
        name, count = Path(file.shown).name, f"{(wins > 0).sum()} of {len(points)} points"
        print(f"{file.shown}: {count} are critical")
        tiles.append(gallery.Tile(points, f"{gallery.shortened(name)}\n{count}", "Greys", wins))
    rows = [("", tiles[start : start + _COLUMNS]) for start in range(0, len(tiles), _COLUMNS)]
    gallery.draw(rows, "Critical points (orange), larger where they win more channels", out)
    print(f"wrote {out}", file=sys.stderr)
