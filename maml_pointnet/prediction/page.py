"""The page on which a user checks the answers: one offline HTML file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_prep import atomic
from maml_pointnet.plots import colours, pages
from maml_pointnet.prediction.catalogue import Catalogue, sketch
from maml_pointnet.prediction.classifier import Answer, LabelledScene
from maml_pointnet.prediction.labels import UNKNOWN
from maml_pointnet.prediction.verdict import Mistake

PAGE = pages.kind("a page of labelled scans", b"Labelled scans")

# The points of all scans, and those of all scenes, share these. So the file stays small.
_POINTS, _FEWEST, _SCENE_POINTS = 1_500_000, 200, 24_000
_FULL = 32767


class Page:
    """Collects answers, a few kilobytes each. `classes` are in the order of the probabilities."""

    def __init__(self, classes: Sequence[Any], catalogue: Catalogue | None) -> None:
        self._classes, self._catalogue = [*map(str, classes)], catalogue
        self._scans: list[dict[str, Any]] = []
        self._scenes: list[dict[str, Any]] = []

    def add(self, name: str, answer: Answer) -> None:
        chance, points = float(answer.probabilities.max()), sketch(answer.points)
        found = {"name": name, "label": answer.place, "best": int(answer.probabilities.argmax())}
        self._scans.append(found | {"chance": chance, "nearest": answer.nearest, "points": points})

    def add_scene(self, name: str, found: LabelledScene) -> None:
        """Keeps the objects and the ground about them, upright and seen from the origin."""
        scene, rng = found.scene, np.random.default_rng(0)
        rows = rng.permutation(np.flatnonzero((scene.numbers >= 0) | scene.is_ground))[:500_000]
        points, numbers = scene.upright(scene.points[rows]), scene.numbers[rows]
        framed = points[numbers >= 0] if found.objects else points
        centre = np.quantile(framed, [0.01, 0.99], axis=0).mean(0)
        radius = 1.25 * np.quantile(np.linalg.norm(framed - centre, axis=1), 0.98) + 1e-300
        tops = np.reshape([scene.upright(one.centre) for one in found.objects], (-1, 3))
        tops[:, 2] += [one.size[2] / 2 for one in found.objects]

        def packed(points: np.ndarray, numbers: np.ndarray) -> np.ndarray:
            values = np.column_stack([_FULL * (points - centre) / radius, numbers.clip(max=_FULL)])
            return values[np.linalg.norm(points - centre, axis=1) < radius].astype("<i2")

        shown = (numbers >= 0) | (rng.random(len(rows)) < 0.25)
        self._scenes.append(
            {
                "name": name,
                "labels": [one.answer.place for one in found.objects],
                "points": packed(points[shown], numbers[shown])[:_SCENE_POINTS],
                "tops": pages.packed(packed(tops, np.arange(len(tops)))),
            }
        )

    def write(
        self, path: Path, summary: list[str], mistakes: list[Mistake], faults: list[str]
    ) -> None:
        shades = colours.of_labels(len(self._classes))
        names = self._classes
        if any(scan["label"] == len(names) for scan in self._scans):
            names = [*names, UNKNOWN]
        rows = {scan["nearest"] for scan in self._scans} - {None}
        rows |= {row for mistake in mistakes for row in (mistake.example, mistake.nearest)}
        examples = []
        if known := self._catalogue:
            examples = [{"name": known.names[r], "points": known.sketches[r]} for r in sorted(rows)]
        scans = sorted(self._scans, key=lambda s: (s["label"] == s["best"], s["chance"]))
        data = {
            "labels": [{"name": n, "colour": _css(c)} for n, c in zip(names, shades, strict=False)],
            "ground": _css(colours.GROUND),
            "examples": dict(zip(sorted(rows), _packed(examples), strict=True)),
            "misfiled": [mistake._asdict() for mistake in mistakes],
            "scans": _packed(scans),
            "scenes": _packed(self._scenes),
        }
        text = pages.template(__package__).render(summary=summary, faults=faults, data=data)
        with atomic.replacing(path) as stream:
            stream.write(text.encode(errors="replace"))


def _packed(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    each = max(_FEWEST, _POINTS // max(1, len(items)))
    return [
        item | {"points": pages.packed(item["points"][:each]) if item["points"].any() else ""}
        for item in items
    ]


def _css(colour: tuple[int, ...]) -> str:
    return "#" + bytes(colour).hex()
