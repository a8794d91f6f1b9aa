"""Labels the objects of a scene, and cuts examples out of scenes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from data_prep.readers import geometry
from data_prep.sampling import Cloud, Sampling, sample
from maml_pointnet.scenes.ground import span
from maml_pointnet.scenes.objects import Scene
from maml_pointnet.scenes.pieces import members

_FEWEST_IN_A_FRAME = 2000
_LEAST_GROUND = 0.4  # of a frame's points
_MAYBE_WIDE, _WIDE = 1.7, 2.6  # the ground's span, in those of the object on it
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

    A crease may lie between two objects or within one, as under a bolt's head. Pieces that touch
    are one object if they fit a class better together than any of them does alone.
    """
    rows = members(scene.numbers)
    groups = [own for own in members(scene.groups) if len(own) > 1]
    wholes = [np.concatenate([rows[number] for number in own]) for own in groups]
    clouds = [_cloud(scene, own) for own in (*rows, *wholes)]
    found = dict(enumerate(zip((*rows, *wholes), answer(clouds), strict=True)))
    for whole, own in enumerate(groups, len(rows)):
        is_one = found[whole][1].fit > max(found[number][1].fit for number in own)
        for number in own if is_one else [whole]:
            del found[number]

    objects = []
    for number, (own, reply) in enumerate(sorted(found.values(), key=lambda pair: -len(pair[0]))):
        scene.numbers[own] = number
        objects.append(SceneObject(reply, *scene.box(own), len(own)))
    return objects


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


def _is_staged(scene: Scene, largest: np.ndarray) -> bool:
    """Tells an object on a table from one that has a large flat face of its own."""
    if scene.is_ground.sum() < _LEAST_GROUND * (scene.is_ground | (scene.numbers >= 0)).sum():
        return False
    ground, thing = (scene.upright(scene.points[rows]) for rows in (scene.is_ground, largest))
    ratio = span(ground[:, :2]) / max(span(thing[:, :2]), 1e-300)
    if _MAYBE_WIDE < ratio < _WIDE:
        raise ValueError(
            "may be an object on a small table, or one with a flat base of its own. Say whether "
            "the examples are scenes, by setting support_scene to yes or no"
        )
    return ratio >= _WIDE


def _cloud(scene: Scene, rows: np.ndarray) -> Cloud:
    return sample(geometry.cloud(scene.upright(scene.points[rows])), Sampling("z"))
