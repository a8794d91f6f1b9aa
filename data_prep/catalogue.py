"""Forty kinds of synthetic object. Each recipe draws its proportions and parts from `u`.

Objects are z-up, and their left and right lie along x. Several kinds share a body plan (chair and
bench, mug and bucket), so that telling them apart takes more than their outlines.
"""

from collections.abc import Callable

import numpy as np

from data_prep.primitives import (
    Part,
    around,
    ball,
    box,
    corners,
    cylinder,
    join,
    lathe,
    pair,
    ring,
    rod,
)

Uniform = Callable[[float, float], float]  # draws a number between its two arguments
Recipe = Callable[[Uniform], list[Part]]

RECIPES: dict[str, Recipe] = {}


def _recipe(recipe: Recipe) -> Recipe:
    RECIPES[recipe.__name__] = recipe
    return recipe


def _count(u: Uniform, low: int, high: int) -> int:
    return int(u(low, high + 1))


def _maybe(u: Uniform, *parts: Part) -> list[Part]:
    return list(parts) if u(0, 1) < 0.5 else []


def _on_legs(u: Uniform, width: float, depth: float, height: float) -> Part:
    """A slab on four legs, or on two side panels."""
    thickness, inset = u(0.03, 0.1), u(0.75, 0.95)
    legs = corners(box(thickness, thickness, height), width * inset, depth * inset)
    panels = pair(box(thickness / 2, depth * inset, height).at(width * inset / 2))
    return join([box(width, depth, u(0.03, 0.1)).at(z=height), legs if u(0, 1) < 0.75 else panels])


def _back(u: Uniform, width: float, height: float) -> Part:
    """A leaning backrest, solid or of slats."""
    slats = [
        box(0.06, 0.04, height).at(x) for x in np.linspace(-0.45, 0.45, _count(u, 2, 5)) * width
    ]
    parts = _maybe(u, box(width, 0.05, height)) or [
        *slats,
        box(width, 0.05, 0.15).at(z=height - 0.1),
    ]
    return join(parts).turned("x", -u(0, 20))


def _stand(u: Uniform, height: float) -> Part:
    """A pole on a disc or on spokes."""
    foot = u(0.2, 0.4)
    base = _maybe(u, cylinder(foot, 0.04)) or [around(rod(foot * 1.3, 0.03), _count(u, 3, 5))]
    return join([*base, cylinder(u(0.02, 0.06), height, sides=6)])


def _wheels(u: Uniform, width: float, length: float) -> Part:
    return corners(cylinder(u(0.15, 0.28), 0.12).turned("y", 90), width, length)


def _handle(u: Uniform, x: float, z: float) -> Part:
    return ring(u(0.18, 0.32), u(0.03, 0.06)).turned("x", 90).at(x + 0.1, 0, z)


@_recipe
def airplane(u: Uniform) -> list[Part]:
    radius, sweep = u(0.07, 0.16), u(0, 40)
    wing = box(0.03, u(0.25, 0.55), u(0.6, 1.2), u(0.3, 0.9)).turned("y", 90).turned("z", sweep)
    tail = [pair(wing.scaled(0.35, 0.5).at(y=0.8)), box(0.02, 0.25, u(0.2, 0.4), 0.5).at(y=0.8)]
    return [ball(radius).scaled(y=1 / radius), pair(wing.at(y=u(-0.3, 0.1))), *tail]


@_recipe
def arch(u: Uniform) -> list[Part]:
    span, height, pier, depth = u(0.3, 0.8), u(0.8, 1.6), u(0.15, 0.4), u(0.15, 0.6)
    lintel = box(2 * span + pier * u(1, 3), depth, u(0.1, 0.4)).at(z=height)
    return [pair(box(pier, depth, height).at(span)), lintel]


@_recipe
def barrel(u: Uniform) -> list[Part]:
    height, bulge = u(1, 1.8), u(0.55, 0.7)
    heights = height * np.array([0, 0, 0.3, 0.7, 1, 1])
    hoops = [ring(bulge, 0.03).at(z=z) for z in heights[2:4]]
    return [lathe([0, 0.5, bulge, bulge, 0.5, 0], heights), *_maybe(u, *hoops)]


@_recipe
def bed(u: Uniform) -> list[Part]:
    width, height = u(0.9, 1.8), u(0.1, 0.3)
    boards = [box(width, 0.06, u(0.7, 1.2)).at(y=1), *_maybe(u, box(width, 0.06, 0.7).at(y=-1))]
    return [_on_legs(u, width, 2, height), box(width, 2, u(0.1, 0.35)).at(z=height), *boards]


@_recipe
def bench(u: Uniform) -> list[Part]:
    width, depth, height = u(1.5, 2.8), u(0.45, 0.7), u(0.4, 0.6)
    back = _back(u, width, u(0.35, 0.6)).at(0, depth / 2, height)
    return [_on_legs(u, width, depth, height), back]


@_recipe
def boat(u: Uniform) -> list[Part]:
    length, mast = u(1, 1.5), u(1, 2)
    sail = box(0.02, length * u(0.7, 1.3), mast * 0.8, 0.05).at(z=0.15)
    return [ball(1, 0.5).scaled(u(0.3, 0.5), length, u(0.2, 0.4)), cylinder(0.03, mast), sail]


@_recipe
def bookshelf(u: Uniform) -> list[Part]:
    width, depth, height = u(0.7, 1.6), u(0.25, 0.45), u(1.1, 2)
    shelves = [box(width, depth, 0.03).at(z=z) for z in np.linspace(0, height, _count(u, 3, 6))]
    back = _maybe(u, box(width, 0.02, height).at(y=depth / 2))
    return [pair(box(0.03, depth, height).at(width / 2)), *shelves, *back]


@_recipe
def bottle(u: Uniform) -> list[Part]:
    radius, neck, body = u(0.22, 0.42), u(0.07, 0.13), u(0.7, 1.3)
    heights = np.cumsum([0, 0, body, u(0.1, 0.5), u(0.1, 0.5), 0])
    return [lathe([0, radius, radius, neck, neck, 0], heights)]


@_recipe
def bowl(u: Uniform) -> list[Part]:
    depth = u(0.5, 1.1)
    foot = cylinder(u(0.25, 0.5), 0.15).at(z=-depth - 0.1)
    return [ball(1, u(0.38, 0.58)).scaled(z=depth), *_maybe(u, foot)]


@_recipe
def bucket(u: Uniform) -> list[Part]:
    top, height = u(0.5, 0.7), u(0.8, 1.3)
    bail = ring(top, 0.02).turned("x", u(20, 90)).at(z=height)
    return [lathe([0, top * u(0.6, 0.85), top], [0, 0, height]), bail]


@_recipe
def cabinet(u: Uniform) -> list[Part]:
    width, depth, height, feet = u(0.7, 1.5), u(0.4, 0.7), u(0.7, 1.6), u(0.02, 0.3)
    return [_on_legs(u, width, depth, feet), box(width, depth, height).at(z=feet)]


@_recipe
def cactus(u: Uniform) -> list[Part]:
    radius, reach = u(0.1, 0.2), u(0.35, 0.6)
    arm = join([rod(reach, radius * 0.8), cylinder(radius * 0.8, u(0.4, 0.8)).at(reach)])
    arms = [arm.turned("z", 170 * i).at(z=u(0.5, 1.2)) for i in range(_count(u, 2, 4))]
    return [cylinder(radius, u(1.6, 2.2)), *arms]


@_recipe
def car(u: Uniform) -> list[Part]:
    width, length, height = u(0.8, 1.1), u(1.8, 2.6), u(0.25, 0.45)
    cabin = box(width, length * u(0.45, 0.7), u(0.25, 0.4), 0.75).at(0, u(0, 0.3), height)
    return [box(width, length, height), cabin, _wheels(u, width, length * 0.62)]


@_recipe
def chair(u: Uniform) -> list[Part]:
    width, depth, height = u(0.7, 1), u(0.7, 1), u(0.6, 0.95)
    arms = _maybe(u, pair(box(0.08, depth, 0.05).at(width / 2, 0, height + 0.35)))
    back = _back(u, width, u(0.6, 1.2)).at(0, depth / 2, height)
    return [_on_legs(u, width, depth, height), back, *arms]


@_recipe
def desk(u: Uniform) -> list[Part]:
    width, depth, drawers = u(1.3, 2.1), u(0.6, 0.9), u(0.35, 0.55)
    pedestal = box(drawers, depth, u(0.45, 0.8)).scaled(z=-1).at((width - drawers) / 2, 0, 0.8)
    return [_on_legs(u, width, depth, 0.8), pedestal, *_maybe(u, pedestal.scaled(x=-1))]


@_recipe
def dog(u: Uniform) -> list[Part]:
    radius, length, legs = u(0.18, 0.3), u(0.5, 0.85), u(0.35, 0.8)
    head = ball(u(0.15, 0.25)).scaled(y=1.4).at(0, -length, legs + u(0.15, 0.45))
    tail = cylinder(0.04, u(0.2, 0.6)).turned("x", -u(10, 80)).at(0, length * 0.9, legs)
    body = ball(1).scaled(radius, length, radius).at(z=legs)
    return [body, corners(cylinder(0.06, legs, sides=6), radius, length * 1.2), head, tail]


@_recipe
def dumbbell(u: Uniform) -> list[Part]:
    reach, radius = u(0.4, 1), u(0.2, 0.45)
    weight = _maybe(u, ball(radius)) or [cylinder(radius, u(0.1, 0.4)).turned("y", 90)]
    return [pair(join([rod(reach, u(0.04, 0.08)), weight[0].at(reach)]))]


@_recipe
def fence(u: Uniform) -> list[Part]:
    height, picket = u(0.7, 1.4), u(0.05, 0.16)
    posts = [box(picket, 0.04, height).at(x) for x in np.linspace(-1, 1, _count(u, 4, 9))]
    return [*posts, *(box(2.1, 0.04, 0.08).at(z=height * z) for z in (u(0.1, 0.3), u(0.6, 0.9)))]


@_recipe
def goblet(u: Uniform) -> list[Part]:
    stem, depth, cup_radius = u(0.4, 1), u(0.35, 0.7), u(0.25, 0.5)
    cup = ball(1, u(0.5, 0.72)).scaled(cup_radius, cup_radius, depth).at(z=stem + depth)
    return [cylinder(u(0.25, 0.4), 0.06, 0.2), cylinder(u(0.03, 0.07), stem), cup]


@_recipe
def guitar(u: Uniform) -> list[Part]:
    radius, depth, neck = u(0.3, 0.45), u(0.06, 0.22), u(1.2, 1.8)
    bouts = [cylinder(radius, depth), cylinder(radius * u(0.6, 0.9), depth).at(y=radius)]
    head = box(0.16, 0.05, 0.25).at(z=neck)
    return [join(bouts).turned("x", 90), box(0.1, 0.05, neck), head]


@_recipe
def hammer(u: Uniform) -> list[Part]:
    length, reach, radius = u(1.2, 2), u(0.25, 0.5), u(0.08, 0.22)
    head = [rod(reach, radius), rod(reach, radius, u(0.1, 1)).scaled(x=-1)]
    return [cylinder(u(0.04, 0.09), length), join(head).at(z=length)]


@_recipe
def hat(u: Uniform) -> list[Part]:
    height = u(0.3, 1.1)
    return [
        lathe([u(0.7, 1.2), 0.5, u(0.3, 0.55), 0], [u(-0.1, 0.12), 0, height, height + u(0, 0.2)])
    ]


@_recipe
def house(u: Uniform) -> list[Part]:
    width, depth, height, roof = u(0.9, 1.8), u(0.8, 1.3), u(0.5, 1.1), u(0.35, 0.8)
    chimney = _maybe(u, box(0.15, 0.15, roof).at(width / 4, 0, height))
    return [
        box(width, depth, height),
        box(width + 0.3, depth + 0.3, roof, 0.05).at(z=height),
        *chimney,
    ]


@_recipe
def ladder(u: Uniform) -> list[Part]:
    half, height = u(0.2, 0.4), u(1.5, 2.4)
    rungs = [rod(half, 0.03).at(z=height * z) for z in np.linspace(0.1, 0.9, _count(u, 4, 8))]
    side = (
        pair(join([box(0.05, 0.08, height).at(half), *rungs])).at(z=-height).turned("x", u(8, 25))
    )
    return [side, *_maybe(u, side.scaled(y=-1))]


@_recipe
def lamp(u: Uniform) -> list[Part]:
    height, radius = u(0.7, 1.9), u(0.3, 0.55)
    return [
        _stand(u, height),
        lathe([radius, radius * u(0.3, 1)], [height - 0.1, height + u(0.2, 0.5)]),
    ]


@_recipe
def laptop(u: Uniform) -> list[Part]:
    width = u(1.2, 1.8)
    return [
        box(width, 1, u(0.03, 0.1)),
        box(width, 0.03, u(0.85, 1.05)).turned("x", u(-45, 10)).at(y=0.5),
    ]


@_recipe
def monitor(u: Uniform) -> list[Part]:
    height = u(0.15, 0.5)
    screen = box(u(1.1, 2), u(0.04, 0.2), u(0.8, 1.1)).turned("x", -u(0, 12))
    return [_stand(u, height), screen.at(z=height)]


@_recipe
def mug(u: Uniform) -> list[Part]:
    radius, height = u(0.4, 0.55), u(0.7, 1.3)
    return [lathe([0, radius * u(0.75, 1), radius], [0, 0, height]), _handle(u, radius, height / 2)]


@_recipe
def mushroom(u: Uniform) -> list[Part]:
    height, radius = u(0.6, 1.3), u(0.45, 0.9)
    cap = ball(1, 0.5).scaled(radius, radius, -u(0.25, 0.6)).at(z=height * 0.85)
    return [cylinder(u(0.12, 0.25), height, 0.7), cap]


@_recipe
def person(u: Uniform) -> list[Part]:
    girth, hips, shoulders = u(0.18, 0.28), u(0.75, 1), u(1.4, 1.6)
    arms = [
        rod(0.7, 0.06).turned("y", u(-30, 85)).at(girth, 0, shoulders).scaled(x=x) for x in (-1, 1)
    ]
    legs = pair(rod(hips, 0.1, 0.6).turned("y", u(72, 90)).at(0.1, 0, hips))
    torso = cylinder(girth, shoulders - hips).scaled(y=0.6).at(z=hips)
    return [torso, legs, *arms, ball(u(0.12, 0.17)).at(z=shoulders + 0.18)]


@_recipe
def rocket(u: Uniform) -> list[Part]:
    radius, height = u(0.13, 0.3), u(1.2, 2)
    fins = around(box(u(0.4, 0.8), 0.02, u(0.3, 0.7), 0.1).at(radius), _count(u, 3, 4))
    return [lathe([0, radius, radius, 0], [0, 0, height, height + u(0.3, 0.7)]), fins]


@_recipe
def snowman(u: Uniform) -> list[Part]:
    radii = 0.5 * u(0.6, 0.85) ** np.arange(_count(u, 2, 3))
    centres = np.cumsum(1.7 * radii) - 0.85 * radii
    arms = pair(rod(u(0.6, 0.9), 0.025).turned("y", u(-40, 10))).at(z=centres[1])
    return [*(ball(r).at(z=z) for r, z in zip(radii, centres, strict=True)), *_maybe(u, arms)]


@_recipe
def sofa(u: Uniform) -> list[Part]:
    width, depth, seat = u(1.3, 2.6), u(0.7, 1), u(0.3, 0.45)
    arms = pair(box(u(0.1, 0.3), depth, seat + u(0.1, 0.35)).at(width / 2))
    return [box(width, depth, seat), box(width, u(0.15, 0.3), u(0.75, 1.1)).at(y=depth / 2), arms]


@_recipe
def stairs(u: Uniform) -> list[Part]:
    width, rise, run, solid = u(0.7, 1.6), u(0.15, 0.28), u(0.2, 0.35), u(0, 1) < 0.5
    return [
        box(width, run, -rise * i if solid else -0.05).at(0, run * i, rise * i)
        for i in range(1, _count(u, 4, 8))
    ]


@_recipe
def stool(u: Uniform) -> list[Part]:
    radius, height = u(0.3, 0.5), u(0.7, 1.5)
    leg = rod(height, u(0.03, 0.06)).turned("y", u(72, 90)).at(radius * 0.7)
    rest = _maybe(u, ring(radius, 0.025).at(z=-height * 0.6))
    return [cylinder(radius, u(0.04, 0.15)), around(leg, _count(u, 3, 4)), *rest]


@_recipe
def table(u: Uniform) -> list[Part]:
    width, depth, height = u(1, 2.2), u(0.8, 1.2), u(0.5, 0.95)
    shelf = _maybe(u, box(width * 0.8, depth * 0.5, 0.03).at(z=height * 0.3))
    return [_on_legs(u, width, depth, height), *shelf]


@_recipe
def teapot(u: Uniform) -> list[Part]:
    height = u(0.35, 0.7)
    spout = rod(u(0.5, 0.8), 0.12, 0.4).turned("y", -u(25, 55)).at(0.45).scaled(x=-1)
    return [ball(1).scaled(0.55, 0.55, height), spout, _handle(u, 0.55, 0), ball(0.08).at(z=height)]


@_recipe
def tree(u: Uniform) -> list[Part]:
    trunk, radius, step = u(0.25, 0.7), u(0.45, 0.8), u(0.25, 0.5)
    tiers = [
        cylinder(radius * 0.75**i, step * 1.8, 0).at(z=trunk + step * i)
        for i in range(_count(u, 2, 4))
    ]
    return [cylinder(u(0.06, 0.14), trunk), *tiers]


@_recipe
def truck(u: Uniform) -> list[Part]:
    width, length = u(0.8, 1.1), u(1.3, 2.4)
    cab = box(width, 0.6, u(0.7, 1), 0.85).at(y=-length / 2 - 0.05)
    return [box(width, length, u(0.3, 1.2)).at(y=0.35), cab, _wheels(u, width, length)]


@_recipe
def vase(u: Uniform) -> list[Part]:
    belly, neck = u(0.4, 0.65), u(0.12, 0.3)
    radii = [0, u(0.15, 0.35), belly, belly * u(0.8, 1), neck, neck * u(1.1, 2)]
    return [lathe(radii, np.cumsum([0, 0, u(0.2, 0.7), u(0.15, 0.4), u(0.2, 0.4), u(0.1, 0.4)]))]
