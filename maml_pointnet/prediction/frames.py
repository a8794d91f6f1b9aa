"""Labels the objects of a scene, and cuts examples out of scenes."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from data_prep.readers import geometry
from data_prep.sampling import Cloud, Sampling, sample
from maml_pointnet.scenes.ground import CLEARANCE, is_in_the_middle, span
from maml_pointnet.scenes.objects import Scene
from maml_pointnet.scenes.pieces import connected, members

_GAPS, _RIVALS = (0.25, 0.8), 8  # in radii of the smaller piece, to its nearest few
_FEWEST_IN_A_FRAME = 2000
_LEAST_GROUND = 0.4  # of a frame's points
_MAYBE_WIDE, _WIDE = 2.5, 3.2  # the ground's span, in those of the object on it
_HINTED = 2.3  # lower, since a wrong hint costs little
_LEAST_EXAMPLE = 0.25  # of the points of the frame's largest object


class SceneObject(NamedTuple):
    answer: Any  # an `Answer`
    centre: np.ndarray
    size: np.ndarray  # length, width and height
    points: int

    @property
    def label(self) -> Any:
        return self.answer.label

    def __repr__(self) -> str:
        return f"SceneObject({self.label!r}, centre={self.centre}, size={self.size})"


def label(scene: Scene, answer: Callable[[list[Cloud]], list[Any]]) -> list[SceneObject]:
    """Answers for each object, and renumbers the scene's points to match.

    A crease or a small gap may lie between two objects or within one, as under a bolt's head.
    Neighbours are one object if they fit a class better together than any of them does alone.
    """
    rows = members(scene.numbers)
    clouds = [_cloud(scene, own) for own in rows]
    pieces = [scene.upright(scene.points[own]) for own in rows]
    found: dict[tuple[int, ...], Any] = {(n,): reply for n, reply in enumerate(answer(clouds))}
    for groups in _neighbours(pieces, clouds):
        wholes = [_cloud(scene, np.concatenate([rows[n] for n in group])) for group in groups]
        for group, whole in zip(groups, answer(wholes), strict=True):
            parts = [key for key in found if key[0] in group]
            if whole.fit > max(found[key].fit for key in parts):
                for key in parts:
                    del found[key]
                found[group] = whole

    joined = [(np.concatenate([rows[n] for n in key]), reply) for key, reply in found.items()]
    objects = []
    for number, (own, reply) in enumerate(sorted(joined, key=lambda pair: -len(pair[0]))):
        scene.numbers[own] = number
        objects.append(SceneObject(reply, *scene.box(own), len(own)))
    return objects


def _neighbours(pieces: list[np.ndarray], clouds: list[Cloud]) -> Iterator[list[tuple[int, ...]]]:
    """Yields the groups of pieces that touch, and then the further ones of pieces that are near."""
    if len(pieces) < 2:
        return
    centres, radii = np.array([p.mean(0) for p in pieces]), np.array([c.radius for c in clouds])
    samples = [
        c.points[:500] * c.radius + centre for c, centre in zip(clouds, centres, strict=True)
    ]
    trees = [*map(KDTree, samples)]
    near = KDTree(centres).query(centres, min(_RIVALS, len(pieces)))[1]
    a, b = np.arange(len(pieces)).repeat(near.shape[1]), near.ravel()
    limits, seen = _GAPS[-1] * np.minimum(radii[a], radii[b]), set()
    each = zip(a, b, limits, strict=True)
    gaps = [trees[i].query(samples[j], distance_upper_bound=far)[0].min() for i, j, far in each]
    for share in _GAPS:
        is_near = gaps < share * np.minimum(radii[a], radii[b])
        groups = (
            tuple(own.tolist()) for own in members(connected(len(pieces), a[is_near], b[is_near]))
        )
        yield (new := [group for group in groups if len(group) > 1 and group not in seen])
        seen.update(new)


def examples(frame: geometry.Geometry, is_certain: bool) -> list[Cloud]:
    """Gives the objects that stand apart in a frame. Unless certain, none if it is no scene."""
    if not is_certain and (len(frame.triangles) or len(frame.vertices) < _FEWEST_IN_A_FRAME):
        return []
    scene = Scene(frame, touching=False)
    rows = members(scene.numbers)
    if not is_certain and not (rows and _is_staged(scene, rows[0])):
        return []
    if not rows:
        raise ValueError("has no object on its table or ground")
    return [_cloud(scene, own) for own in rows if len(own) >= _LEAST_EXAMPLE * len(rows[0])]


def looks_like_one(points: np.ndarray) -> bool:
    """Guesses from a sample whether a cloud is a scene."""
    try:
        scene = Scene(geometry.cloud(points), touching=False)
    except ValueError:
        return False
    rows, placed = members(scene.numbers), scene.upright(scene.points)
    if not rows or scene.is_ground.mean() < 0.15:
        return False
    ground = placed[scene.is_ground]
    widths = span(ground) / span(placed[rows[0]])
    if is_in_the_middle(placed[scene.numbers >= 0], ground):
        return len(rows) > 1 or widths > _HINTED
    return len(rows) > 1 and scene.is_ground.mean() > 0.8


def _is_staged(scene: Scene, largest: np.ndarray) -> bool:
    """Tells an object on a table from one with a large flat face, whose sides are at its edges."""
    if scene.is_ground.sum() < _LEAST_GROUND * (scene.heights > -CLEARANCE).sum():
        return False
    ground, thing, above = (
        scene.upright(scene.points[rows])
        for rows in (scene.is_ground, largest, scene.heights > CLEARANCE)
    )
    width, is_amid = span(ground[:, :2]), is_in_the_middle(above, ground)
    if width < _MAYBE_WIDE * span(thing[:, :2]) or (not is_amid and width < 1.5 * span(above)):
        return False
    if width < _WIDE * span(thing[:, :2]):
        raise ValueError(
            "may be an object on a table, or one with a flat base of its own. Say whether the "
            "examples are scenes, by setting support_scene to yes or no"
        )
    return True


def _cloud(scene: Scene, rows: np.ndarray) -> Cloud:
    return sample(geometry.cloud(scene.upright(scene.points[rows])), Sampling("z"))
